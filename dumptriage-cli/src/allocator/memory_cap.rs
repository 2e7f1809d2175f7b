//! A limit on what this process allocates.
//!
//! The limits that operating systems offer differ, and most would count the mapped dump,
//! which costs no memory that the system cannot take back.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicI64};

use dumptriage::scan::OVER_MEMORY_LIMIT;

static IN_FORCE: AtomicBool = AtomicBool::new(false);
static ROOM: AtomicI64 = AtomicI64::new(0);

/// From now on the process exits as soon as it holds `bytes` more than it does now.
pub fn set(bytes: u64) {
    ROOM.store(bytes.min(1 << 62).cast_signed(), Relaxed);
    IN_FORCE.store(true, Relaxed);
}

#[inline]
pub(super) fn charge(bytes: i64) {
    if IN_FORCE.load(Relaxed)
        && ROOM.fetch_sub(bytes, Relaxed) < bytes
        && IN_FORCE.swap(false, Relaxed)
    {
        std::process::exit(OVER_MEMORY_LIMIT);
    }
}
