//! A MethodDesc, accepted only if it fits its chunk and its type.

use super::layout::{TOKEN_REMAINDER_BITS, method_desc_size};
use crate::Runtime;
use crate::layout::Link;
use crate::memory::Reader;
use crate::types::MethodTable;

const FCALL: u16 = 1;
const ARRAY: u16 = 4;
const INSTANTIATED: u16 = 5;
const DYNAMIC: u16 = 7;
const MAX_STORED_SIGNATURE: u32 = 1 << 16;
const MAX_GENERIC_ARGUMENTS: u16 = 1024;

pub(super) struct MethodDesc<'r> {
    classification: u16,
    pub origin: Origin<'r>,
}

pub(super) enum Origin<'r> {
    /// In the metadata of the type's module.
    Declared {
        table: &'r MethodTable,
        row: u32,
        generic_arguments: Vec<u64>,
    },
    /// An accessor that the runtime supplies for an array type.
    Array(&'r MethodTable),
    /// The addresses of its name and of its signature, and that signature's length.
    Dynamic { name: u64, signature: (u64, u32) },
}

impl<'r> MethodDesc<'r> {
    pub fn read(runtime: &'r Runtime, address: u64) -> Option<Self> {
        let reader = runtime.reader();
        let p = reader.pointer_size();
        let [low, high, index, _, _, _, flags, _] = reader
            .array(address)
            .filter(|_| address.is_multiple_of(p))?;
        let classification = u16::from(flags & 7);
        // A chunk is its type, the next chunk, its size, its count and its flags; then MethodDescs.
        let chunk = address.checked_sub(u64::from(index) * p + 3 * p)?;
        let [size, count, range @ ..] = reader.array::<4>(chunk + 2 * p)?;
        if index > size || count > size {
            return None;
        }
        let fields = address.checked_add(method_desc_size(&runtime.layout().types))?;
        if classification == DYNAMIC {
            return Some(Self {
                classification,
                origin: dynamic(runtime, fields)?,
            });
        }
        let links = [Link::Absolute, Link::SelfRelative];
        let table = links
            .into_iter()
            .find_map(|link| runtime.method_table(link.resolve(reader, chunk)?))?;
        if classification == ARRAY {
            return table.is_array().then_some(Self {
                classification,
                origin: Origin::Array(table),
            });
        }

        let (remainder, range) = (
            u32::from(u16::from_le_bytes([low, high])),
            u32::from(u16::from_le_bytes(range)),
        );
        let mut rows = TOKEN_REMAINDER_BITS
            .map(|bits| (range << bits | remainder & ((1 << bits) - 1)) & 0x00ff_ffff)
            .into_iter();
        let metadata = runtime
            .module(table.module)
            .and_then(|module| module.metadata(runtime));
        let owned = rows.clone().find(|&row| {
            metadata.and_then(|metadata| metadata.method_owner(row)) == Some(table.row)
        });
        // Only the oldest runtimes leave the metadata out of a dump.
        let row = owned.or_else(|| {
            rows.next()
                .filter(|_| metadata.is_none_or(|metadata| !metadata.is_complete()))
        })?;
        let generic_arguments = match classification {
            INSTANTIATED => generic_arguments(reader, fields).unwrap_or_default(),
            _ => Vec::new(),
        };
        Some(Self {
            classification,
            origin: Origin::Declared {
                table,
                row,
                generic_arguments,
            },
        })
    }

    pub fn is_fcall(&self) -> bool {
        self.classification == FCALL
    }

    /// The declaring type and the MethodDef row.
    pub fn definition(&self) -> Option<(&'r MethodTable, u32)> {
        match self.origin {
            Origin::Declared { table, row, .. } => Some((table, row)),
            _ => None,
        }
    }
}

/// An `InstantiatedMethodDesc` has a union, its dictionary, its kind and its number of arguments.
fn generic_arguments(reader: &Reader, fields: u64) -> Option<Vec<u64>> {
    const GENERIC_DEFINITION: u16 = 1;
    let p = reader.pointer_size();
    let dictionary = reader.follow(fields, p)?;
    reader
        .u16(fields + 2 * p)
        .filter(|kind| kind & 7 != GENERIC_DEFINITION)?;
    let count = reader
        .u16(fields + 2 * p + 2)
        .filter(|&count| count <= MAX_GENERIC_ARGUMENTS)?;
    Some(
        (0..u64::from(count))
            .map(|index| {
                Link::Absolute
                    .resolve(reader, dictionary + index * p)
                    .unwrap_or(0)
            })
            .collect(),
    )
}

/// A `DynamicMethodDesc` has its signature, that signature's length, flags and its name.
fn dynamic<'r>(runtime: &Runtime, fields: u64) -> Option<Origin<'r>> {
    let reader = runtime.reader();
    let p = reader.pointer_size();
    let pointer = |at: u64| {
        let targets = [Link::Absolute, Link::SelfRelative].map(|link| link.read(reader, at));
        targets
            .into_iter()
            .flatten()
            .find(|&target| reader.is_captured(target) || runtime.image_at(target).is_some())
    };
    let len = reader
        .u32(fields.checked_add(p)?)
        .filter(|len| (3..MAX_STORED_SIGNATURE).contains(len))?;
    // On 32-bit, older runtimes have the flags after the name.
    let name = pointer(fields + 2 * p).or_else(|| pointer(fields + p + 8))?;
    Some(Origin::Dynamic {
        name,
        signature: (pointer(fields)?, len),
    })
}
