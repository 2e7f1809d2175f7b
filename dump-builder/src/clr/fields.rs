//! Where a type's fields lie, and the GC descriptor that follows from that.

use std::cmp::Reverse;

use super::Clr;
use super::types::TypeId;
use crate::declarations::{CLASS, Definition, Type, VALUE_TYPE};
use crate::record::Record;

#[derive(Clone)]
pub(super) struct Slot {
    pub name: String,
    /// From the first field, which in an object follows the MethodTable pointer.
    pub offset: u64,
    pub size: u64,
    pub storage: u8,
    /// The type of an embedded struct.
    pub embedded: Option<TypeId>,
}

/// The instance fields of a type, inherited ones first.
#[derive(Clone, Default)]
pub(super) struct Shape {
    pub slots: Vec<Slot>,
    pub size: u64,
    pub alignment: u64,
    /// The offset of each reference, those of embedded structs included, in order.
    pub references: Vec<u64>,
}

impl Clr<'_> {
    /// A field or array element of type `of`, and its alignment.
    pub(super) fn slot(&mut self, name: &str, of: &Type) -> (Slot, u64) {
        let storage = self.catalogue.storage(of);
        let embedded = (storage == VALUE_TYPE).then(|| self.load(of));
        let size = match (embedded, storage) {
            (Some(id), _) => self.types[id].shape.size,
            (_, 0x02 | 0x04 | 0x05) => 1,
            (_, 0x03 | 0x06 | 0x07) => 2,
            (_, 0x08 | 0x09 | 0x0c) => 4,
            (_, 0x0a | 0x0b | 0x0d) => 8,
            _ => self.width,
        };
        let alignment = embedded.map_or(size.min(self.width), |id| self.types[id].shape.alignment);
        (
            Slot {
                name: name.to_owned(),
                offset: 0,
                size,
                storage,
                embedded,
            },
            alignment,
        )
    }

    pub(super) fn references_in(&self, slot: &Slot) -> Vec<u64> {
        match slot.embedded {
            Some(id) => self.types[id]
                .shape
                .references
                .iter()
                .map(|inner| slot.offset + inner)
                .collect(),
            None => Vec::from_iter((slot.storage == CLASS).then_some(slot.offset)),
        }
    }

    /// Lays fields out as the runtime does: largest first, references first among equals, structs last.
    pub(super) fn lay_out(
        &mut self,
        definition: &Definition,
        arguments: &[Type],
        mut shape: Shape,
    ) -> Shape {
        let instance = definition.fields.iter().filter(|field| !field.is_static());
        let mut own: Vec<_> = instance
            .map(|field| self.slot(&field.name, &field.of.substitute(arguments)))
            .collect();
        let is_sequential = definition.is_value_type()
            && own
                .iter()
                .all(|(slot, _)| self.references_in(slot).is_empty());
        let mut order: Vec<_> = own.iter_mut().collect();
        if !is_sequential {
            order.sort_by_key(|(slot, _)| match slot.embedded {
                Some(_) => (Reverse(0), false),
                None => (Reverse(slot.size), slot.storage != CLASS),
            });
        }
        for (slot, alignment) in order {
            slot.offset =
                shape
                    .size
                    .next_multiple_of(if is_sequential || slot.embedded.is_none() {
                        *alignment
                    } else {
                        self.width
                    });
            shape.size = slot.offset + slot.size;
            shape.alignment = shape.alignment.max(*alignment);
            shape.references.extend(self.references_in(slot));
        }
        shape.size = shape.size.next_multiple_of(shape.alignment.max(1));
        shape.slots.extend(own.into_iter().map(|(slot, _)| slot));
        shape
    }

    /// The descriptor of an object: one series for each run of references. Empty without any.
    pub(super) fn describe_object(&self, references: &[u64], base_size: u64) -> Record {
        let mut descriptor = self.record();
        let runs = self.runs(references);
        for (start, count) in runs.iter().rev() {
            descriptor.pointers(&[
                (count * self.width).wrapping_sub(base_size),
                self.width + start,
            ]);
        }
        descriptor
            .pointers(Vec::from_iter((!runs.is_empty()).then_some(runs.len() as u64)).as_slice());
        descriptor
    }

    /// The descriptor of an array: one series over all references, or a pattern that repeats per struct.
    pub(super) fn describe_array(&self, element: &Slot, base_size: u64) -> Record {
        let mut descriptor = self.record();
        let data = base_size - self.width;
        let runs = self.runs(&self.references_in(element));
        let Some(&(first, first_count)) = runs.first() else {
            return descriptor;
        };
        if first_count * self.width == element.size {
            descriptor.pointers(&[base_size.wrapping_neg(), data, 1]);
            return descriptor;
        }
        for (index, (start, count)) in runs.iter().enumerate().rev() {
            let next = runs
                .get(index + 1)
                .map_or(element.size + first, |run| run.0);
            descriptor.pointers(&[count | (next - start - count * self.width) << (4 * self.width)]);
        }
        descriptor.pointers(&[data + first, (runs.len() as u64).wrapping_neg()]);
        descriptor
    }

    /// The start and length of each run of adjacent references.
    fn runs(&self, references: &[u64]) -> Vec<(u64, u64)> {
        references
            .chunk_by(|a, b| a + self.width == *b)
            .map(|run| (run[0], run.len() as u64))
            .collect()
    }
}
