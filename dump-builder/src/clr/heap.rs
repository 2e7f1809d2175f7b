//! Allocation: segments that fill up in order, oldest generation first.

use super::types::{FREE, TypeId};
use super::{Clr, Object, Version};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Gc {
    Workstation,
    Server { heaps: usize },
}

/// Objects start a page into their segment.
pub(super) const SEGMENT_HEADER: u64 = 0x1000;
/// The end of a segment is kept for what `finish` adds.
const SPARE: u64 = 0x1_0000;
const LARGE_OBJECT: u64 = 85_000;

pub(super) struct Segment {
    pub base: u64,
    /// The end of the last object.
    pub allocated: u64,
    pub reserved: u64,
}

#[derive(Default)]
pub(super) struct Heap {
    /// The last of these is the ephemeral segment.
    pub small: Vec<Segment>,
    pub large: Vec<Segment>,
    /// Where generations 0 and 1 start; 0 until they do.
    pub young_starts: [u64; 2],
    /// Finalizable objects in the queue's order: large, gen 2, 1 and 0, critical and ready, ready.
    pub finalizable: [Vec<u64>; 6],
    /// Whether the last small thing is an object, not a free block or an allocation context.
    ends_with_object: bool,
}

pub(super) struct Heaps {
    pub is_server: bool,
    pub all: Vec<Heap>,
    pub current: usize,
    /// The generation that new objects belong to.
    generation: usize,
}

impl Heaps {
    pub fn new(gc: Gc) -> Self {
        let count = if let Gc::Server { heaps } = gc {
            heaps
        } else {
            1
        };
        let all = (0..count).map(|_| Heap::default()).collect();
        Self {
            is_server: gc != Gc::Workstation,
            all,
            current: 0,
            generation: 2,
        }
    }
}

