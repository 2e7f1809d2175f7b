//! Types, loaded on first use.

use std::collections::{BTreeMap, HashMap};
use std::ops::{Index, IndexMut};

use super::fields::{Shape, Slot};
use super::method_tables::Header;
use super::modules::Map;
use super::{Clr, Tally, Version};
use crate::declarations::{CLASS, Kind, Type, VALUE_TYPE};

pub(super) type TypeId = usize;
/// The type of the gaps in the heap, which is created before any other.
pub(super) const FREE: TypeId = 0;

const HAS_COMPONENTS: u64 = 0x8000_0000;
const HAS_FINALIZER: u64 = 0x0010_0000;

#[derive(Clone, Default)]
pub(super) struct Loaded {
    /// The name that its MethodTable gives.
    pub name: String,
    pub method_table: u64,
    /// The MethodTable, or for an array its tagged TypeDesc.
    pub handle: u64,
    /// The module whose image or loader heap holds it.
    pub module: usize,
    pub base_size: u64,
    pub component_size: u64,
    pub has_finalizer: bool,
    pub shape: Shape,
    pub element: Option<Slot>,
    /// For an array that shares its MethodTable: the element type, which each instance records.
    pub element_handle: Option<u64>,
    /// For an instantiation with statics: its place in its module's side table.
    pub statics_id: Option<u64>,
    pub tally: Tally,
}

#[derive(Default)]
pub(super) struct Types {
    loaded: Vec<Loaded>,
    by_type: HashMap<Type, TypeId>,
    by_name: HashMap<String, TypeId>,
}

impl Types {
    /// After a new assembly, a name may mean another type.
    pub fn forget_names(&mut self) {
        self.by_name.clear();
    }
}

impl Index<TypeId> for Types {
    type Output = Loaded;

    fn index(&self, id: TypeId) -> &Loaded {
        &self.loaded[id]
    }
}

impl IndexMut<TypeId> for Types {
    fn index_mut(&mut self, id: TypeId) -> &mut Loaded {
        &mut self.loaded[id]
    }
}

