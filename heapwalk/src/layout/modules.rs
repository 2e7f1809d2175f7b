//! The list of assemblies and the fields of a Module, proved on the core library.

use rustc_hash::FxHashSet;

use super::{Link, Unproved, offsets};
use crate::Runtime;
use crate::memory::Reader;
use crate::types::MethodTable;

/// A Module's fields lie within this many bytes of its start.
pub(super) const MODULE_SPAN: u64 = 0x800;
const DOMAIN_SPAN: u64 = 0x1000;
const ASSEMBLY_SPAN: u64 = 0x80;
const FIRST_BLOCK_LEN: u32 = 5;
const MAX_MODULES: usize = 1 << 20;
const MAX_TYPES: u64 = 1 << 24;

#[derive(Clone, Debug)]
pub struct ModuleLayout {
    /// The AppDomain's `ArrayList` of assemblies.
    list: u64,
    /// In .NET 10 an item only points at the assembly.
    item_is_indirect: bool,
    /// From an assembly to its Module.
    pub assembly_to_module: u64,
    /// The map from TypeDef rows to MethodTables.
    pub type_map: Option<u64>,
    /// The hash table of generic instantiations that the module has loaded.
    pub instantiations: Option<u64>,
}

impl ModuleLayout {
    pub(crate) fn discover(runtime: &Runtime) -> Result<Self, Unproved> {
        const NO_LIST: Unproved = Unproved::new(
            "assembly list",
            "no global leads to a list whose first assembly is the core library",
        );
        let reader = runtime.reader();
        let p = reader.pointer_size();
        let string = runtime
            .method_table(runtime.layout().types.string)
            .ok_or(NO_LIST)?;
        let core = string.module;
        // A count, then the first block: the next block, its own length, and the items.
        // Other lists start with the core library too, but none is as long.
        let lists = runtime
            .globals()
            .outward_pointers()
            .flat_map(|domain| reader.words(domain, domain + DOMAIN_SPAN))
            .filter(|&(_, len)| len as u32 == FIRST_BLOCK_LEN);
        let (_, list, item_is_indirect, assembly_to_module) = lists
            .filter_map(|(at, _)| Some((at.checked_sub(2 * p)?, reader.follow(at, p)?)))
            .flat_map(|(list, first)| {
                [
                    (list, false, Some(first)),
                    (list, true, reader.follow(first, 0)),
                ]
            })
            .filter_map(|(list, is_indirect, first)| Some((list, is_indirect, first?)))
            .flat_map(|(list, is_indirect, first)| {
                let names_core = reader
                    .words(first, first + ASSEMBLY_SPAN)
                    .filter(|&(_, word)| word == core);
                names_core.map(move |(at, _)| {
                    // Modules share their first word, a vtable pointer.
                    let (modules, _) = modules_in(reader, list, is_indirect, at - first);
                    let alike: FxHashSet<u64> = modules
                        .into_iter()
                        .filter(|&module| reader.ptr(module) == reader.ptr(core))
                        .collect();
                    (alike.len(), list, is_indirect, at - first)
                })
            })
            .filter(|&(count, ..)| count > 0)
            // A larger offset may reach into whatever was allocated next.
            .min_by_key(|&(count, _, _, offset)| (std::cmp::Reverse(count), offset))
            .ok_or(NO_LIST)?;
        Ok(Self {
            list,
            item_is_indirect,
            assembly_to_module,
            type_map: type_map(runtime, string),
            instantiations: offsets(reader, MODULE_SPAN).find(|&offset| {
                let first = instantiations(runtime, core, offset).next();
                first
                    .and_then(|table| runtime.method_table(table))
                    .is_some_and(|table| table.is_generic() || table.is_array())
            }),
        })
    }

    /// The address of each Module, and whether the whole list could be read.
    pub(crate) fn modules(&self, reader: &Reader) -> (Vec<u64>, bool) {
        modules_in(
            reader,
            self.list,
            self.item_is_indirect,
            self.assembly_to_module,
        )
    }

    /// The number of TypeDef rows that the module had when it was loaded.
    pub(crate) fn type_count(&self, reader: &Reader, module: u64) -> Option<u32> {
        reader
            .u32(module + self.type_map? + 2 * reader.pointer_size())?
            .checked_sub(1)
    }

    /// What may be MethodTables that a module has loaded: its own types, then instantiations.
    pub(crate) fn loaded_types(&self, runtime: &Runtime, module: u64) -> Vec<u64> {
        let reader = runtime.reader();
        let p = reader.pointer_size();
        let link = runtime.layout().types.module_link;
        // A module that emits types grows its map by chaining more blocks to it.
        let blocks = std::iter::successors(self.type_map.map(|map| module + map), |&block| {
            reader.follow(block, 0)
        })
        .take(64);
        let defined = blocks
            .filter_map(|block| Some((reader.follow(block, p)?, reader.u32(block + 2 * p)?)))
            .flat_map(|(table, rows)| {
                let entries = reader.words(table, table + u64::from(rows).min(MAX_TYPES) * p);
                entries.filter_map(move |(at, _)| Some(link.read(reader, at)? & !3))
            });
        defined
            .chain(
                self.instantiations
                    .into_iter()
                    .flat_map(|offset| instantiations(runtime, module, offset)),
            )
            .chain(precompiled_types(runtime, module))
            .collect()
    }
}

