//! Dense ids for the heap's objects, in address order. Free blocks have none.

use std::ops::Range;
use std::sync::Arc;

use heapwalk::heap::Segment;
use heapwalk::types::MethodTable;
use heapwalk::{Object, Runtime};
use rustc_hash::FxHashMap;

use super::HeapStats;
use crate::Session;
use crate::fact::{Fact, Unavailable};
use crate::graph::{MAX_LEN, Node, Sizes, TypeId};
use crate::units::count;

const BLOCK_WORDS: u64 = 32;
/// With fewer objects than one in this many blocks, a list of their addresses is smaller.
const SPARSE: u64 = 4;
/// In an object's header: the bits of a thin lock's owner, and the flag that gives them another meaning.
const THIN_LOCK_OWNER: u32 = 0xffff;
const HASH_OR_SYNC_BLOCK: u32 = 0x0800_0000;

/// Which of 32 words start an object, and how many objects of the segment come before them.
#[derive(Clone, Copy, Default)]
struct Block {
    starts: u32,
    before: u32,
}

enum Starts {
    Bitmap(Vec<Block>),
    List(Vec<u64>),
}

struct SegmentIndex {
    span: Range<u64>,
    first: Node,
    starts: Starts,
}

pub struct ObjectIndex {
    /// In the order of the heap's segments.
    segments: Vec<SegmentIndex>,
    /// Kept apart, so that a search through them stays in the cache.
    segment_starts: Vec<u64>,
    word_shift: u32,
    /// The MethodTable of each type id, ascending.
    tables: Vec<u64>,
    /// For each type id, the nodes from its first instance to its last.
    spans: Vec<Range<Node>>,
    pub(super) types: Arc<Vec<TypeId>>,
    pub(super) sizes: Arc<Sizes>,
    thin_locked: Vec<u64>,
}

/// What indexing one segment yields beside its share of the per-object arrays.
struct Indexed {
    starts: Starts,
    spans: Vec<(TypeId, Range<Node>)>,
    large: Vec<(Node, u64)>,
    thin_locked: Vec<u64>,
}