impl Clr<'_> {
    pub(super) fn create_heaps(&mut self) {
        self.create_free_type();
        self.on_each_heap(|clr| {
            // Every generation starts with a smallest free object.
            for is_large in [false, true] {
                clr.place(FREE, 0, is_large);
            }
        });
    }

    fn on_each_heap(&mut self, mut action: impl FnMut(&mut Self)) {
        for heap in (0..self.heaps.all.len()).rev() {
            self.heaps.current = heap;
            action(self);
        }
    }

    /// Moves allocation on to another heap, under server GC.
    pub(crate) fn use_heap(&mut self, number: u64) {
        self.heaps.current = number as usize % self.heaps.all.len();
    }

    /// Puts later objects in `generation`, which must not be older than the present one.
    pub(crate) fn start_generation(&mut self, generation: usize) {
        while self.heaps.generation > generation {
            self.on_each_heap(|clr| {
                let start = clr.place(FREE, 0, false).address;
                clr.heaps.all[clr.heaps.current].young_starts[clr.heaps.generation - 1] = start;
            });
            self.heaps.generation -= 1;
        }
    }

    /// A context that is given up leaves a free block, so generation 0 never ends with an object.
    pub(super) fn close_heaps(&mut self) {
        self.start_generation(0);
        self.on_each_heap(|clr| {
            if clr.heaps.all[clr.heaps.current].ends_with_object {
                clr.place(FREE, 0, false);
            }
        });
    }

    pub(super) fn segment_size(&self, is_large: bool) -> u64 {
        let megabytes = match (self.width, self.heaps.is_server, is_large) {
            (8, false, false) | (8, true, true) => 256,
            (8, false, true) => 128,
            (8, true, false) => 1024,
            (_, false, _) => 16,
            (_, true, false) => 64,
            (_, true, true) => 32,
        };
        megabytes << 20
    }

    /// Leaves the rest of the current segment unused.
    pub(crate) fn start_segment(&mut self) {
        self.add_segment(false, 0);
    }

    /// A segment of the usual size, or of a multiple of it if `needed` bytes would not fit.
    fn add_segment(&mut self, is_large: bool, needed: u64) {
        assert!(
            is_large || self.heaps.generation == 2,
            "young objects must fit the ephemeral segment"
        );
        let size = (SEGMENT_HEADER + needed + SPARE).next_multiple_of(self.segment_size(is_large));
        let base = self.process.reserve(size);
        self.segments(is_large).push(Segment {
            base,
            allocated: base + SEGMENT_HEADER,
            reserved: base + size,
        });
    }

    fn segments(&mut self, is_large: bool) -> &mut Vec<Segment> {
        let heap = &mut self.heaps.all[self.heaps.current];
        if is_large {
            &mut heap.large
        } else {
            &mut heap.small
        }
    }

    fn take(&mut self, size: u64, is_large: bool) -> u64 {
        let size = size.next_multiple_of(if is_large { 8 } else { self.width });
        if self
            .segments(is_large)
            .last()
            .is_none_or(|last| last.allocated + size + SPARE > last.reserved)
        {
            self.add_segment(is_large, size);
        }
        let segment = self
            .segments(is_large)
            .last_mut()
            .expect("a segment was just added");
        segment.allocated += size;
        segment.allocated - size
    }

    pub(super) fn allocate(&mut self, of: TypeId, components: u64, force_large: bool) -> Object {
        let is_large = force_large || self.size_of(of, components) >= LARGE_OBJECT;
        if is_large && self.version >= Version::Framework46 {
            // The padding that lets the large object heap be compacted.
            self.place(FREE, if self.width == 8 { 8 } else { 4 }, true);
        }
        let object = self.place(of, components, is_large);
        if self.types[of].has_finalizer {
            self.heaps.all[self.heaps.current].finalizable[3 - self.heaps.generation]
                .push(object.address);
        }
        object
    }

    fn size_of(&self, of: TypeId, components: u64) -> u64 {
        self.types[of].base_size + components * self.types[of].component_size
    }

    fn place(&mut self, of: TypeId, components: u64, is_large: bool) -> Object {
        let size = self.size_of(of, components);
        let address = self.take(size, is_large);
        if !is_large {
            self.heaps.all[self.heaps.current].ends_with_object = of != FREE;
        }
        let loaded = &mut self.types[of];
        loaded.tally.count += 1;
        loaded.tally.bytes += size;
        self.process
            .memory
            .put_pointer(address, loaded.method_table);
        if components > 0 {
            self.process
                .memory
                .put_pointer(address + self.width, components);
        }
        if let Some(element) = loaded.element_handle {
            self.process
                .memory
                .put_pointer(address + 2 * self.width, element);
        }
        Object { address, of }
    }

    /// A free block of about `size` bytes among the small objects.
    pub(crate) fn leave_hole(&mut self, size: u64) {
        self.place(
            FREE,
            size.next_multiple_of(self.width)
                .saturating_sub(3 * self.width),
            false,
        );
    }

    pub(crate) fn holes(&self) -> u64 {
        self.types[FREE].tally.count
    }

    /// Gives `thread` an allocation context with `unused` bytes left, after the latest object.
    pub(crate) fn leave_allocation_context(&mut self, thread: usize, unused: u64) {
        self.start_generation(0);
        let pointer = self.take(unused + 3 * self.width, false);
        self.heaps.all[self.heaps.current].ends_with_object = false;
        self.threads[thread].allocation_context = [pointer, pointer + unused];
    }

    /// Has `thread` stop the others and mark `marked`. Call it before leaving any allocation context.
    pub(crate) fn begin_collection(&mut self, thread: usize, marked: Object) {
        self.collecting_thread = Some(thread);
        self.put_pointers(marked.address, &[self.types[marked.of].method_table | 1]);
    }

    /// Moves the latest finalizable object to the queue of those whose finalizer is due.
    pub(crate) fn make_ready_to_finalize(&mut self) {
        let queue = &mut self.heaps.all[self.heaps.current].finalizable;
        let latest = queue[3 - self.heaps.generation].pop();
        queue[5].extend(latest);
    }
}
