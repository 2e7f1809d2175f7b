//! AppDomains, and the static fields that each holds.

use std::collections::BTreeMap;

use super::{Clr, HandleKind, Object};
use crate::declarations::CLASS;

/// The slots in the first array of reference statics.
const STATIC_SLOTS: u64 = 1020;

pub(super) struct Domain {
    pub address: u64,
    name: String,
    /// The next unused slot for reference statics.
    next_slot: u64,
    modules: BTreeMap<usize, LocalModule>,
}

/// What one domain holds for one module.
struct LocalModule {
    address: u64,
    assembly: u64,
    reference_statics: u64,
}

impl Clr<'_> {
    /// Creates a domain, which later assemblies, handles and threads belong to.
    pub(crate) fn create_domain(&mut self, name: &str) {
        let index = self.domains.len();
        let address = self.process.malloc(self.layout.domain.size);
        self.domains.push(Domain {
            address,
            name: name.to_owned(),
            next_slot: 0,
            modules: BTreeMap::new(),
        });
        let slots = self.new_pinned_array("Object[]", STATIC_SLOTS);
        self.handle(HandleKind::Pinned, slots);
        self.domains[index].next_slot = self.element_address(slots, 0);
        for module in 0..self.modules.len() {
            if self.modules[module]
                .domain
                .is_none_or(|owner| owner == index)
            {
                self.add_to_domain(module, index);
            }
        }
    }

    pub(super) fn add_to_domain(&mut self, module: usize, domain: usize) {
        let (references, size) = self.statics_before(module, u64::MAX);
        let reference_statics = self.domains[domain].next_slot;
        self.domains[domain].next_slot += references;
        let vtable = self.vtable("DomainAssembly");
        let loaded = &self.modules[module];
        let assembly = self.process.store_pointers(&[
            vtable,
            self.domains[domain].address,
            loaded.file,
            0,
            loaded.address,
        ]);
        let address = self.loader_heap.take(size, 8);
        if loaded.domain.is_some() {
            self.put_pointers(loaded.address + self.layout.module.id, &[address]);
        }
        let base = if references == 0 {
            0
        } else {
            reference_statics
        };
        self.put_pointers(address, &[assembly, 0, 0, 0, base, module as u64]);
        self.domains[domain].modules.insert(
            module,
            LocalModule {
                address,
                assembly,
                reference_statics,
            },
        );
    }

    /// The offsets at which the statics from field `row` on start: references, and primitives.
    pub(super) fn statics_before(&self, module: usize, row: u64) -> (u64, u64) {
        let defined = || {
            self.catalogue
                .definitions
                .iter()
                .filter(|definition| definition.module == module)
        };
        // One state byte per class comes before the primitives, which get 8 bytes each here.
        let mut offsets = (
            0,
            (6 * self.width + defined().count() as u64 + 1).next_multiple_of(8),
        );
        for field in defined().flat_map(|definition| &definition.fields) {
            match (
                field.is_static && field.row < row,
                self.catalogue.storage(&field.of),
            ) {
                (false, _) => {}
                (true, CLASS) => offsets.0 += self.width,
                (true, _) => offsets.1 += 8,
            }
        }
        offsets
    }

    /// Sets `Type.field` in the newest domain.
    pub(crate) fn set_static(&mut self, path: &str, value: Object) {
        let (owner, name) = path.split_once('.').expect("a static is named Type.field");
        self.load_named(owner);
        let definition = &self.catalogue.definitions[self.catalogue.find(owner)];
        let field = definition
            .fields
            .iter()
            .find(|field| field.name == name)
            .expect("the static is declared");
        let (offset, _) = self.statics_before(definition.module, field.row);
        let local = &self.domains[self.domains.len() - 1].modules[&definition.module];
        const INITIALISED_AND_ALLOCATED: u64 = 5;
        self.process.memory.put(
            local.address + 6 * self.width + definition.row - 1,
            1,
            INITIALISED_AND_ALLOCATED,
        );
        self.put_pointers(local.reference_statics + offset, &[value.address]);
        self.truth.references += 1;
    }

    pub(super) fn write_domains(&mut self) {
        for index in 0..self.domains.len() {
            let address = self.domains[index].address;
            let mut domain = self.record();
            domain.pointers(&[self.vtable("AppDomain")]);
            let modules = &self.domains[index].modules;
            if self.version.is_framework() {
                let neutral = |module: &usize| self.modules[*module].domain.is_none();
                let slots: Vec<_> = (0..16)
                    .map(|module| {
                        modules
                            .get(&module)
                            .filter(|_| neutral(&module))
                            .map_or(0, |m| m.address)
                    })
                    .collect();
                domain.pointers(&[
                    index as u64 + 1,
                    address,
                    self.process.store_pointers(&slots),
                    slots.len() as u64,
                ]);
            }
            // An ArrayList: the count, then its first block's link, size and entries.
            let assemblies: Vec<_> = modules.values().map(|local| local.assembly).collect();
            assert!(assemblies.len() <= 5, "more assemblies need a second block");
            domain
                .skip_to(self.layout.domain.assemblies)
                .pointers(&[assemblies.len() as u64, 0, 5])
                .pointers(&assemblies);
            let name = self.native_string(&self.domains[index].name.clone());
            self.write(
                address,
                domain.skip_to(self.layout.domain.name).raw(&name.bytes),
            );
        }
        let all: Vec<_> = self.domains.iter().map(|domain| domain.address).collect();
        self.global(&all[..1]);
        if self.version.is_framework() {
            self.global(&[&[all.len() as u64, 0, 5], &all[..]].concat());
        }
    }
}