impl Fact for ObjectIndex {
    fn compute(session: &Session) -> Result<Self, Unavailable> {
        let (heap, stats) = (session.managed_heap()?, session.get::<HeapStats>()?);
        if stats.totals.objects > MAX_LEN as u64 {
            let why = format!(
                "the heap has more than the limit of {} objects",
                count(MAX_LEN as u64)
            );
            return Err(Unavailable::missing(
                why,
                "`dumpheap --stat` and `frag` work on a heap of any size.",
            ));
        }
        let mut tables: Vec<u64> = stats
            .types
            .iter()
            .filter(|row| !row.is_free)
            .map(|row| row.mt)
            .collect();
        tables.sort_unstable();
        let ids: FxHashMap<u64, TypeId> = tables.iter().copied().zip(0..).collect();
        let reader = heap.runtime.reader();
        let word_shift = reader.pointer_size().trailing_zeros();

        let mut types = vec![0; stats.totals.objects as usize];
        let mut sizes = vec![0; types.len()];
        let firsts: Vec<Node> = stats
            .segments
            .iter()
            .scan(0, |next, totals| {
                Some(std::mem::replace(next, *next + totals.objects as Node))
            })
            .collect();
        let shares = firsts
            .iter()
            .copied()
            .zip(split_by_segment(&mut types, stats).zip(split_by_segment(&mut sizes, stats)));
        let indexed = heap.each_segment(
            "Numbering objects",
            shares.collect(),
            |walker, segment, (first, (types, sizes))| {
                let mut indexed = Indexed {
                    starts: Starts::new(segment, word_shift, types.len()),
                    spans: Vec::new(),
                    large: Vec::new(),
                    thin_locked: Vec::new(),
                };
                // For each of the walker's types, its place in `indexed.spans`.
                let mut places: Vec<Option<u32>> = Vec::new();
                let mut previous = (segment.start, [].as_slice());
                let mut slots = (first..).zip(types.iter_mut().zip(sizes));
                walker.walk(segment, |found| {
                    let (before, bytes) =
                        std::mem::replace(&mut previous, (found.address, found.bytes));
                    if found.table.is_free() {
                        return;
                    }
                    let Some((node, (type_id, size))) = slots.next() else {
                        return;
                    };
                    if places.len() <= found.type_index as usize {
                        places.resize(found.type_index as usize + 1, None);
                    }
                    let place = *places[found.type_index as usize].get_or_insert_with(|| {
                        indexed.spans.push((
                            ids.get(&found.table.address).copied().unwrap_or(0),
                            node..node,
                        ));
                        indexed.spans.len() as u32 - 1
                    });
                    let (id, span) = &mut indexed.spans[place as usize];
                    (*type_id, span.end) = (*id, node + 1);
                    *size = u32::try_from(found.size).unwrap_or(Sizes::LARGE);
                    if *size == Sizes::LARGE {
                        indexed.large.push((node, found.size));
                    }
                    indexed
                        .starts
                        .push(found.address, (found.address - segment.start) >> word_shift);
                    // The header is the four bytes before the object, which the previous one's bytes reach.
                    let at_hand = bytes
                        .get(((found.address - before) as usize).wrapping_sub(4)..)
                        .and_then(<[u8]>::first_chunk);
                    let header = at_hand
                        .map(|&bytes| u32::from_le_bytes(bytes))
                        .or_else(|| reader.u32(found.address - 4))
                        .unwrap_or(0);
                    if header & HASH_OR_SYNC_BLOCK == 0 && header & THIN_LOCK_OWNER != 0 {
                        indexed.thin_locked.push(found.address);
                    }
                });
                indexed.starts.finish();
                indexed
            },
        );

        let mut spans = vec![0..0; tables.len()];
        let (mut segments, mut large, mut thin_locked) = (Vec::new(), Vec::new(), Vec::new());
        for ((indexed, segment), first) in indexed.into_iter().zip(&heap.gc.segments).zip(firsts) {
            for (id, span) in indexed.spans {
                let whole = &mut spans[id as usize];
                *whole = if whole.end == 0 {
                    span
                } else {
                    whole.start..span.end
                };
            }
            segments.push(SegmentIndex {
                span: segment.start..segment.end,
                first,
                starts: indexed.starts,
            });
            large.extend(indexed.large);
            thin_locked.extend(indexed.thin_locked);
        }
        Ok(Self {
            segment_starts: segments.iter().map(|segment| segment.span.start).collect(),
            segments,
            word_shift,
            tables,
            spans,
            types: Arc::new(types),
            sizes: Arc::new(Sizes::new(sizes, large)),
            thin_locked,
        })
    }
}

/// Each segment's share of an array that has an item for every object.
pub(super) fn split_by_segment<'a, T>(
    mut items: &'a mut [T],
    stats: &'a HeapStats,
) -> impl Iterator<Item = &'a mut [T]> {
    stats.segments.iter().map(move |totals| {
        items
            .split_off_mut(..totals.objects as usize)
            .unwrap_or_default()
    })
}

impl Starts {
    fn new(segment: &Segment, word_shift: u32, objects: usize) -> Self {
        let blocks = (segment.len() >> word_shift).div_ceil(BLOCK_WORDS);
        match blocks > SPARSE * objects as u64 {
            true => Self::List(Vec::with_capacity(objects)),
            false => Self::Bitmap(vec![Block::default(); blocks as usize]),
        }
    }

    #[inline]
    fn push(&mut self, address: u64, word: u64) {
        match self {
            Self::Bitmap(blocks) => {
                blocks[(word / BLOCK_WORDS) as usize].starts |= 1 << (word % BLOCK_WORDS)
            }
            Self::List(addresses) => addresses.push(address),
        }
    }

