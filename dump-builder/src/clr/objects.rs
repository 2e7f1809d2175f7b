//! Creating objects and setting their fields by name.

use super::Clr;
use super::fields::Slot;
use super::types::TypeId;
use crate::declarations::CLASS;
use crate::record::utf16;

/// An object, or a struct inside one. A struct's address is where its box would be.
#[derive(Clone, Copy)]
pub(crate) struct Object {
    pub address: u64,
    pub(super) of: TypeId,
}

impl From<Object> for u64 {
    fn from(object: Object) -> u64 {
        object.address
    }
}

impl Clr<'_> {
    pub(crate) fn new_object(&mut self, name: &str) -> Object {
        let of = self.load_named(name);
        self.allocate(of, 0, false)
    }

    /// An object whose type went away with its AppDomain.
    pub(crate) fn new_orphan(&mut self) -> Object {
        let of = self.create_stand_in_type(6 * self.width);
        self.allocate(of, 0, false)
    }

    /// An object whose reference fields are set as given.
    pub(crate) fn new_with(&mut self, name: &str, fields: &[(&str, Object)]) -> Object {
        let object = self.new_object(name);
        for (field, value) in fields {
            self.set(object, field, *value);
        }
        object
    }

    pub(crate) fn new_array(&mut self, name: &str, length: u64) -> Object {
        let of = self.load_named(name);
        self.allocate(of, length, false)
    }

    pub(crate) fn new_array_of(&mut self, name: &str, capacity: u64, items: &[Object]) -> Object {
        let array = self.new_array(name, capacity);
        for (index, item) in (0..).zip(items) {
            self.set_element(array, index, *item);
        }
        array
    }

    /// An array on the large object heap whatever its size, as the runtime makes for statics.
    pub(super) fn new_pinned_array(&mut self, name: &str, length: u64) -> Object {
        let of = self.load_named(name);
        self.allocate(of, length, true)
    }

    pub(crate) fn new_grid(&mut self, name: &str, lengths: &[u64]) -> Object {
        let grid = self.new_array(name, lengths.iter().product());
        let bounds = self.element_address(grid, 0) - 8 * lengths.len() as u64;
        self.write(bounds, self.record().u32s(lengths));
        grid
    }

    pub(crate) fn new_string(&mut self, text: &str) -> Object {
        let characters = utf16(text);
        let string = self.new_array("String", characters.len() as u64 / 2);
        self.process
            .memory
            .write(string.address + self.width + 4, &characters);
        string
    }

    pub(crate) fn new_delegate(&mut self, name: &str, target: Object, method: &str) -> Object {
        let delegate = self.new_with(name, &[("_target", target)]);
        let code = self.entry_point(method);
        self.set(delegate, "_methodPtr", code);
        delegate
    }

    /// The field with the first of the names in `a|b` that the type has.
    fn field(&self, object: Object, names: &str) -> &Slot {
        let loaded = &self.types[object.of];
        let found = names
            .split('|')
            .find_map(|name| loaded.shape.slots.iter().find(|slot| slot.name == name));
        found.unwrap_or_else(|| panic!("{} has no field {names}", loaded.name))
    }

    /// Sets a field, once.
    pub(crate) fn set(&mut self, object: Object, field: &str, value: impl Into<u64>) {
        let Slot {
            offset,
            size,
            storage,
            ..
        } = *self.field(object, field);
        self.store_value(
            object.address + self.width + offset,
            size,
            storage,
            value.into(),
        );
    }

    /// Sets an element, once.
    pub(crate) fn set_element(&mut self, array: Object, index: u64, value: impl Into<u64>) {
        let Slot { size, storage, .. } = *self.element_slot(array);
        self.store_value(
            self.element_address(array, index),
            size,
            storage,
            value.into(),
        );
    }

    fn store_value(&mut self, address: u64, size: u64, storage: u8, value: u64) {
        self.truth.references += u64::from(storage == CLASS && value != 0);
        self.process.memory.put(address, size, value);
    }

    pub(crate) fn struct_field(&self, object: Object, field: &str) -> Object {
        let slot = self.field(object, field);
        Object {
            address: object.address + slot.offset,
            of: slot.embedded.expect("the field is a struct"),
        }
    }

    pub(crate) fn struct_element(&self, array: Object, index: u64) -> Object {
        let of = self
            .element_slot(array)
            .embedded
            .expect("the elements are structs");
        Object {
            address: self.element_address(array, index) - self.width,
            of,
        }
    }

    fn element_slot(&self, array: Object) -> &Slot {
        self.types[array.of]
            .element
            .as_ref()
            .expect("the object is an array")
    }

    pub(crate) fn element_address(&self, array: Object, index: u64) -> u64 {
        let loaded = &self.types[array.of];
        array.address + loaded.base_size - self.width + index * loaded.component_size
    }
}
