//! Tuning for a few very large arrays that are read in no order.

const HUGE_PAGE: usize = 2 << 20;

/// Left to itself, glibc keeps freed arrays of up to 32 MB, and each stage adds to the peak of the last.
pub fn return_freed_arrays() {
    // SAFETY: the function only sets a number.
    unsafe { libc::mallopt(libc::M_MMAP_THRESHOLD, 256 << 10) };
}

/// Huge pages behind a large array spare most of its page faults and TLB misses.
///
/// # Safety
/// `block` is null, or a live block of glibc's.
#[inline]
pub unsafe fn use_huge_pages(block: *mut u8, size: usize) {
    if size < 4 * HUGE_PAGE || block.is_null() {
        return;
    }
    // The whole mapping is advised, since glibc can grow it in place only while it is one piece.
    // SAFETY: this advice changes no memory, only the size of the pages behind it.
    unsafe {
        let before = block.addr() % libc::sysconf(libc::_SC_PAGESIZE) as usize;
        libc::madvise(
            block.wrapping_sub(before).cast(),
            before + libc::malloc_usable_size(block.cast()),
            libc::MADV_HUGEPAGE,
        );
    }
}