    fn finish(&mut self) {
        let Self::Bitmap(blocks) = self else { return };
        let mut before = 0;
        for block in blocks {
            block.before = before;
            before += block.starts.count_ones();
        }
    }
}

impl SegmentIndex {
    #[inline]
    fn block(&self, address: u64, word_shift: u32) -> Option<&Block> {
        let Starts::Bitmap(blocks) = &self.starts else {
            return None;
        };
        blocks.get((((address - self.span.start) >> word_shift) / BLOCK_WORDS) as usize)
    }

    /// How many of the segment's objects start before `address`, and whether one starts at it.
    #[inline]
    fn rank(&self, address: u64, word_shift: u32) -> (u32, bool) {
        match &self.starts {
            Starts::Bitmap(blocks) => {
                let offset = address - self.span.start;
                let word = offset >> word_shift;
                let (block, bit) = (
                    blocks[(word / BLOCK_WORDS) as usize],
                    1 << (word % BLOCK_WORDS),
                );
                let is_aligned = word << word_shift == offset;
                let below = if is_aligned { bit - 1 } else { bit | (bit - 1) };
                (
                    block.before + (block.starts & below).count_ones(),
                    is_aligned && block.starts & bit != 0,
                )
            }
            Starts::List(addresses) => match addresses.binary_search(&address) {
                Ok(rank) => (rank as u32, true),
                Err(rank) => (rank as u32, false),
            },
        }
    }

    /// The address of the object with this rank. `hint` is a block at or before its own, and is moved to it.
    fn select(&self, rank: u32, word_shift: u32, hint: &mut usize) -> u64 {
        const NEARBY: usize = 4;
        match &self.starts {
            Starts::Bitmap(blocks) => {
                let rest = &blocks[*hint..];
                let rest = if rest.get(NEARBY).is_some_and(|block| block.before > rank) {
                    &rest[..NEARBY]
                } else {
                    rest
                };
                *hint += rest.partition_point(|block| block.before <= rank) - 1;
                let block = blocks[*hint];
                let starts =
                    (block.before..rank).fold(block.starts, |starts, _| starts & (starts - 1));
                self.span.start
                    + ((*hint as u64 * BLOCK_WORDS + u64::from(starts.trailing_zeros()))
                        << word_shift)
            }
            Starts::List(addresses) => addresses[rank as usize],
        }
    }
}

impl ObjectIndex {
    pub fn len(&self) -> usize {
        self.types.len()
    }

    pub fn is_empty(&self) -> bool {
        self.types.is_empty()
    }

    #[inline]
    fn segment_around(&self, address: u64) -> Option<&SegmentIndex> {
        let index = self
            .segment_starts
            .partition_point(|&start| start <= address)
            .checked_sub(1)?;
        Some(&self.segments[index]).filter(|segment| address < segment.span.end)
    }

    /// The object that starts at `address`.
    #[inline]
    pub fn node(&self, address: u64) -> Option<Node> {
        self.node_in(self.segment_around(address)?, address)
    }

    /// [`Self::node`] of each address; most are expected in the segment with index `near`.
    pub(super) fn nodes_near(
        &self,
        near: usize,
        addresses: &[u64],
    ) -> impl Iterator<Item = Option<Node>> {
        let near = &self.segments[near];
        let around = |&address: &u64| {
            if near.span.contains(&address) {
                Some(near)
            } else {
                self.segment_around(address)
            }
        };
        let segments: Vec<_> = addresses.iter().map(around).collect();
        // A loop with nothing else in it has many cache misses under way at once.
        let blocks: Vec<_> = segments
            .iter()
            .zip(addresses)
            .filter_map(|(segment, &address)| (*segment)?.block(address, self.word_shift))
            .collect();
        std::hint::black_box(blocks.iter().fold(0, |all, block| all | block.starts));
        segments
            .into_iter()
            .zip(addresses)
            .map(|(segment, &address)| self.node_in(segment?, address))
    }