/// A module that lies in its own precompiled image has its types there too, in packed tables.
/// They are found by the loader module that each names.
fn precompiled_types(runtime: &Runtime, module: u64) -> Vec<u64> {
    let (reader, layout) = (runtime.reader(), &runtime.layout().types);
    let Some(image) = runtime.image_at(module) else {
        return Vec::new();
    };
    let names_module = |&(at, word): &(u64, u64)| {
        word != 0 && layout.module_link.apply(reader, at, word) == module
    };
    let fields = reader.words(image.base, image.end()).filter(names_module);
    fields
        .filter_map(|(at, _)| at.checked_sub(layout.module()))
        .collect()
}

fn modules_in(reader: &Reader, list: u64, is_indirect: bool, offset: u64) -> (Vec<u64>, bool) {
    let (items, whole) = items(reader, list);
    let assemblies = items.into_iter().filter_map(|item| {
        if is_indirect {
            reader.follow(item, 0)
        } else {
            Some(item)
        }
    });
    (
        assemblies
            .filter_map(|assembly| reader.follow(assembly, offset))
            .collect(),
        whole,
    )
}

fn items(reader: &Reader, list: u64) -> (Vec<u64>, bool) {
    let p = reader.pointer_size();
    let count = reader.u32(list).map_or(0, |count| count as usize);
    if count > MAX_MODULES {
        return (Vec::new(), false);
    }
    // Each block is twice as long as the one before.
    let items: Vec<u64> = std::iter::successors(Some(list + p), |&block| reader.follow(block, 0))
        .zip(0..20)
        .take_while(|&(block, index)| reader.u32(block + p) == Some(FIRST_BLOCK_LEN << index))
        .flat_map(|(block, index)| {
            (0..u64::from(FIRST_BLOCK_LEN << index))
                .map_while(move |item| reader.slot(block, 2 + item))
        })
        .take(count)
        .collect();
    let whole = items.len() == count;
    (items, whole)
}

/// A map is its next block, its table and its length. A precompiled core library packs its
/// table, so there the map is known by its place: it is the first, and alone has one flag bit.
fn type_map(runtime: &Runtime, string: &MethodTable) -> Option<u64> {
    let reader = runtime.reader();
    let p = reader.pointer_size();
    let link = runtime.layout().types.module_link;
    let row = u64::from(string.row);
    let table = |offset: u64| {
        let rows = u64::from(reader.u32(string.module + offset + 2 * p)?);
        (row < rows && rows < MAX_TYPES)
            .then(|| reader.ptr(string.module + offset + p))?
            .filter(|&table| table < 1 << 57)
    };
    let holds_string = |offset: &u64| {
        table(*offset)
            .and_then(|table| link.read(reader, table + row * p))
            .map(|entry| entry & !3)
            == Some(string.address)
    };
    let is_first_map = |offset: &u64| {
        table(*offset).is_some_and(|table| table != 0)
            && reader.slot(string.module + offset, 0) == Some(0)
            && reader.slot(string.module + offset, 3) == Some(1)
    };
    offsets(reader, MODULE_SPAN).find(holds_string).or_else(|| {
        offsets(reader, MODULE_SPAN)
            .find(is_first_map)
            .filter(|_| link == Link::SelfRelative)
    })
}

/// The types in the hash table that `module` points at from `offset`.
///
/// The table starts with its module, its heap and its buckets. Up to .NET 6 their number
/// follows; later it is the first word of the buckets. An entry is a type and the next entry.
fn instantiations(runtime: &Runtime, module: u64, offset: u64) -> impl Iterator<Item = u64> {
    let reader = runtime.reader();
    let p = reader.pointer_size();
    let link = runtime.layout().types.module_link;
    let buckets = reader
        .follow(module, offset)
        .filter(|&table| link.read(reader, table) == Some(module))
        .and_then(|table| {
            let buckets = link.resolve(reader, table + 2 * p)?;
            let len = match reader.ptr(buckets)? {
                len @ 1..MAX_TYPES if !reader.is_captured(len) => len + 3,
                _ => u64::from(reader.u32(table + 3 * p)?).min(MAX_TYPES),
            };
            Some(reader.words(buckets, buckets + len * p))
        });
    let mut seen = FxHashSet::default();
    buckets.into_iter().flatten().flat_map(move |(_, first)| {
        std::iter::successors(
            Some(first).filter(|&entry| reader.is_captured(entry)),
            |&entry| reader.follow(entry, p),
        )
        .take_while(|&entry| entry.is_multiple_of(p) && seen.insert(entry))
        .filter_map(|entry| Some(reader.ptr(entry)? & !1))
        .collect::<Vec<_>>()
    })
}
