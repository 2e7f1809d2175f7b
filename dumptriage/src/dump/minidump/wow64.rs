//! A 32-bit process dumped by a 64-bit tool: the dump describes the emulation layer, not the program.

use heapwalk::memory::Reader;
use heapwalk::target::{Arch, Image};

use super::threads;
use crate::dump::Registers;
use crate::dump::fields::Fields;

/// `modules` is in the dump's order, which begins with the executable.
pub(super) fn is_wow64(modules: &[Image]) -> bool {
    let is_layer = |module: &Image| module.file_name().eq_ignore_ascii_case("wow64.dll");
    modules.first().is_some_and(|main| main.base < 1 << 32) && modules.iter().any(is_layer)
}

/// The 32-bit TEB, to which the 64-bit one points in place of an exception list.
pub(super) fn narrow_teb(reader: &Reader, wide_teb: u64) -> Option<u64> {
    let teb = reader
        .u64(wide_teb)
        .filter(|&teb| teb != 0 && teb < 1 << 32);
    teb.or(wide_teb.checked_add(0x2000))
}

/// The registers in a 64-bit `CONTEXT`, if it was taken while 32-bit code ran.
pub(super) fn running_registers(context: &[u8]) -> Option<Registers> {
    const SEG_CS: usize = 0x38;
    const CODE_32: u16 = 0x23;
    context
        .u16_at(SEG_CS)
        .filter(|&segment| segment == CODE_32)?;
    Registers::gather(Arch::X86, 31, 15..23, |index| {
        context.u32_at(8 * index).map(u64::from)
    })
}

/// The registers that the layer saved when the thread last left 32-bit code.
pub(super) fn saved_registers(reader: &Reader, wide_teb: u64) -> Option<Registers> {
    const TLS_SLOT_1: u64 = 0x1488;
    let saved = reader.u64(wide_teb.checked_add(TLS_SLOT_1)?)?;
    threads::registers(Arch::X86, &reader.up_to(saved.checked_add(4)?, 256))
}