    #[inline]
    fn node_in(&self, segment: &SegmentIndex, address: u64) -> Option<Node> {
        let (rank, is_start) = segment.rank(address, self.word_shift);
        is_start.then_some(segment.first + rank)
    }

    /// The object that starts at `address` or has it within.
    pub fn node_around(&self, address: u64) -> Option<Node> {
        let segment = self.segment_around(address)?;
        let (rank, is_start) = segment.rank(address, self.word_shift);
        let node = segment.first + if is_start { rank } else { rank.checked_sub(1)? };
        // The size counts the header, which lies before the object.
        (address - self.address(node) < self.size(node) - (1 << self.word_shift)).then_some(node)
    }

    /// The nodes of the segment with this index.
    pub fn nodes_of_segment(&self, index: usize) -> Range<Node> {
        self.segments[index].first
            ..self
                .segments
                .get(index + 1)
                .map_or(self.len() as Node, |next| next.first)
    }

    fn segment_of(&self, node: Node) -> usize {
        self.segments
            .partition_point(|segment| segment.first <= node)
            - 1
    }

    pub fn address(&self, node: Node) -> u64 {
        let segment = &self.segments[self.segment_of(node)];
        segment.select(node - segment.first, self.word_shift, &mut 0)
    }

    /// Each of `nodes`, which must ascend, with its address; much quicker than one at a time.
    pub fn addresses(
        &self,
        nodes: impl Iterator<Item = Node>,
    ) -> impl Iterator<Item = (Node, u64)> {
        let (mut index, mut end, mut hint) = (0, 0, 0);
        nodes.map(move |node| {
            if node >= end {
                index = self.segment_of(node);
                (end, hint) = (self.nodes_of_segment(index).end, 0);
            }
            let segment = &self.segments[index];
            (
                node,
                segment.select(node - segment.first, self.word_shift, &mut hint),
            )
        })
    }

    #[inline]
    pub fn size(&self, node: Node) -> u64 {
        self.sizes.get(node)
    }

    #[inline]
    pub fn type_of(&self, node: Node) -> TypeId {
        self.types[node as usize]
    }

    /// The MethodTable of each type id.
    pub fn method_tables(&self) -> &[u64] {
        &self.tables
    }

    pub fn type_id(&self, mt: u64) -> Option<TypeId> {
        self.tables.binary_search(&mt).ok().map(|id| id as TypeId)
    }

    /// The instances of the types that `wanted` accepts, in address order.
    /// Only the stretch of nodes in which those types occur is looked at.
    pub fn instances<'r, F: FnMut(&'r MethodTable) -> bool>(
        &self,
        runtime: &'r Runtime,
        mut wanted: F,
    ) -> impl Iterator<Item = (Node, u64)> + use<'_, F> {
        let wanted: Vec<bool> = self
            .tables
            .iter()
            .map(|&mt| runtime.method_table(mt).is_some_and(&mut wanted))
            .collect();
        let spans = self
            .spans
            .iter()
            .zip(&wanted)
            .filter(|&(_, &wanted)| wanted)
            .map(|(span, _)| span.clone());
        let span = spans
            .reduce(|all, span| all.start.min(span.start)..all.end.max(span.end))
            .unwrap_or(0..0);
        self.addresses(span.filter(move |&node| wanted[self.type_of(node) as usize]))
    }

    /// As [`Self::instances`], ready to be read.
    pub fn objects<'r, F: FnMut(&'r MethodTable) -> bool>(
        &self,
        runtime: &'r Runtime,
        wanted: F,
    ) -> impl Iterator<Item = (Node, Object<'r>)> + use<'_, 'r, F> {
        self.instances(runtime, wanted)
            .filter_map(|(node, address)| Some((node, runtime.object(address)?)))
    }

    /// The objects whose header says that a thread holds their monitor without a sync block.
    pub fn thin_locked(&self) -> &[u64] {
        &self.thin_locked
    }
}
