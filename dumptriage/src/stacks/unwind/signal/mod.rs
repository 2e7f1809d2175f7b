//! The frames that kernels push to deliver a signal.
//!
//! They are recognised by their contents, since the trampoline's code and unwind data may be missing.

mod linux;
mod macos;

use heapwalk::memory::Reader;
use heapwalk::target::Os;

use super::state::State;
use crate::stacks::SignalFrame;

/// The interrupted state and the signal, if a handler has just been unwound to reach `state`.
pub(super) fn step(
    os: Os,
    memory: &Reader,
    state: &State,
    frame: usize,
) -> Option<(State, SignalFrame)> {
    match os {
        Os::Linux => linux::step(memory, state, frame),
        Os::MacOs => macos::step(memory, state, frame),
        _ => None,
    }
}

/// Whether an exception syndrome is that of a write. `None` unless it is of a data access.
fn is_arm64_write(syndrome: u32) -> Option<bool> {
    const DATA_ABORT: u32 = 0x24;
    (syndrome >> 26 == DATA_ABORT).then_some(syndrome & 1 << 6 != 0)
}
