//! What is known of the registers in one frame.

use heapwalk::code::Transition;
use heapwalk::target::Arch;

use crate::dump::Registers;

pub(super) const ARM64_LINK: usize = 30;

/// Registers go by their numbers in the instruction encoding.
#[derive(Clone)]
pub(in crate::stacks) struct State {
    pub arch: Arch,
    pub ip: u64,
    /// Where the frame starts. Unless the stack pointer's register is known too, a lower bound.
    pub sp: u64,
    /// `ip` follows a call, so the frame is past its prolog and not in an epilog.
    pub is_return: bool,
    values: [u64; 32],
    known: u32,
}

impl State {
    pub fn new(
        arch: Arch,
        ip: u64,
        sp: u64,
        registers: impl IntoIterator<Item = (usize, u64)>,
    ) -> Self {
        let mut state = Self {
            arch,
            ip,
            sp,
            is_return: false,
            values: [0; 32],
            known: 0,
        };
        for (number, value) in registers {
            state.set(number, Some(value));
        }
        state.set_sp(sp);
        state
    }

    pub fn of_registers(saved: &Registers) -> Self {
        Self::new(
            saved.arch,
            saved.ip,
            saved.sp,
            saved.general.iter().copied().enumerate(),
        )
    }

    pub fn of_transition(arch: Arch, saved: &Transition) -> Self {
        Self {
            is_return: !saved.interrupted,
            ..Self::new(arch, saved.ip, saved.sp, saved.registers.iter().copied())
        }
    }

    pub fn get(&self, number: usize) -> Option<u64> {
        self.values
            .get(number)
            .copied()
            .filter(|_| self.known >> number & 1 != 0)
    }

    pub fn set(&mut self, number: usize, value: Option<u64>) {
        if let Some(slot) = self.values.get_mut(number) {
            *slot = value.unwrap_or(0);
            self.known = self.known & !(1 << number) | u32::from(value.is_some()) << number;
        }
    }

    pub fn sp_number(&self) -> usize {
        match self.arch {
            Arch::Arm64 => 31,
            Arch::Arm => 13,
            _ => 4,
        }
    }

    pub fn fp_number(&self) -> usize {
        match self.arch {
            Arch::Arm64 => 29,
            Arch::Arm => 11,
            _ => 5,
        }
    }

    pub fn exact_sp(&self) -> Option<u64> {
        self.get(self.sp_number())
    }

    pub fn set_sp(&mut self, sp: u64) {
        self.sp = sp;
        self.set(self.sp_number(), Some(sp));
    }

    pub fn fp(&self) -> Option<u64> {
        self.get(self.fp_number())
    }

    /// The caller's state, given that the registers which a call preserves are restored in `self`.
    pub fn returning_to(mut self, ip: u64, sp: u64, windows: bool) -> Self {
        // arm64 may sign a return address in the bits above the address.
        self.ip = if self.arch == Arch::Arm64 {
            ip & ((1 << if windows { 47 } else { 48 }) - 1)
        } else {
            ip
        };
        self.known &= match self.arch {
            Arch::X64 if windows => 0xf0e8,
            Arch::X64 => 0xf028,
            Arch::Arm64 => 0x3ff8_0000,
            Arch::Arm => 0x0ff0,
            _ => 0xe8,
        };
        self.is_return = true;
        self.set_sp(sp);
        self
    }

    /// The same state, where `ip` is an instruction that had yet to run.
    pub fn interrupted(self) -> Self {
        Self {
            is_return: false,
            ..self
        }
    }

    /// The address of the instruction that the frame is at.
    pub fn within(&self) -> u64 {
        self.ip.wrapping_sub(self.is_return.into())
    }
}
