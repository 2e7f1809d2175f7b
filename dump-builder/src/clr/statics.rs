//! Static fields: in each domain's block for a module, in that block's side table, or per thread.

use super::{Clr, HandleKind, Object};
use crate::declarations::{CLASS, Definition, Field, Scope};

/// The length of every table of blocks, and of every side table.
pub(super) const TABLE_LENGTH: u64 = 16;

impl Clr<'_> {
    fn defined_in(&self, module: usize) -> impl Iterator<Item = &Definition> {
        self.catalogue
            .definitions
            .iter()
            .filter(move |definition| definition.module == module)
    }

    /// The bytes of references and of primitives that `fields` take. A primitive gets 8 here.
    fn sizes<'f>(&self, fields: impl Iterator<Item = &'f Field>) -> (u64, u64) {
        fields.fold((0, 0), |(references, primitives), field| {
            match self.catalogue.storage(&field.of) {
                CLASS => (references + self.width, primitives),
                _ => (references, primitives + 8),
            }
        })
    }

    /// Where the statics of `scope` from field `row` on start: references, and primitives.
    pub(super) fn statics_before(&self, module: usize, scope: Scope, row: u64) -> (u64, u64) {
        let plain = self
            .defined_in(module)
            .filter(|definition| definition.parameters.is_empty());
        let fields = plain.flat_map(|definition| &definition.fields);
        let (references, primitives) =
            self.sizes(fields.filter(|field| field.scope == scope && field.row < row));
        // The block's own members and a state byte for each class come first.
        let header = 6 * self.width + self.defined_in(module).count() as u64 + 1;
        (references, header.next_multiple_of(8) + primitives)
    }

    /// The offset that a static's FieldDesc records. Each instantiation has storage of its own.
    pub(super) fn static_offset(&self, owner: &Definition, field: &Field) -> u64 {
        let (references, primitives) = if owner.parameters.is_empty() {
            self.statics_before(owner.module, field.scope, field.row)
        } else {
            self.sizes(
                owner
                    .fields
                    .iter()
                    .filter(|other| other.scope == field.scope && other.row < field.row),
            )
        };
        if self.catalogue.storage(&field.of) == CLASS {
            references
        } else {
            primitives
        }
    }

    /// The module and offset of `Type.field`, and its type's id in the side table, if it has one.
    fn find_static(&mut self, path: &str) -> (usize, u64, Option<u64>) {
        let (owner, name) = path.split_once('.').expect("a static is named Type.field");
        let loaded = self.load_named(owner);
        let definition = &self.catalogue.definitions[self
            .catalogue
            .find(owner.split('<').next().unwrap_or(owner))];
        let field = definition
            .fields
            .iter()
            .find(|field| field.name == name)
            .expect("the static is declared");
        (
            self.types[loaded].module,
            self.static_offset(definition, field),
            self.types[loaded].statics_id,
        )
    }

    /// Sets `Type.field` in the newest domain.
    pub(crate) fn set_static(&mut self, path: &str, value: Object) {
        let (module, offset, id) = self.find_static(path);
        let domain = self.domains.last_mut().expect("there is a default domain");
        let local = &domain.modules[&module];
        let mut slots = local.reference_statics;
        if let Some(id) = id {
            const ALLOCATED_AND_INITIALISED: u64 = 5;
            let place = local.side_table + 2 * id * self.width;
            slots = domain.slots.take(offset + self.width, self.width);
            let entry = self.process.store_pointers(&[slots]);
            self.put_pointers(place, &[entry, ALLOCATED_AND_INITIALISED]);
        }
        self.put_pointers(slots + offset, &[value.address]);
        self.truth.references += 1;
    }

    /// Sets `Type.field` for one thread. Each call gives the thread a new block for that module.
    pub(crate) fn set_thread_static(&mut self, thread: usize, path: &str, value: Object) {
        let (module, offset, _) = self.find_static(path);
        let (size, _) = self.statics_before(module, Scope::Thread, u64::MAX);
        let slots = self.new_array("Object[]", size / self.width);
        self.set_element(slots, offset / self.width, value);
        let handle = self.handle(HandleKind::Strong, slots);
        let block = self.process.store_pointers(&[0, 0, handle, 0]);
        self.put_pointers(
            self.threads[thread].module_blocks + module as u64 * self.width,
            &[block],
        );
    }
}
