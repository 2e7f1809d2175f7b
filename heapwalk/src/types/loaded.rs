//! Every type that the runtime has loaded, and finding one by its name or signature.

use std::sync::OnceLock;

use rustc_hash::{FxHashMap, FxHashSet};

use super::MethodTable;
use crate::Runtime;
use crate::metadata::{Metadata, TypeSig};

/// Stands for every reference type in an instantiation that they share.
const SHARED_ARGUMENT: &str = "System.__Canon";

pub(crate) struct LoadedTypes {
    addresses: Vec<u64>,
    by_definition: OnceLock<FxHashMap<String, Vec<u64>>>,
}

impl Runtime {
    /// Module by module, with or without instances.
    pub fn loaded_types(&self) -> impl Iterator<Item = &MethodTable> {
        self.loaded()
            .addresses
            .iter()
            .filter_map(|&address| self.method_table(address))
    }

    /// The loaded types with this name in the metadata, such as ``System.Collections.Generic.List`1``.
    pub fn types_defined_as(
        &self,
        definition: &str,
    ) -> impl Iterator<Item = &MethodTable> + use<'_> {
        let by_definition = self.loaded().by_definition.get_or_init(|| {
            let mut by_definition = FxHashMap::<String, Vec<u64>>::default();
            for table in self.loaded_types() {
                if let Some(name) = self.definition_name(table) {
                    by_definition
                        .entry(name.to_owned())
                        .or_default()
                        .push(table.address);
                }
            }
            by_definition
        });
        by_definition
            .get(definition)
            .into_iter()
            .flatten()
            .filter_map(|&address| self.method_table(address))
    }

    /// The value type that a signature in `owner` stands for, or one with the same layout.
    pub(super) fn value_type_of(
        &self,
        signature: &TypeSig,
        owner: &MethodTable,
    ) -> Option<&MethodTable> {
        let metadata = self.module(owner.module)?.metadata(self)?;
        let owner_arguments = owner.generic_arguments(self)?;
        let (definition, arguments) = match signature {
            TypeSig::TypeParam(index) => {
                return self
                    .method_table(*owner_arguments.get(*index as usize)?)
                    .filter(|table| table.is_value_type());
            }
            TypeSig::Generic {
                definition,
                arguments,
            } => (&**definition, arguments.as_slice()),
            other => (other, [].as_slice()),
        };
        let exact = self.signature_name(signature, metadata, &owner_arguments);
        let shares_layout = |table: &MethodTable| {
            let loaded = table.generic_arguments(self).unwrap_or_default();
            loaded.len() == arguments.len()
                && loaded.iter().zip(arguments).all(|(&loaded, wanted)| {
                    let name = self.handle_name(loaded);
                    name == self.signature_name(wanted, metadata, &owner_arguments)
                        || name == SHARED_ARGUMENT && self.is_reference(wanted, &owner_arguments)
                })
        };
        // Assemblies may each have a type of one name, and the owner's is then the likeliest.
        self.types_defined_as(&definition_name(definition, metadata)?)
            .filter(|table| {
                table.is_value_type() && (table.name(self) == exact || shares_layout(table))
            })
            .min_by_key(|table| (table.name(self) != exact, table.module != owner.module))
    }

    fn is_reference(&self, signature: &TypeSig, owner_arguments: &[u64]) -> bool {
        use crate::metadata::Primitive::{Object, String};
        match signature {
            TypeSig::Primitive(primitive) => matches!(primitive, Object | String),
            TypeSig::Named { is_value_type, .. } => !is_value_type,
            TypeSig::Generic { definition, .. } => self.is_reference(definition, owner_arguments),
            TypeSig::TypeParam(index) => {
                owner_arguments.get(*index as usize).is_some_and(|&handle| {
                    self.method_table(handle)
                        .is_none_or(|table| !table.is_value_type())
                })
            }
            TypeSig::Vector(_) | TypeSig::Array { .. } => true,
            _ => false,
        }
    }

    fn loaded(&self) -> &LoadedTypes {
        self.cache.loaded_types.get_or_init(|| {
            let mut seen = FxHashSet::default();
            let candidates = self.module_layout().into_iter().flat_map(|layout| {
                self.modules()
                    .iter()
                    .flat_map(|module| layout.loaded_types(self, module.address))
            });
            LoadedTypes {
                addresses: candidates
                    .filter(|&address| seen.insert(address) && self.method_table(address).is_some())
                    .collect(),
                by_definition: OnceLock::new(),
            }
        })
    }
}

fn definition_name(definition: &TypeSig, metadata: &Metadata) -> Option<String> {
    match definition {
        TypeSig::Named { token, .. } => metadata.full_name(*token),
        TypeSig::Primitive(primitive) => Some(primitive.full_name().to_owned()),
        _ => None,
    }
}
