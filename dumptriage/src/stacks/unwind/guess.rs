//! Finding a caller without unwind data: by the frame pointer, or else by scanning the stack.

use std::ops::Range;

use heapwalk::memory::Reader;
use heapwalk::target::{Arch, Os};
use iced_x86::{Decoder, DecoderOptions, Mnemonic};

use super::state::{ARM64_LINK, State};
use crate::dump::Process;
use crate::stacks::Trust;
use crate::stacks::sites::Sites;

/// How many words a scan looks through for one caller.
const SCAN_WORDS: u64 = 2048;

pub(super) struct Guesser<'w> {
    pub sites: &'w Sites<'w>,
    pub memory: &'w Reader,
    /// The part of the stack from the frame up.
    pub stack: Range<u64>,
    /// False where a return address in managed code can only be stale.
    pub scans_managed: bool,
}

/// Where all code keeps a frame pointer, a thread's first function saves a null one.
pub(super) fn ends_chain(process: &Process, state: &State) -> bool {
    state.fp() == Some(0) && (process.arch != Arch::X64 || process.os == Os::MacOs)
}

impl Guesser<'_> {
    pub fn caller(&self, state: &State) -> Option<(State, Trust)> {
        self.frameless(state)
            .map(|caller| (caller, Trust::FramePointer))
            .or_else(|| Some((self.by_frame_pointer(state)?, Trust::FramePointer)))
            .or_else(|| Some((self.by_scan(state)?, Trust::Scan)))
    }

    fn is_windows(&self) -> bool {
        self.sites.process.os == Os::Windows
    }

    /// Windows x64 code points its frame register anywhere into the frame, if it has one.
    fn chains_frames(&self) -> bool {
        !(self.is_windows() && self.sites.process.arch == Arch::X64)
    }

    /// The caller of a function that has not set up a frame, which the frame pointer would skip.
    fn frameless(&self, state: &State) -> Option<State> {
        if state.is_return {
            return None;
        }
        let (ip, sp) = match state.arch {
            Arch::Arm64 => (state.get(ARM64_LINK)?, state.sp),
            _ => (
                self.memory.ptr(state.sp)?,
                state.sp.checked_add(self.memory.pointer_size())?,
            ),
        };
        let mut caller = state.clone().returning_to(ip, sp, self.is_windows());
        if state.arch == Arch::Arm64 {
            // After a call of its own, the link register points back into the function itself.
            let chained = self.by_frame_pointer(state).map(|chained| chained.ip);
            if chained == Some(caller.ip) || !self.is_in_another_function(state.ip, caller.ip) {
                return None;
            }
            caller.set(caller.sp_number(), None);
        }
        let is_call = self.sites.is_code(caller.ip) == Some(true)
            && self.follows_call(caller.ip) == Some(true);
        is_call.then_some(caller)
    }

    fn is_in_another_function(&self, ip: u64, other: u64) -> bool {
        const LONGEST_FUNCTION: u64 = 64 << 10;
        ip.abs_diff(other) > LONGEST_FUNCTION
    }

    fn by_frame_pointer(&self, state: &State) -> Option<State> {
        let record = state
            .fp()
            .filter(|&fp| self.chains_frames() && self.could_be_record(fp))?;
        let caller =
            self.returning_through(state, record.checked_add(self.memory.pointer_size())?)?;
        let plausible = match self.sites.is_code(caller.ip) {
            // Code that the dump knows nothing of needs the chain to go on.
            None => caller.fp().is_some_and(|fp| fp != 0),
            Some(is_code) => is_code && self.follows_call(caller.ip) != Some(false),
        };
        plausible.then_some(caller)
    }

    fn by_scan(&self, state: &State) -> Option<State> {
        let end = self
            .stack
            .start
            .saturating_add(SCAN_WORDS * self.memory.pointer_size());
        let words = self.memory.words(self.stack.start, end.min(self.stack.end));
        words
            .filter(|(_, word)| !self.stack.contains(word))
            .find_map(|(slot, _)| {
                let mut caller = self.returning_through(state, slot)?;
                self.sites.is_code(caller.ip).filter(|&is_code| is_code)?;
                if !self.scans_managed && self.sites.place(caller.ip, true).is_managed {
                    return None;
                }
                // Without the code to check, a saved frame pointer below it is the only evidence.
                let has_record = caller.fp().is_some_and(|fp| fp != 0);
                if !self
                    .follows_call(caller.ip)
                    .unwrap_or(has_record || !self.chains_frames())
                {
                    return None;
                }
                if !has_record {
                    caller.set(caller.fp_number(), state.fp().filter(|&fp| fp > slot));
                }
                Some(caller)
            })
    }

    fn could_be_record(&self, address: u64) -> bool {
        self.stack.contains(&address) && address.is_multiple_of(self.memory.pointer_size())
    }

    /// The state after returning to the address in `slot`, below which a frame pointer may be saved.
    fn returning_through(&self, state: &State, slot: u64) -> Option<State> {
        let size = self.memory.pointer_size();
        let saved = self.memory.ptr(slot.checked_sub(size)?).filter(|&fp| {
            self.chains_frames() && (fp == 0 || fp > slot && self.could_be_record(fp))
        });
        let unknown = State::new(state.arch, 0, 0, saved.map(|fp| (state.fp_number(), fp)));
        let mut caller = unknown.returning_to(
            self.memory.ptr(slot)?,
            slot.checked_add(size)?,
            self.is_windows(),
        );
        if state.arch == Arch::Arm64 {
            // The record may be anywhere in its frame.
            caller.set(caller.sp_number(), None);
        }
        Some(caller)
    }

    /// Whether the instruction before `ip` is a call; `None` without the code.
    fn follows_call(&self, ip: u64) -> Option<bool> {
        let view = &self.sites.place(ip, true).view;
        let before: [u8; 8] = view
            .array(ip.checked_sub(8)?)
            .filter(|bytes| *bytes != [0; 8])?;
        let is_x86_call = |bitness, len: usize| {
            let instruction =
                Decoder::new(bitness, &before[8 - len..], DecoderOptions::NONE).decode();
            instruction.mnemonic() == Mnemonic::Call && instruction.len() == len
        };
        match self.sites.process.arch {
            Arch::X86 => Some((2..=8).any(|len| is_x86_call(32, len))),
            Arch::X64 => Some((2..=8).any(|len| is_x86_call(64, len))),
            Arch::Arm64 => {
                let instruction = u32::from_le_bytes(*before.last_chunk()?);
                // BL, or BLR in its plain and authenticating forms.
                Some(instruction >> 26 == 0b10_0101 || instruction & 0xfeff_f000 == 0xd63f_0000)
            }
            _ => None,
        }
    }
}
