//! EEClasses, with their FieldDescs and MethodDescs.

use super::modules::Map;
use super::types::Loaded;
use super::{Clr, Version};
use crate::declarations::{CLASS, Definition, Scope};
use crate::record::Record;

/// The counts after an EEClass: instance fields, methods, statics, reference statics, and seven more.
type Counts = [u64; 11];

/// What differs between one EEClass and another.
struct Class {
    /// The module that defines it.
    module: usize,
    row: u64,
    element_type: u8,
    fields: u64,
    methods: u64,
    /// The members of a subclass such as ArrayClass.
    extra: Record,
    counts: Counts,
}

impl Clr<'_> {
    pub(super) fn write_class(
        &mut self,
        definition: &Definition,
        loaded: &Loaded,
        element_type: u8,
    ) {
        let statics = || definition.fields.iter().filter(|field| field.is_static());
        let mut counts = Counts::default();
        counts[..4].copy_from_slice(&[
            loaded.shape.slots.len() as u64,
            4 + definition.methods.len() as u64,
            statics().count() as u64,
            statics()
                .filter(|field| self.catalogue.storage(&field.of) == CLASS)
                .count() as u64,
        ]);
        let fields = self.write_fields(definition, loaded);
        let methods = self.write_methods(definition, loaded);
        self.write_ee_class(
            loaded,
            Class {
                module: definition.module,
                row: definition.row,
                element_type,
                fields,
                methods,
                extra: self.record(),
                counts,
            },
        );
    }

    pub(super) fn write_array_class(
        &mut self,
        loaded: &Loaded,
        rank: u64,
        storage: u8,
        element: u64,
    ) {
        let mut extra = self.record();
        extra.u32s(&[rank.max(1), storage.into()]);
        if self.version.shares_reference_arrays() {
            extra.pointers(&[element, 0]);
        }
        let element_type = if rank == 0 { 0x1d } else { 0x14 };
        self.write_ee_class(
            loaded,
            Class {
                module: loaded.module,
                row: 0,
                element_type,
                fields: 0,
                methods: 0,
                extra,
                counts: Counts::default(),
            },
        );
    }

    fn write_ee_class(&mut self, loaded: &Loaded, class: Class) {
        let address = self.allocate_in(loaded.module, 0xa0);
        let is_40 = self.version == Version::Framework40;
        let mut record = self.record();
        record.pointers(&[0]);
        if is_40 {
            record.pointers(&[self.modules[class.module].address]);
        }
        record.pointers(&[0, loaded.method_table]);
        for list in [class.fields, class.methods] {
            record.pointers(&[self.pointer_from(address + record.len(), list)]);
        }
        // Native size and COM data; Core has the latter only on Windows.
        let has_com = self.process.os == crate::Os::Windows;
        record
            .pointers(&[0; 3][..1 + usize::from(has_com) + usize::from(is_40)])
            .u32s(&[0x10_0001, 0x4_0000]);
        if is_40 {
            record.u16s(&[class.row, 0]);
        } else if self.layout.class_has_auxiliary_flags {
            record.u16s(&[0]);
        }
        let is_packed = self.modules[loaded.module].preloaded.is_some();
        let fixed_size = (record.len() + 4).next_multiple_of(self.width) + class.extra.len();
        record.raw(&[
            class.element_type,
            is_packed.into(),
            fixed_size as u8,
            2 * self.width as u8,
        ]);
        record.align(self.width).raw(&class.extra.bytes);
        if is_packed {
            record.raw(&pack(class.counts));
        } else {
            record.u32s(&class.counts);
        }
        self.write(address, &record);
        self.put_pointers(loaded.method_table + 0x10 + 3 * self.width, &[address]);
    }

    /// Writes the FieldDescs, instance fields first, and returns the address of the first.
    fn write_fields(&mut self, definition: &Definition, loaded: &Loaded) -> u64 {
        if definition.fields.is_empty() {
            return 0;
        }
        let (statics, instance): (Vec<_>, Vec<_>) = definition
            .fields
            .iter()
            .partition(|field| field.is_static());
        let slots = &loaded.shape.slots[loaded.shape.slots.len() - instance.len()..];
        let first = self.allocate_in(
            loaded.module,
            definition.fields.len() as u64 * (self.width + 8),
        );
        let mut list = self.record();
        for (index, field) in instance.into_iter().chain(statics).enumerate() {
            let (offset, storage) = slots
                .get(index)
                .map(|slot| (slot.offset, slot.storage))
                .unwrap_or_else(|| {
                    (
                        self.static_offset(definition, field),
                        self.catalogue.storage(&field.of),
                    )
                });
            let name_hash = self.process.random.u64(..0x80) << 17;
            // Framework has one more flag, for context statics, below the access bits.
            let private = if self.version.is_framework() {
                1 << 28
            } else {
                1 << 27
            };
            let scope = match field.scope {
                Scope::Instance => 0,
                Scope::Domain => 1,
                Scope::Thread => 3,
            };
            let address = first + list.len();
            list.pointers(&[self.pointer_from(address, loaded.method_table)]);
            list.u32s(&[
                field.row | name_hash | scope << 24 | private,
                offset | u64::from(storage) << 27,
            ]);
            if definition.parameters.is_empty() {
                self.register(definition.module, Map::Fields, field.row, address);
            }
        }
        self.write(first, &list);
        first
    }

    /// Writes one MethodDescChunk and returns its address.
    fn write_methods(&mut self, definition: &Definition, loaded: &Loaded) -> u64 {
        // A MethodDesc here is its 8 bytes, its entry point and its code pointer.
        let units = 8 / self.width + 2;
        let count = definition.methods.len() as u64;
        if count == 0 {
            return 0;
        }
        let address = self.allocate_in(loaded.module, (4 + count * units) * self.width);
        let mut chunk = self.record();
        chunk.pointers(&[self.pointer_from(address, loaded.method_table), 0]);
        chunk
            .raw(&[(count * units - 1) as u8, count as u8 - 1])
            .u16s(&[0])
            .align(self.width);
        for (index, (name, row)) in (0..).zip(&definition.methods) {
            let method = address + chunk.len();
            let code = self.compile(&format!("{}.{name}", definition.simple_name()), method);
            chunk
                .u16s(&[*row])
                .raw(&[(index * units) as u8, 0x09])
                .u16s(&[4 + index, 0x08])
                .pointers(&[code, code]);
            self.register(definition.module, Map::Methods, *row, method);
        }
        self.write(address, &chunk);
        address
    }
}

/// NGEN's form of the counts: each is five bits of length less one, then the value.
fn pack(counts: Counts) -> [u8; 16] {
    let (mut packed, mut position) = (0u128, 0);
    for count in counts {
        let length = count.max(1).ilog2() + 1;
        packed |= u128::from(u64::from(length - 1) | count << 5) << position;
        position += 5 + length;
    }
    packed.to_le_bytes()
}
