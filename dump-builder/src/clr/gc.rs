//! The collector's bookkeeping: segment headers, generation tables and finalizer queues.

use super::Clr;
use super::heap::{Heap, SEGMENT_HEADER, Segment};
use crate::memory::{Access, PAGE};
use crate::record::Record;

const LARGE_OBJECT_SEGMENT: u64 = 8;
const SERVER_HEAP_SIZE: u64 = 0x3800;

impl Clr<'_> {
    pub(super) fn write_heaps(&mut self) {
        self.close_heaps();
        let heaps = std::mem::take(&mut self.heaps.all);
        let addresses: Vec<_> = heaps.iter().map(|heap| self.write_heap(heap)).collect();
        if self.heaps.is_server {
            let array = self.process.store_pointers(&addresses);
            self.global(&[array]);
            self.global(&[addresses.len() as u64]);
        }
        let segments = || {
            heaps
                .iter()
                .flat_map(|heap| heap.small.iter().chain(&heap.large))
        };
        self.truth.segments = segments()
            .map(|segment| (segment.base + SEGMENT_HEADER, segment.allocated))
            .collect();
        self.truth.segments.sort();
        let lowest = segments().map(|segment| segment.base).min();
        let highest = segments().map(|segment| segment.reserved).max();
        lowest
            .into_iter()
            .chain(highest)
            .for_each(|bound| self.global(&[bound]));
        self.write_standby_segment(addresses[0]);
        self.heaps.all = heaps;
    }

    /// Returns the address of a server heap; a workstation heap is a set of globals.
    fn write_heap(&mut self, heap: &Heap) -> u64 {
        let address = if self.heaps.is_server {
            self.process.malloc(SERVER_HEAP_SIZE)
        } else {
            0
        };
        let ephemeral = heap.small.last().expect("every heap has a segment");
        for (segments, flags) in [(&heap.small, 0), (&heap.large, LARGE_OBJECT_SEGMENT)] {
            for (index, segment) in segments.iter().enumerate() {
                let next = segments.get(index + 1).map_or(0, |next| next.base);
                self.write_segment(segment, flags, next, address);
            }
        }
        // The ephemeral segment's header is as the last collection left it: `allocated` is stale,
        // and objects that have since moved still lie between the true end and `used`.
        let collected_end = match self.collecting_thread {
            Some(_) => ephemeral.allocated,
            None => heap.young_starts[0] + 3 * self.width,
        };
        self.put_pointers(ephemeral.base, &[collected_end]);
        let used = self.write_stale_objects(ephemeral.allocated);
        self.put_pointers(ephemeral.base + 3 * self.width, &[used]);

        let table = self.generation_table(heap);
        let allocation = [
            ephemeral.allocated,
            ephemeral.base,
            self.write_finalizer_queue(heap),
        ];
        // Other variables still hold the ends from after and before the last collection.
        let leftovers = [collected_end, ephemeral.allocated + 9 * self.width];
        let ephemeral_range = [heap.young_starts[1], ephemeral.reserved];
        if !self.heaps.is_server {
            self.globals.push(table);
            allocation
                .into_iter()
                .chain(ephemeral_range)
                .chain(leftovers)
                .for_each(|value| self.global(&[value]));
            return 0;
        }
        let mut record = self.record();
        let table_offset = self.layout.gc.heap_generation_table;
        if self.layout.gc.heap_starts_with_allocated {
            record
                .pointers(&allocation)
                .skip_to(table_offset)
                .raw(&table.bytes)
                .pointers(&ephemeral_range);
        } else {
            record
                .pointers(&[0; 2])
                .pointers(&ephemeral_range)
                .pointers(&leftovers)
                .pointers(&[0; 26])
                .pointers(&allocation[1..2]);
            record
                .skip_to(table_offset)
                .raw(&table.bytes)
                .pointers(&[0; 9])
                .pointers(&allocation[..1]);
            record.pointers(&[0; 150]).pointers(&allocation[2..]);
        }
        self.write(address, &record);
        address
    }

    fn write_segment(&mut self, segment: &Segment, flags: u64, next: u64, heap: u64) {
        let Segment {
            base,
            allocated,
            reserved,
        } = *segment;
        let committed = (allocated + PAGE).next_multiple_of(PAGE);
        self.process
            .memory
            .map_private(base, committed - base, reserved - base, Access::Write);
        let first = base + SEGMENT_HEADER;
        self.put_pointers(
            base,
            &[
                allocated,
                committed,
                reserved,
                allocated - self.width,
                first,
                flags,
                next,
            ],
        );
        self.put_pointers(
            base + self.layout.gc.segment_heap_slot * self.width,
            &[heap],
        );
    }

    /// Well-formed objects that are not part of the heap. Returns their end.
    fn write_stale_objects(&mut self, start: u64) -> u64 {
        let object = self.load_named("Object");
        let stale = [self.types[object].method_table, 0, 0].repeat(8);
        self.put_pointers(start, &stale);
        start + (stale.len() as u64 - 1) * self.width
    }

    /// A segment that was freed and is kept for reuse, with its header intact.
    fn write_standby_segment(&mut self, heap: u64) {
        let size = self.segment_size(false);
        let base = self.process.reserve(size);
        let allocated = self.write_stale_objects(base + SEGMENT_HEADER) + self.width;
        self.write_segment(
            &Segment {
                base,
                allocated,
                reserved: base + size,
            },
            0,
            0,
            heap,
        );
        self.global(&[base]);
    }

    fn generation_table(&mut self, heap: &Heap) -> Record {
        let (oldest, large) = (heap.small[0].base, heap.large[0].base);
        let ephemeral = heap.small[heap.small.len() - 1].base;
        let generations = [
            (ephemeral, heap.young_starts[0]),
            (ephemeral, heap.young_starts[1]),
            (oldest, oldest + SEGMENT_HEADER),
            (large, large + SEGMENT_HEADER),
        ];
        let mut table = self.record();
        for (number, (segment, start)) in (0..).zip(generations) {
            // The allocation context: pointer, limit, two byte counts, two heaps and a counter.
            table
                .pointers(&[0, 0])
                .u64s(&[0, 0])
                .pointers(&[0, 0])
                .u32s(&[0])
                .align(8);
            table.pointers(&if self.layout.gc.start_segment_first {
                [segment, start, segment, 0]
            } else {
                [segment, segment, 0, start]
            });
            // The free list's bucket count and first bucket size.
            table.pointers(&[1, u64::MAX]);
            table
                .skip_to((number + 1) * self.layout.gc.generation_size - self.width)
                .pointers(&[number]);
        }
        table
    }

    fn write_finalizer_queue(&mut self, heap: &Heap) -> u64 {
        let objects = heap.finalizable.concat();
        let array = self
            .process
            .arena((objects.len() as u64 + 100) * self.width, Access::Write);
        self.put_pointers(array.next, &objects);
        let mut end = array.next;
        let fills = heap.finalizable.each_ref().map(|part| {
            end += part.len() as u64 * self.width;
            end
        });
        let ready = heap.finalizable[5].len() as u64;
        self.truth.ready_to_finalize += ready;
        self.truth.finalizable += objects.len() as u64;
        let parts: [&[u64]; 2] = if self.layout.gc.fill_pointers_first {
            [&fills, &[array.next]]
        } else {
            [&[array.next], &fills]
        };
        self.process.store(
            self.record()
                .pointers(&parts.concat())
                .pointers(&[array.end, 0])
                .u32s(&[0xffff_ffff]),
        )
    }
}