impl Clr<'_> {
    pub(super) fn create_free_type(&mut self) {
        let flags = HAS_COMPONENTS
            | 1
            | if self.version == Version::Framework40 {
                0x1_0000
            } else {
                0
            };
        let base_size = 3 * self.width;
        // It follows an empty GC descriptor.
        let mut table = self.record();
        let method_table = self.process.store(
            table
                .pointers(&[0])
                .u32s(&[flags, base_size])
                .pointers(&[0; 8]),
        ) + self.width;
        let name = "Free".to_owned();
        self.types.loaded.push(Loaded {
            name,
            method_table,
            base_size,
            component_size: 1,
            ..Loaded::default()
        });
    }

    /// What Framework leaves of a type whose pinned instance outlives its AppDomain: only a size.
    pub(super) fn create_stand_in_type(&mut self, base_size: u64) -> TypeId {
        let method_table = self
            .process
            .store(self.record().u32s(&[0xf_0000, base_size]).pointers(&[0; 8]));
        let name = "(type of an unloaded AppDomain)".to_owned();
        self.types.loaded.push(Loaded {
            name,
            method_table,
            base_size,
            ..Loaded::default()
        });
        self.types.loaded.len() - 1
    }

    pub(super) fn load_named(&mut self, name: &str) -> TypeId {
        if let Some(id) = self.types.by_name.get(name) {
            return *id;
        }
        let id = self.load(&self.catalogue.parse(name));
        self.types.by_name.insert(name.to_owned(), id);
        id
    }

    pub(super) fn load(&mut self, of: &Type) -> TypeId {
        if let Some(id) = self.types.by_type.get(of) {
            return *id;
        }
        let mut loaded = match of {
            Type::Named(definition, arguments) => self.load_class(of, *definition, arguments),
            Type::Array(element, rank) => self.load_array(of, element, *rank),
            Type::Parameter(_) => unreachable!("only closed types are loaded"),
        };
        loaded.tally = Tally::default();
        self.types.loaded.push(loaded);
        self.types
            .by_type
            .insert(of.clone(), self.types.loaded.len() - 1);
        self.types.loaded.len() - 1
    }

    /// The instantiation whose code and EEClass serve `of`: every reference type becomes `__Canon`.
    fn canonical_form(&self, definition: usize, arguments: &[Type]) -> Type {
        let canonical = |argument: &Type| match argument {
            Type::Named(id, inner) if self.catalogue.is_value_type(argument) => {
                self.canonical_form(*id, inner)
            }
            _ => self.catalogue.parse("__Canon"),
        };
        Type::Named(definition, arguments.iter().map(canonical).collect())
    }

    fn load_class(&mut self, of: &Type, id: usize, arguments: &[Type]) -> Loaded {
        let definition = self.catalogue.definitions[id].clone();
        let parent = definition
            .parent
            .as_ref()
            .map(|parent| self.load(&parent.substitute(arguments)));
        let inherited = parent
            .map(|parent| self.types[parent].clone())
            .unwrap_or_default();
        let argument_ids: Vec<_> = arguments
            .iter()
            .map(|argument| self.load(argument))
            .collect();
        let canonical_form = self.canonical_form(id, arguments);
        let canonical = (canonical_form != *of).then(|| self.load(&canonical_form));
        let module = argument_ids
            .iter()
            .map(|id| self.types[*id].module)
            .fold(definition.module, usize::max);

        let shape = self.lay_out(&definition, arguments, inherited.shape);
        let mut loaded = Loaded {
            name: self.catalogue.display(of),
            module,
            base_size: (2 * self.width + shape.size)
                .next_multiple_of(self.width)
                .max(3 * self.width),
            has_finalizer: inherited.has_finalizer || definition.kind == Kind::Finalizable,
            shape,
            ..Loaded::default()
        };
        let storage = self.catalogue.storage(of);
        let mut flags = match (storage, definition.kind) {
            (CLASS, _) => 0,
            (VALUE_TYPE, _) => 0x4_0000,
            (_, Kind::Enum) => 0x6_0000,
            _ => 0x7_0000,
        };
        if self.version == Version::Framework40 {
            // No dump shows how 4.0 marks value types or instantiations.
            flags &= self.process.random.u64(..) & 0x6_0000;
        } else if !arguments.is_empty() {
            flags |= if canonical.is_none() && loaded.name.contains("__Canon") {
                0x20
            } else {
                0x10
            };
        }
        if definition.full_name == "System.String" {
            let has_remoting_info = if self.version.is_framework() {
                0x40_0000
            } else {
                0
            };
            flags = HAS_COMPONENTS | has_remoting_info | 2;
            loaded.component_size = 2;
            // Framework counts the padding after the first character as well.
            loaded.base_size = if self.version.is_framework() {
                3 * self.width + 2
            } else {
                2 * self.width + 6
            };
        }
        if !arguments.is_empty() {
            let has_statics = definition.fields.iter().any(|field| field.is_static());
            let earlier = self
                .types
                .loaded
                .iter()
                .filter(|other| other.module == module && other.statics_id.is_some());
            loaded.statics_id = has_statics.then(|| earlier.count() as u64);
        }
        let header = Header {
            flags: flags
                | if loaded.has_finalizer {
                    HAS_FINALIZER
                } else {
                    0
                },
            row: definition.row,
            parent,
            canonical,
            defined_in: (canonical.is_none() && module != definition.module)
                .then_some(definition.module),
            per_instance: self.write_dictionary(module, &argument_ids),
            gc_descriptor: self.describe_object(&loaded.shape.references, loaded.base_size),
        };
        self.write_method_table(&mut loaded, &header);
        if canonical.is_none() {
            self.write_class(&definition, &loaded, storage);
        }
        if arguments.is_empty() {
            self.register(module, Map::Types, definition.row, loaded.method_table);
        } else {
            self.modules[module]
                .instantiations
                .push(loaded.method_table);
        }
        loaded
    }

    /// Writes the type arguments and returns the address of the list of dictionaries.
    fn write_dictionary(&mut self, module: usize, arguments: &[TypeId]) -> u64 {
        if arguments.is_empty() {
            return 0;
        }
        let mut info = self.record();
        info.skip_to(self.width - 4)
            .u16s(&[1, arguments.len() as u64]);
        let address = self.allocate_in(module, (2 + arguments.len() as u64) * self.width);
        info.pointers(&[address + 2 * self.width]);
        for argument in arguments {
            let Loaded {
                handle,
                module: owner,
                ..
            } = self.types[*argument];
            info.pointers(&[self
                .import_cell(module, owner, handle)
                .map_or(handle, |cell| cell | 1)]);
        }
        self.write(address, &info);
        address + self.width
    }

    fn load_array(&mut self, of: &Type, element: &Type, rank: u64) -> Loaded {
        let element_id = self.load(element);
        let Loaded {
            handle: element_handle,
            module,
            ..
        } = self.types[element_id];
        let (slot, _) = self.slot("", element);
        let object = self.catalogue.parse("Object");
        let of_objects = Type::Array(Box::new(object.clone()), rank);
        let canonical =
            (slot.storage == CLASS && *element != object).then(|| self.load(&of_objects));
        let is_shared = slot.storage == CLASS && self.version.shares_reference_arrays();

        let mut loaded = if let (Some(canonical), true) = (canonical, is_shared) {
            Loaded {
                module,
                ..self.types[canonical].clone()
            }
        } else {
            let base_size = (3 + u64::from(is_shared)) * self.width + 8 * rank;
            let name = self.catalogue.display(of);
            let mut loaded = Loaded {
                name,
                module,
                base_size,
                component_size: slot.size,
                ..Loaded::default()
            };
            let category = match (self.version, rank) {
                (Version::Framework40, 0) => 0x7_0000,
                (Version::Framework40, _) => 0x5_0000,
                (_, 0) => 0xa_0000,
                _ => 0x8_0000,
            };
            let header = Header {
                flags: HAS_COMPONENTS | category | u64::from(is_shared) << 16 | slot.size,
                row: 0,
                parent: Some(self.load_named("Array")),
                canonical,
                defined_in: None,
                per_instance: if self.version.shares_reference_arrays() {
                    0
                } else {
                    element_handle
                },
                gc_descriptor: self.describe_array(&slot, base_size),
            };
            self.write_method_table(&mut loaded, &header);
            if canonical.is_none() {
                self.write_array_class(&loaded, rank, slot.storage, element_handle);
            }
            loaded
        };
        let descriptor = self.allocate_in(module, 4 * self.width);
        self.put_pointers(
            descriptor,
            &[
                if rank == 0 { 0x1d } else { 0x14 },
                loaded.method_table,
                element_handle,
            ],
        );
        loaded.handle = descriptor | 2;
        loaded.element = Some(slot);
        loaded.element_handle = is_shared.then_some(element_handle);
        loaded
    }

    pub(super) fn tally_types(&self) -> BTreeMap<String, Tally> {
        let mut by_name = BTreeMap::<String, Tally>::new();
        for loaded in self
            .types
            .loaded
            .iter()
            .filter(|loaded| loaded.tally.count > 0)
        {
            let total = by_name.entry(loaded.name.clone()).or_default();
            total.count += loaded.tally.count;
            total.bytes += loaded.tally.bytes;
        }
        by_name
    }
}
