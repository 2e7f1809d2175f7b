//! A limit on what this process allocates.
//!
//! The limits that operating systems offer differ, and most would count the mapped dump,
//! which costs no memory that the system cannot take back.

#[cfg(not(all(target_os = "linux", target_env = "gnu")))]
use std::alloc::System;
use std::alloc::{GlobalAlloc, Layout};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicI64};

use dumptriage::scan::OVER_MEMORY_LIMIT;

#[cfg(all(target_os = "linux", target_env = "gnu"))]
use crate::allocator::HugePages as System;

static IN_FORCE: AtomicBool = AtomicBool::new(false);
static ROOM: AtomicI64 = AtomicI64::new(0);

/// From now on the process exits as soon as it holds `bytes` more than it does now.
pub fn set(bytes: u64) {
    ROOM.store(bytes.min(1 << 62).cast_signed(), Relaxed);
    IN_FORCE.store(true, Relaxed);
}

#[inline]
fn charge(bytes: i64) {
    if IN_FORCE.load(Relaxed)
        && ROOM.fetch_sub(bytes, Relaxed) < bytes
        && IN_FORCE.swap(false, Relaxed)
    {
        std::process::exit(OVER_MEMORY_LIMIT);
    }
}

struct Capped;

#[global_allocator]
static ALLOCATOR: Capped = Capped;

// SAFETY: each call is passed on unchanged to the system's allocator.
#[allow(unsafe_code)]
unsafe impl GlobalAlloc for Capped {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        charge(layout.size() as i64);
        unsafe { System.alloc(layout) }
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        charge(layout.size() as i64);
        unsafe { System.alloc_zeroed(layout) }
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        charge(size as i64 - layout.size() as i64);
        unsafe { System.realloc(block, layout, size) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        charge(-(layout.size() as i64));
        unsafe { System.dealloc(block, layout) }
    }
}
