//! What only .NET Framework's types need.

use super::{Category, MethodTable};
use crate::Runtime;
use crate::layout::{Family, TypeLayout};

/// Whether the MethodTable at `address`, which has no EEClass, stands in for an unloaded type.
pub(super) fn is_stand_in(runtime: &Runtime, address: u64, flags: u32) -> bool {
    const CATEGORY: u32 = 0x7fff_0000;
    const ASYNC_PIN: u32 = 0x000f_0000;
    runtime.layout().family == Family::Framework
        && flags & CATEGORY == ASYNC_PIN
        && runtime.reader().ptr(address + TypeLayout::PARENT) == Some(0)
}

/// On 4.0, the kind of type that has this element type in its EEClass.
pub(super) fn category(
    runtime: &Runtime,
    table: &MethodTable,
    element_type: Option<u8>,
) -> Category {
    let object = runtime.layout().types.object;
    match element_type {
        Some(0x11) => Category::Struct,
        Some(0x14) => Category::Array,
        Some(0x1d) => Category::Vector,
        // A primitive derives from ValueType, and an enum from Enum, which does.
        Some(0x02..=0x0d | 0x18 | 0x19) => match table
            .parent
            .and_then(|parent| runtime.reader().follow(parent, TypeLayout::PARENT))
        {
            Some(grandparent) if grandparent == object => Category::Primitive,
            _ => Category::Enum,
        },
        _ if table.parent.is_none() && table.address != object => Category::Interface,
        _ => Category::Class,
    }
}

/// Before 4.6 an array's EEClass ends with its rank, its elements' element type and their type handle.
pub(super) fn element_in_class(runtime: &Runtime, class: u64) -> Option<u64> {
    let reader = runtime.reader();
    let p = reader.pointer_size();
    let follows_rank = |&(at, handle): &(u64, u64)| {
        matches!(
            (reader.u32(at - 8), reader.u32(at - 4)),
            (Some(1..=32), Some(0x02..=0x1d))
        ) && reader.is_captured(handle)
    };
    let mut words = reader
        .words(class + 8 * p, class + 20 * p)
        .filter(|_| runtime.layout().family == Family::Framework);
    words.find(follows_rank).map(|(_, handle)| handle)
}
