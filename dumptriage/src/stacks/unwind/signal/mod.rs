//! The frames that kernels push to deliver a signal.
//!
//! They are recognised by their contents, since the trampoline's code and unwind data may be missing.

mod linux;
mod macos;

use heapwalk::memory::Reader;
use heapwalk::target::{Arch, Os};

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

/// `saved` reads sixteen registers, which `order` gives in the instruction encoding's numbers, and then rip.
fn x64_state(order: [usize; 16], saved: impl Fn(u64) -> Option<u64>) -> Option<State> {
    const RSP: usize = 4;
    let places = order.into_iter().zip(0..);
    let (_, sp) = places.clone().find(|&(number, _)| number == RSP)?;
    let registers = places.filter_map(|(number, index)| Some((number, saved(index)?)));
    Some(State::new(Arch::X64, saved(16)?, saved(sp)?, registers))
}

/// `saved` reads x0 to x30, sp and pc.
fn arm64_state(saved: impl Fn(u64) -> Option<u64>) -> Option<State> {
    let registers = (0..31).filter_map(|number| Some((number, saved(number as u64)?)));
    Some(State::new(Arch::Arm64, saved(32)?, saved(31)?, registers))
}

/// Whether an exception syndrome is that of a write. `None` unless it is of a data access.
fn is_arm64_write(syndrome: u32) -> Option<bool> {
    const DATA_ABORT: u32 = 0x24;
    (syndrome >> 26 == DATA_ABORT).then_some(syndrome & 1 << 6 != 0)
}
