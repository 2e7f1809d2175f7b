//! Precodes: the small stubs that stand for a method's entry point, as in a delegate.

use super::layout::precode_data_distance;
use crate::Runtime;
use crate::target::Arch;

/// What may be the MethodDesc of a precode at `address`; the caller proves it.
pub(super) fn method_desc(runtime: &Runtime, address: u64) -> Option<u64> {
    const FIXUP_SIZE: u64 = 8;
    let reader = runtime.reader();
    let offset = |by: i64| address.checked_add_signed(by);
    // From .NET 7 the MethodDesc is in a data page: second for a fixup precode, first for a stub.
    let in_data = |data: u64| {
        let is_fixup = runtime.image().contains(reader.slot(data, 2)?);
        reader.slot(data, is_fixup.into())
    };
    match (runtime.target().arch, reader.array::<8>(address)) {
        // Before that it is in the code, or at the end of a run of precodes.
        (
            Arch::X64 | Arch::X86,
            Some(
                [
                    0xe8 | 0xe9,
                    _,
                    _,
                    _,
                    _,
                    0x5e | 0x5f,
                    method_index,
                    precodes_after,
                ],
            ),
        ) => {
            let first_method =
                reader.ptr(address.checked_add((u64::from(precodes_after) + 1) * FIXUP_SIZE)?)?;
            first_method.checked_add(u64::from(method_index) * reader.pointer_size())
        }
        (Arch::X64, Some([0x49, 0xba, ..])) => reader.ptr(offset(2)?),
        (Arch::X86, Some([0xb8, ..])) => reader.ptr(offset(1)?),
        (Arch::X64, Some([0xff, 0x25, a, b, c, d, 0x4c, 0x8b])) => {
            in_data(offset(6 + i64::from(i32::from_le_bytes([a, b, c, d])))?)
        }
        (Arch::X64, Some([0x4c, 0x8b, 0x15, a, b, c, d, 0xff])) => {
            in_data(offset(7 + i64::from(i32::from_le_bytes([a, b, c, d])))?)
        }
        (
            Arch::X86,
            Some([0xff, 0x25, a, b, c, d, 0xa1, _] | [0xa1, a, b, c, d, 0xff, 0x25, _]),
        ) => in_data(u32::from_le_bytes([a, b, c, d]).into()),
        // Both kinds start by loading their target: a fixup's is first in its data, a stub's second.
        (Arch::Arm64, Some([a, b, c, 0x58, ..])) => {
            let target = offset(i64::from(u32::from_le_bytes([a, b, c, 0]) >> 5) * 4)?;
            in_data(if a & 0x1f == 11 {
                target
            } else {
                target.checked_sub(8)?
            })
        }
        (Arch::X64 | Arch::X86, None) if runtime.image_at(address).is_none() => {
            in_data(address.checked_add(precode_data_distance(runtime)?)?)
        }
        _ => None,
    }
}
