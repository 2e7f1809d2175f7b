//! Offsets and orders that differ between runtimes.
//!
//! Those of Framework 4.0 x64, 4.5 and Core 3.1 x64 are as seen in real dumps. The others start
//! from the nearest known ones and move with the seed.

use fastrand::Rng;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Version {
    Framework40,
    Framework45,
    /// As the first public CoreCLR source has it.
    Framework46,
    /// Each structure is, by the seed, either as in 4.6 or as in CoreCLR 2.1.
    Framework48,
    Core31,
}

impl Version {
    pub(super) fn is_framework(self) -> bool {
        self != Version::Core31
    }

    /// Whether all arrays of references share a MethodTable and name their element type themselves.
    pub(super) fn shares_reference_arrays(self) -> bool {
        self < Version::Framework46
    }

    /// Whether EEClasses, FieldDescs and MethodDescChunks use self-relative pointers.
    pub(super) fn has_relative_pointers(self) -> bool {
        self.is_framework() && self != Version::Framework40
    }

    pub(super) fn file_version(self) -> [u16; 4] {
        match self {
            Version::Framework40 => [4, 0, 30319, 296],
            Version::Framework45 => [4, 0, 30319, 18444],
            Version::Framework46 => [4, 6, 1055, 0],
            Version::Framework48 => [4, 8, 4645, 0],
            Version::Core31 => [4, 700, 22, 55902],
        }
    }
}

pub(super) struct Layout {
    pub module: ModuleLayout,
    pub thread: ThreadLayout,
    pub domain: DomainLayout,
    pub gc: GcLayout,
    /// An EEClass has 16 more flag bits before its element type.
    pub class_has_auxiliary_flags: bool,
    /// The lowest bit of a monitor's waiter count.
    pub waiter_shift: u64,
    /// The size of the runtime's lock, which many structures embed.
    pub lock_size: u64,
}

pub(super) struct ModuleLayout {
    /// The pointer to the simple name comes before the PEFile.
    pub has_simple_name: bool,
    /// The TypeDef map; those for TypeRefs, MethodDefs and FieldDefs follow it.
    pub maps: u64,
    pub map_size: u64,
    pub id: u64,
    pub size: u64,
    /// In a PEImage.
    pub image_layouts: u64,
}

pub(super) struct ThreadLayout {
    pub domain: u64,
    pub managed_id: u64,
    /// A pointer to the list entry that follows it.
    pub lock_list: u64,
    pub allocation_context: u64,
    pub teb: u64,
    pub link: u64,
    pub os_id: u64,
    /// The weak handle to the managed Thread; the strong one follows it.
    pub exposed_object: u64,
    pub last_thrown: u64,
    pub exception_state: u64,
    /// The table of per-module blocks for thread statics; on Framework, a pointer to it.
    pub thread_statics: u64,
    pub size: u64,
}

pub(super) struct DomainLayout {
    pub assemblies: u64,
    pub name: u64,
    pub size: u64,
}

pub(super) struct GcLayout {
    /// A generation has its start segment and allocation start straight after its context.
    pub start_segment_first: bool,
    pub generation_size: u64,
    pub fill_pointers_first: bool,
    /// The index of the pointer to the owning heap in a server segment.
    pub segment_heap_slot: u64,
    /// A server heap starts with `alloc_allocated`, the ephemeral segment and the finalizer queue.
    pub heap_starts_with_allocated: bool,
    pub heap_generation_table: u64,
}

