//! Finding a caller without unwind data: by the frame pointer, or else by scanning the stack.

use std::ops::Range;

use heapwalk::memory::Reader;
use heapwalk::target::{Arch, Os};
use iced_x86::{Decoder, DecoderOptions, Mnemonic};

use super::state::{ARM64_LINK, State};

use crate::stacks::Trust;
use crate::stacks::sites::Sites;

/// How many words a scan looks through for one caller.
const SCAN_WORDS: u64 = 2048;
const LONGEST_FUNCTION: u64 = 64 << 10;

pub(super) struct Guesser<'w> {
    pub sites: &'w Sites<'w>,
    pub memory: &'w Reader,
    /// The part of the stack from the frame up.
    pub stack: Range<u64>,
    /// False where a return address in managed code can only be stale.
    pub scans_managed: bool,
}

impl Guesser<'_> {
    pub fn caller(&self, state: &State) -> Option<(State, Trust)> {
        self.above_frameless_method(state)
            .or_else(|| self.frameless(state))
            .map(|caller| (caller, Trust::Scan))
            .or_else(|| Some((self.by_frame_pointer(state)?, Trust::FramePointer)))
            .or_else(|| Some((self.by_scan(state, self.stack.clone())?, Trust::Scan)))
    }

    /// Whether a chain of frame pointers ends here: a thread's first function saves nulls.
    pub fn ends_chain(&self, state: &State) -> bool {
        let is_null = |fp: u64, slot| self.memory.slot(fp, slot) == Some(0);
        // On x64 outside macOS, the register is often a variable that may happen to be zero.
        let always_chained = state.arch != Arch::X64 || self.sites.process.os == Os::MacOs;
        state
            .fp()
            .is_some_and(|fp| always_chained && fp == 0 || is_null(fp, 0) && is_null(fp, 1))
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
            if chained == Some(caller.ip) || state.ip.abs_diff(caller.ip) < LONGEST_FUNCTION {
                return None;
            }
            caller.set(caller.sp_number(), None);
        }
        let is_call = self.sites.is_code(caller.ip) == Some(true)
            && self.follows_call(caller.ip) == Some(true);
        // A WOW64 system call leaves its own return address on top.
        (is_call && caller.ip != state.ip).then_some(caller)
    }

    fn by_frame_pointer(&self, state: &State) -> Option<State> {
        let record = state
            .fp()
            .filter(|&fp| self.chains_frames() && self.could_be_record(fp))?;
        let caller =
            self.returning_through(state, record.checked_add(self.memory.pointer_size())?)?;
        let plausible = match self.sites.is_code(caller.ip) {
            // Code that the dump knows nothing of needs the chain to go on.
            None => caller.fp().is_some_and(|fp| fp != 0) && !self.stack.contains(&caller.ip),
            Some(is_code) => is_code && self.follows_call(caller.ip) != Some(false),
        };
        plausible.then_some(caller)
    }

    /// The caller of an x86 method that keeps no frame pointer. Its prolog gives its frame's size,
    /// but not that of the arguments which it has pushed since.
    fn above_frameless_method(&self, state: &State) -> Option<State> {
        let place = Some(self.sites.place(state.ip, state.is_return))
            .filter(|place| place.is_managed && state.arch == Arch::X86)?;
        let prolog = place
            .view
            .array::<16>(state.ip.wrapping_sub(place.site.offset))
            .filter(|code| !code.starts_with(&[0x55, 0x8b, 0xec]))?;
        let pushes = prolog
            .iter()
            .take_while(|code| (0x50..=0x57).contains(*code))
            .count();
        let locals = match prolog[pushes..] {
            [0x83, 0xec, size, ..] => size.into(),
            [0x81, 0xec, a, b, c, d, ..] => u32::from_le_bytes([a, b, c, d]),
            _ => 0,
        };
        let size = if state.is_return {
            4 * pushes as u64 + u64::from(locals)
        } else {
            0
        };
        let mut caller = self.by_scan(state, state.sp.checked_add(size)?..self.stack.end)?;
        if !prolog[..pushes].contains(&0x55) {
            caller.set(caller.fp_number(), state.fp());
        }
        Some(caller)
    }

    fn by_scan(&self, state: &State, within: Range<u64>) -> Option<State> {
        let end = within
            .start
            .saturating_add(SCAN_WORDS * self.memory.pointer_size());
        let words = self.memory.words(within.start, end.min(within.end));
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
