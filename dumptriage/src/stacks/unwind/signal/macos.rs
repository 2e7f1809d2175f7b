//! The frame that macOS pushes to deliver a signal: a `siginfo` and then a `ucontext`, which points
//! at the saved registers.

use heapwalk::memory::Reader;
use heapwalk::target::Arch;

use super::{State, arm64_state, is_arm64_write, x64_state};
use crate::stacks::SignalFrame;

const INFO_SIZE: u64 = 104;
/// More than the whole frame, even with the AVX-512 registers.
const SPAN: u64 = 4096;

pub(super) fn step(memory: &Reader, state: &State, frame: usize) -> Option<(State, SignalFrame)> {
    // The trampoline's first act is to save the frame pointer, and on arm64 the link register too.
    let saved = if state.arch == Arch::Arm64 { 16 } else { 8 };
    let entry_sp = state.fp()?.checked_add(saved)?;
    let above = entry_sp..entry_sp.checked_add(SPAN)?;
    // The kernel notes in `uc_stack` the stack pointer that it started the trampoline with.
    let (context, machine) = memory
        .words(above.start + INFO_SIZE, above.end)
        .filter(|&(_, word)| word == entry_sp)
        .find_map(|(at, _)| {
            let (link, machine) = (memory.slot(at, 3)?, memory.slot(at, 5)?);
            (link == 0 && above.contains(&machine)).then_some((at - 8, machine))
        })?;
    let info = context - INFO_SIZE;
    let number = memory.i32(info).filter(|number| (1..32).contains(number))?;
    let (interrupted, write) = match state.arch {
        Arch::X64 => x64(memory, machine)?,
        Arch::Arm64 => arm64(memory, machine)?,
        _ => return None,
    };
    let signal = SignalFrame {
        frame,
        number: Some(number),
        code: memory.i32(info + 8)?,
        // The kernel leaves it zero for the signals that a processor can raise.
        sender: memory.u32(info + 12).filter(|&pid| pid != 0).map(u64::from),
        address: memory.u64(info + 24)?,
        write,
    };
    Some((interrupted, signal))
}

/// Two words about the exception come before the registers.
fn register(memory: &Reader, machine: u64, index: u64) -> Option<u64> {
    memory.slot(machine, 2 + index)
}

fn x64(memory: &Reader, machine: u64) -> Option<(State, Option<bool>)> {
    const PAGE_FAULT: u16 = 14;
    /// The kernel's order.
    const SAVED: [usize; 16] = [0, 3, 1, 2, 7, 6, 5, 4, 8, 9, 10, 11, 12, 13, 14, 15];
    let saved = |index| register(memory, machine, index);
    let write = (memory.u16(machine)? == PAGE_FAULT).then_some(memory.u32(machine + 4)? & 2 != 0);
    Some((x64_state(SAVED, saved)?, write))
}

fn arm64(memory: &Reader, machine: u64) -> Option<(State, Option<bool>)> {
    let saved = |index| register(memory, machine, index);
    let write = is_arm64_write(memory.u32(machine + 8)?);
    Some((arm64_state(saved)?, write))
}
