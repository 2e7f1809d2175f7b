//! AppDomains, and what each holds for the modules loaded into it.

use std::collections::BTreeMap;

use super::statics::TABLE_LENGTH;
use super::{Clr, HandleKind};
use crate::declarations::Scope;
use crate::memory::Arena;

/// The slots in the first array of reference statics.
const STATIC_SLOTS: u64 = 1020;

pub(super) struct Domain {
    pub address: u64,
    name: String,
    /// The unused slots for reference statics.
    pub slots: Arena,
    pub modules: BTreeMap<usize, LocalModule>,
}

/// What one domain holds for one module.
pub(super) struct LocalModule {
    address: u64,
    assembly: u64,
    pub reference_statics: u64,
    /// The statics of generic types.
    pub side_table: u64,
}

impl Clr<'_> {
    /// Creates a domain, which later assemblies, handles and threads belong to.
    pub(crate) fn create_domain(&mut self, name: &str) {
        let index = self.domains.len();
        let address = self.process.malloc(self.layout.domain.size);
        self.domains.push(Domain {
            address,
            name: name.to_owned(),
            slots: Arena { next: 0, end: 0 },
            modules: BTreeMap::new(),
        });
        let slots = self.new_pinned_array("Object[]", STATIC_SLOTS);
        self.handle(HandleKind::Pinned, slots);
        let [next, end] = [0, STATIC_SLOTS].map(|slot| self.element_address(slots, slot));
        self.domains[index].slots = Arena { next, end };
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
        let (references, size) = self.statics_before(module, Scope::Domain, u64::MAX);
        let reference_statics = self.domains[domain].slots.take(references, self.width);
        let side_table = self
            .loader_heap
            .take(2 * TABLE_LENGTH * self.width, self.width);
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
        self.put_pointers(
            address,
            &[assembly, side_table, TABLE_LENGTH, 0, base, module as u64],
        );
        self.domains[domain].modules.insert(
            module,
            LocalModule {
                address,
                assembly,
                reference_statics,
                side_table,
            },
        );
    }

    pub(super) fn write_domains(&mut self) {
        for index in 0..self.domains.len() {
            let address = self.domains[index].address;
            let mut domain = self.record();
            domain.pointers(&[self.vtable("AppDomain")]);
            let modules = &self.domains[index].modules;
            if self.version.is_framework() {
                let neutral = |module: &usize| self.modules[*module].domain.is_none();
                let slots: Vec<_> = (0..TABLE_LENGTH as usize)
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
