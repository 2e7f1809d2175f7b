//! An instance of a collectible type keeps its assembly loaded, through a reference that no field holds.

use rustc_hash::FxHashMap;

use super::HandleKind;
use crate::Runtime;
use crate::types::MethodTable;

/// A Module names its loader allocator, or an Assembly that does, within this many bytes.
const MODULE_SPAN: u64 = 0x140;
const ASSEMBLY_SPAN: u64 = 0x100;
/// An Assembly names its Module within this many bytes.
const OWNER_SPAN: u64 = 0x60;

impl Runtime {
    /// The `System.Reflection.LoaderAllocator` that an instance of a collectible type keeps alive.
    pub fn loader_allocator(&self, table: &MethodTable) -> Option<u64> {
        if !table.is_collectible {
            return None;
        }
        let (reader, allocators) = (self.reader(), self.loader_allocators());
        let words = |base: u64, span: u64| {
            reader
                .words(base, base.saturating_add(span))
                .map(|(_, word)| word)
        };
        let module = table.loader_module;
        let is_its_assembly = |&assembly: &u64| {
            assembly != module && words(assembly, OWNER_SPAN).any(|word| word == module)
        };
        let through_assembly = words(module, MODULE_SPAN)
            .filter(is_its_assembly)
            .flat_map(|assembly| words(assembly, ASSEMBLY_SPAN));
        words(module, MODULE_SPAN)
            .chain(through_assembly)
            .find_map(|word| allocators.get(&word).copied())
    }

    /// From each native allocator to its managed object, which a long weak handle tracks.
    fn loader_allocators(&self) -> &FxHashMap<u64, u64> {
        self.cache.loader_allocators.get_or_init(|| {
            let weak = self
                .handles()
                .unwrap_or_default()
                .iter()
                .filter(|handle| handle.kind == HandleKind::WeakLong);
            weak.filter_map(|handle| self.object(handle.target))
                .filter(|object| object.is_a("System.Reflection.LoaderAllocator"))
                .filter_map(|object| {
                    Some((
                        object
                            .object(&["m_scout"])?
                            .int(&["m_nativeLoaderAllocator"])? as u64,
                        object.address,
                    ))
                })
                .collect()
        })
    }
}