impl Layout {
    pub fn new(version: Version, width: u64, on_windows: bool, random: &mut Rng) -> Self {
        use Version::*;
        let by_width = |x64: u64, x86: u64| if width == 8 { x64 } else { x86 };
        let seen = match version {
            Framework40 => width == 8,
            Framework45 => true,
            Framework46 | Framework48 => false,
            Core31 => width == 8 && on_windows,
        };
        let mut later = || version == Core31 || version == Framework48 && random.bool();
        let [
            has_simple_name,
            start_segment_first,
            fill_pointers_first,
            later_segment,
            later_heap,
            later_lock,
        ] = [(); 6].map(|()| later());
        let class_has_auxiliary_flags = version == Framework48 && random.bool();
        let mut shift = |most: u64| if seen { 0 } else { random.u64(..=most) * width };

        let (maps, map_size, id, image_layouts) = match version {
            Framework40 => (
                by_width(0x1b0, 0xf4),
                by_width(0x38, 0x24),
                by_width(0x5c8, 0x380),
                by_width(0x50, 0x38),
            ),
            Core31 => (
                by_width(0x118, 0xa0),
                4 * width,
                by_width(0x310, 0x1a8),
                by_width(0x48, 0x34),
            ),
            _ => (
                by_width(0x170, 0xd4),
                by_width(0x48, 0x2c),
                by_width(0x5a0, 0x350),
                by_width(0x58, 0x3c),
            ),
        };
        let maps_shift = shift(4);
        let id = id + maps_shift + shift(8);
        let module = ModuleLayout {
            has_simple_name,
            maps: maps + maps_shift,
            map_size,
            id,
            size: id + 22 * width,
            image_layouts: image_layouts + shift(1),
        };

        let (domain, managed_id, lock_list) = match version {
            Framework40 => (
                by_width(0x3b8, 0x2b0),
                by_width(0x2c, 0x1c),
                by_width(0x38, 0x24),
            ),
            Core31 => (
                by_width(0x18, 0x10),
                by_width(0x24, 0x18),
                by_width(0x28, 0x1c),
            ),
            _ => (
                by_width(0x20, 0x14),
                by_width(0x2c, 0x1c),
                by_width(0x30, 0x20),
            ),
        };
        let (allocation_context, teb) = match version {
            Framework40 => (by_width(0x70, 0x48), by_width(0x68, 0x44)),
            Framework45 => (by_width(0x68, 0x40), by_width(0x60, 0x3c)),
            Framework46 | Framework48 => (by_width(0x60, 0x40), by_width(0xa0, 0x6c)),
            Core31 => (by_width(0x58, 0x38), by_width(0x98, 0x64)),
        };
        let link = if version == Core31 {
            by_width(0x110, 0xb0)
        } else {
            by_width(0x148, 0xe0)
        } + shift(4);
        let os_id =
            link + if version == Core31 {
                by_width(0xc8, 0x6c)
            } else {
                by_width(0xdc, 0x7c)
            } + shift(4);
        let exposed_object = (os_id + 4).next_multiple_of(width);
        let last_thrown = exposed_object + by_width(0x28, 0x1c);
        let thread = ThreadLayout {
            domain,
            managed_id,
            lock_list,
            allocation_context,
            teb,
            link,
            os_id,
            exposed_object,
            last_thrown,
            exception_state: last_thrown + by_width(0x10, 0xc),
            thread_statics: shift(8)
                + if version == Core31 {
                    by_width(0x460, 0x2c0)
                } else {
                    by_width(0x5c0, 0x3c8)
                },
            size: by_width(0x790, 0x530),
        };

        let assemblies = by_width(0x558, 0x30c) + shift(16);
        let name = if version == Core31 {
            by_width(0x7b8, 0x4c0)
        } else {
            by_width(0xaf8, 0x618)
        } + shift(16);
        let mut unseen = |most: u64| random.u64(..=most) * width;
        let gc = GcLayout {
            start_segment_first,
            generation_size: by_width(0xe8, 0x80) + unseen(3).next_multiple_of(8),
            fill_pointers_first,
            segment_heap_slot: if later_segment { 8 } else { 10 },
            heap_starts_with_allocated: later_heap,
            heap_generation_table: if later_heap {
                0x1b0
            } else {
                by_width(0x2a40, 0x1680)
            } + 2 * unseen(16),
        };
        Self {
            module,
            thread,
            domain: DomainLayout {
                assemblies,
                name,
                size: by_width(0x1140, 0xb14),
            },
            gc,
            class_has_auxiliary_flags,
            waiter_shift: if later_lock { 6 } else { 1 },
            lock_size: if on_windows {
                by_width(0x30, 0x1c)
            } else {
                0xc0
            },
        }
    }
}
