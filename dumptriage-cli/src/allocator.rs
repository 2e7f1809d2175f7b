//! glibc's allocator, tuned for a few very large arrays that are read in no order.
#![allow(unsafe_code)]

use std::alloc::{GlobalAlloc, Layout, System};

const HUGE_PAGE: usize = 2 << 20;

/// Left to itself, glibc keeps freed arrays of up to 32 MB, and each stage adds to the peak of the last.
pub fn return_freed_arrays() {
    // SAFETY: the function only sets a number.
    unsafe { libc::mallopt(libc::M_MMAP_THRESHOLD, 256 << 10) };
}

/// Asks for huge pages behind large arrays, which spares most page faults and TLB misses.
pub struct HugePages;

fn advised(block: *mut u8, size: usize) -> *mut u8 {
    if size >= 4 * HUGE_PAGE && !block.is_null() {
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
    block
}

// SAFETY: each call is passed on unchanged to the system's allocator.
unsafe impl GlobalAlloc for HugePages {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        advised(unsafe { System.alloc(layout) }, layout.size())
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        advised(unsafe { System.alloc_zeroed(layout) }, layout.size())
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        advised(unsafe { System.realloc(block, layout, size) }, size)
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        unsafe { System.dealloc(block, layout) }
    }
}
