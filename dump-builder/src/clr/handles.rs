//! Handle tables: one for each domain and heap, each a list of 64 KiB segments.

use super::{Clr, Object};
use crate::memory::Access;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum HandleKind {
    WeakShort = 0,
    WeakLong = 1,
    Strong = 2,
    Pinned = 3,
    Dependent = 6,
    AsyncPinned = 7,
    SizedRef = 8,
}

impl HandleKind {
    fn name(self) -> &'static str {
        match self {
            HandleKind::WeakShort => "WeakShort",
            HandleKind::WeakLong => "WeakLong",
            HandleKind::Strong => "Strong",
            HandleKind::Pinned => "Pinned",
            HandleKind::Dependent => "Dependent",
            HandleKind::AsyncPinned => "AsyncPinned",
            HandleKind::SizedRef => "SizedRef",
        }
    }
}

const SEGMENT_SIZE: u64 = 0x1_0000;
const HEADER_SIZE: u64 = 0x1000;
const PER_BLOCK: u64 = 64;
const TYPES: usize = 12;
const EXTRA_DATA: u8 = 11;
const NONE: u8 = 0xff;

#[derive(Default)]
pub(super) struct Table {
    segments: Vec<Segment>,
}

struct Segment {
    base: u64,
    /// The type of each block, and how many of its handles are taken.
    blocks: Vec<(u8, u64)>,
}

impl Clr<'_> {
    fn blocks_per_segment(&self) -> usize {
        ((SEGMENT_SIZE - HEADER_SIZE) / PER_BLOCK / self.width) as usize
    }

    /// Creates a handle in the newest domain and returns its address.
    pub(crate) fn handle(&mut self, kind: HandleKind, target: Object) -> u64 {
        let capacity = self.blocks_per_segment();
        let table = self
            .handle_tables
            .entry((self.domains.len() - 1, self.heaps.current))
            .or_default();
        let open = table
            .segments
            .iter()
            .enumerate()
            .rev()
            .find_map(|(index, segment)| {
                let block = segment
                    .blocks
                    .iter()
                    .rposition(|(of, _)| *of == kind as u8)?;
                Some((index, block))
            });
        let open =
            open.filter(|(segment, block)| table.segments[*segment].blocks[*block].1 < PER_BLOCK);
        let (segment, block) = open.unwrap_or_else(|| {
            if table
                .segments
                .last()
                .is_none_or(|last| last.blocks.len() + 2 > capacity)
            {
                table.segments.push(Segment {
                    base: self.process.reserve(SEGMENT_SIZE),
                    blocks: Vec::new(),
                });
            }
            let segment = table.segments.len() - 1;
            let blocks = &mut table.segments[segment].blocks;
            let block = blocks.len();
            blocks.push((kind as u8, 0));
            blocks.extend(
                matches!(kind, HandleKind::Dependent | HandleKind::SizedRef)
                    .then_some((EXTRA_DATA, 0)),
            );
            (segment, block)
        });
        let segment = &mut table.segments[segment];
        segment.blocks[block].1 += 1;
        // A block is handed out from its end.
        let address = segment.base
            + HEADER_SIZE
            + ((block as u64 + 1) * PER_BLOCK - segment.blocks[block].1) * self.width;
        self.process.memory.put_pointer(address, target.address);
        *self.truth.handles.entry(kind.name()).or_default() += 1;
        address
    }

    /// A handle with a second value: a dependent handle's other object, or a sized reference's size.
    pub(crate) fn handle_with(&mut self, kind: HandleKind, target: Object, extra: u64) {
        let address = self.handle(kind, target);
        self.put_pointers(address + PER_BLOCK * self.width, &[extra]);
    }

    pub(super) fn write_handle_tables(&mut self) {
        let mut buckets = [0; 10];
        for (domain, bucket) in buckets[..self.domains.len()].iter_mut().enumerate() {
            let tables: Vec<_> = (0..self.heaps.all.len())
                .map(|heap| self.write_table(domain, heap))
                .collect();
            let tables = self.process.store_pointers(&tables);
            *bucket = self.process.store_pointers(&[tables, domain as u64]);
        }
        let map = self.process.store_pointers(&buckets);
        self.global(&[map, 0, buckets.len() as u64]);
    }

    fn write_table(&mut self, domain: usize, heap: usize) -> u64 {
        let mut segments = self
            .handle_tables
            .remove(&(domain, heap))
            .unwrap_or_default()
            .segments;
        if segments.is_empty() {
            segments.push(Segment {
                base: self.process.reserve(SEGMENT_SIZE),
                blocks: Vec::new(),
            });
        }
        let mut table = self.record();
        // Which types have extra data, then a lock.
        table
            .u32s(&[0, 0, 0, 0, 1, 0, 1, 0, 1, 1, 0, 0])
            .skip_to(48 + self.layout.lock_size);
        table
            .u32s(&[10, 0])
            .pointers(&[segments[0].base, 0])
            .u32s(&[domain as u64]);
        if self.version.is_framework() {
            table.u32s(&[domain as u64 + 1]);
        }
        let table = self.process.store(table.pointers(&[0; TYPES]));
        for (index, segment) in segments.iter().enumerate() {
            self.write_handle_segment(
                segment,
                segments.get(index + 1).map_or(0, |next| next.base),
                table,
                index as u8,
            );
        }
        table
    }

    fn write_handle_segment(&mut self, segment: &Segment, next: u64, table: u64, sequence: u8) {
        let (capacity, used) = (self.blocks_per_segment(), segment.blocks.len());
        // Unused blocks are chained to each other, and those of each type in a ring.
        let mut chains: Vec<_> = (1..capacity).map(|next| next as u8).chain([NONE]).collect();
        let (mut tails, mut heads) = ([NONE; TYPES], [NONE; TYPES]);
        let (mut types, mut extra) = (vec![NONE; capacity], vec![NONE; capacity]);
        let mut free_masks = vec![u64::MAX; capacity];
        for (block, &(kind, _)) in segment.blocks.iter().enumerate() {
            let (tail, head) = (&mut tails[kind as usize], &mut heads[kind as usize]);
            match *tail {
                NONE => *head = block as u8,
                previous => chains[previous as usize] = block as u8,
            }
            (*tail, chains[block], types[block]) = (block as u8, *head, kind);
            if kind == EXTRA_DATA {
                extra[block - 1] = block as u8;
            } else {
                // Handles not yet handed out wait in the table's cache, marked as taken.
                free_masks[block] = 0;
            }
        }
        let committed =
            (HEADER_SIZE + used as u64 * PER_BLOCK * self.width).next_multiple_of(0x1000);
        let commit_line = (committed - HEADER_SIZE) / PER_BLOCK / self.width;
        let mut header = self.record();
        header
            .raw(&vec![0xff; 4 * capacity])
            .raw(&chains)
            .u64s(&free_masks)
            .raw(&types)
            .raw(&extra);
        header
            .raw(&vec![0; capacity])
            .raw(&tails)
            .raw(&heads)
            .u32s(&[0; TYPES])
            .pointers(&[next, table]);
        header.raw(&[
            0,
            if used < capacity { used as u8 } else { NONE },
            used as u8,
            commit_line as u8,
            0,
            sequence,
        ]);
        self.process
            .memory
            .map_private(segment.base, committed, SEGMENT_SIZE, Access::Write);
        self.write(segment.base, &header);
    }
}
