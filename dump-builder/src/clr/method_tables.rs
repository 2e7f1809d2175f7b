//! The bytes of a MethodTable.

use super::types::{Loaded, TypeId};
use super::{Clr, Version};
use crate::record::Record;

const GENERIC_STATICS: u64 = 4;
const CROSS_MODULE_STATICS: u64 = 6;
const INDIRECT_PARENT: u64 = 0x0080_0000;

/// What goes into a MethodTable besides the facts of [`Loaded`].
pub(super) struct Header {
    pub flags: u64,
    pub row: u64,
    pub parent: Option<TypeId>,
    /// The type whose EEClass this one shares.
    pub canonical: Option<TypeId>,
    /// The defining module, when another one holds the MethodTable.
    pub defined_in: Option<usize>,
    /// The instantiation's dictionaries, or an array's element type.
    pub per_instance: u64,
    pub gc_descriptor: Record,
}

impl Clr<'_> {
    /// Writes all of a MethodTable but the pointer to an EEClass of its own.
    pub(super) fn write_method_table(&mut self, loaded: &mut Loaded, header: &Header) {
        const VIRTUALS: u64 = 4;
        let (width, module) = (self.width, loaded.module);
        let mut flags = header.flags;
        if header.gc_descriptor.len() > 0 {
            flags |= if self.version == Version::Framework40 {
                0x8_0000
            } else {
                0x100_0000
            };
        }
        let mut parent = 0;
        if let Some(id) = header.parent {
            parent = self.types[id].method_table;
            if let Some(cell) = self.import_cell(module, self.types[id].module, parent) {
                (flags, parent) = (flags | INDIRECT_PARENT, cell - 0x10);
            }
        }
        let canonical = header.canonical.map_or(0, |id| {
            let method_table = self.types[id].method_table;
            self.import_cell(module, self.types[id].module, method_table)
                .map_or(method_table | 2, |cell| cell | 3)
        });

        let start = self.allocate_in(
            module,
            header.gc_descriptor.len() + 0x10 + (14 + VIRTUALS) * width,
        );
        let address = start + header.gc_descriptor.len();
        let (vtable, writeable) = (
            address + 0x10 + 10 * width,
            address + 0x10 + (10 + VIRTUALS) * width,
        );
        // With both fixed slots taken, the defining module follows the pointer to the virtual methods.
        let module_slot = address + 0x10 + 7 * width;
        let defined_in = header.defined_in.map_or(0, |owner| {
            let target = self.modules[owner].address;
            let target = self
                .import_cell(module, owner, target)
                .map_or(target, |cell| cell | 1);
            self.pointer_from(module_slot, target)
        });
        let mut optional = Vec::from_iter((defined_in != 0).then_some(defined_in));
        let mut writeable_data = [0; 4];
        if let Some(id) = loaded
            .statics_id
            .filter(|_| self.version != Version::Framework40)
        {
            // An NGEN image is read-only here, so the id goes with the writeable data.
            let is_preloaded = self.modules[module].preloaded.is_some();
            flags |= if is_preloaded {
                CROSS_MODULE_STATICS
            } else {
                GENERIC_STATICS
            };
            optional.extend([0, if is_preloaded { u64::MAX } else { id }]);
            if is_preloaded {
                writeable_data = [0, 0, self.modules[module].address, id];
            }
        }
        optional.resize(3, 0);
        let (mut flags2, mut row) = (0x02, header.row);
        flags2 |= u64::from(header.per_instance != 0) | u64::from(defined_in != 0) << 4;
        flags2 |= if self.modules[module].preloaded.is_some() {
            0x60
        } else {
            0
        };
        if self.version == Version::Framework40 {
            (flags2, row) = (0x05, VIRTUALS + 1);
        }
        let mut table = header.gc_descriptor.clone();
        table
            .u32s(&[flags, loaded.base_size])
            .u16s(&[flags2, row, VIRTUALS, 0]);
        table.pointers(&[
            parent,
            self.modules[module].address,
            writeable,
            canonical,
            header.per_instance,
            vtable,
        ]);
        table
            .pointers(&[vtable])
            .pointers(&optional)
            .pointers(&[self.image.code; VIRTUALS as usize])
            .pointers(&writeable_data);
        self.write(start, &table);
        (loaded.method_table, loaded.handle) = (address, address);
    }
}
