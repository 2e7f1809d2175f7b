//! Precodes: the small stubs that stand for a method's entry point, as in a delegate.

use super::layout::PRECODE_DATA_DISTANCES;
use crate::Runtime;
use crate::memory::Reader;
use crate::target::Arch;

/// What may be the MethodDesc of a precode at `address`; the caller proves it.
pub(super) fn method_descs(runtime: &Runtime, address: u64) -> impl Iterator<Item = u64> {
    let reader = runtime.reader();
    let in_code =
        matches!(runtime.target().arch, Arch::X64 | Arch::X86).then(|| embedded(reader, address));
    // From .NET 7 the MethodDesc is in a data page: second for a fixup precode, first for a stub.
    let in_data = PRECODE_DATA_DISTANCES
        .into_iter()
        .filter_map(move |distance| {
            let data = address.checked_add(distance)?;
            let (first, second) = (reader.slot(data, 0)?, reader.slot(data, 1)?);
            let is_mapped_apart = runtime.image_at(address).is_none();
            is_mapped_apart.then_some([second, first])
        });
    in_code.flatten().into_iter().chain(in_data.flatten())
}

/// Up to .NET 6 the MethodDesc is in the code, or at the end of a run of precodes.
fn embedded(reader: &Reader, address: u64) -> Option<u64> {
    const FIXUP_SIZE: u64 = 8;
    match reader.array(address)? {
        [
            0xe8 | 0xe9,
            _,
            _,
            _,
            _,
            0x5e | 0x5f,
            method_index,
            precodes_after,
        ] => {
            let first_method =
                reader.ptr(address.checked_add((u64::from(precodes_after) + 1) * FIXUP_SIZE)?)?;
            first_method.checked_add(u64::from(method_index) * reader.pointer_size())
        }
        // The stub loads r10, or eax on x86.
        [0x49, 0xba, ..] => reader.ptr(address + 2),
        [0xb8, ..] => reader.ptr(address + 1),
        _ => None,
    }
}
