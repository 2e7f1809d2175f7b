//! The objects that a filter accepts, and their statistics by type.

use std::borrow::Cow;
use std::ops::{Range, RangeInclusive};

use heapwalk::heap::{Found, Segment, SegmentKind};
use rustc_hash::FxHashMap;
use serde::{Serialize, Serializer};

use super::{HeapStats, ManagedHeap, ObjectIndex, Tally, Totals};
use crate::Session;
use crate::fact::Unavailable;
use crate::graph::{HeapGraph, HeapKind, Liveness};
use crate::units::Address;

/// A string is shown up to this many characters.
const SHOWN_CHARS: usize = 200;

/// A generation of the small object heap, or one of the other heaps.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Place {
    Generation(u8),
    Large,
    Pinned,
    Frozen,
}

impl Place {
    pub fn of(segment: &Segment, address: u64) -> Self {
        match segment.kind {
            SegmentKind::Large => Self::Large,
            SegmentKind::Pinned => Self::Pinned,
            SegmentKind::Frozen => Self::Frozen,
            _ => Self::Generation(segment.generation(address)),
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Generation(0) => "gen0",
            Self::Generation(1) => "gen1",
            Self::Generation(_) => "gen2",
            Self::Large => "large",
            Self::Pinned => "pinned",
            Self::Frozen => "frozen",
        }
    }
}

pub struct Filter {
    /// Part of the type's name.
    pub type_text: Option<String>,
    pub mt: Option<u64>,
    pub sizes: RangeInclusive<u64>,
    pub addresses: Range<u64>,
    pub place: Option<Place>,
    /// Only live objects, or only dead ones. Free blocks are neither.
    pub live: Option<bool>,
    /// Only strings, also grouped by their contents.
    pub strings: bool,
    /// How many objects to list; all are counted.
    pub listed: usize,
}

impl Filter {
    fn looks_at_objects(&self) -> bool {
        self.listed > 0
            || self.strings
            || self.live.is_some()
            || self.place.is_some()
            || self.sizes != (0..=u64::MAX)
            || self.addresses != (0..u64::MAX)
    }

    fn accepts_name(&self, name: &str) -> bool {
        self.type_text
            .as_ref()
            .is_none_or(|text| name.contains(text))
    }
}

#[derive(Serialize)]
pub struct TypeRow {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub mt: Option<Address>,
    pub name: String,
    pub count: u64,
    pub bytes: u64,
}

#[derive(Serialize)]
pub struct ObjectRow<'a> {
    pub address: Address,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub mt: Option<Address>,
    pub size: u64,
    #[serde(rename = "type")]
    pub type_name: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub generation: Option<&'static str>,
}

#[derive(Serialize)]
pub struct StringRow {
    /// Cut at 200 characters.
    pub value: String,
    pub count: u64,
    pub bytes: u64,
    pub example: Address,
}

struct Listed {
    address: u64,
    size: u64,
    type_index: u32,
    place: Option<Place>,
}

/// Kept small, since there may be tens of millions.
#[derive(Default)]
pub struct Objects {
    listed: Vec<Listed>,
    types: Vec<(Option<Address>, String)>,
}

impl Objects {
    pub fn rows(&self) -> impl ExactSizeIterator<Item = ObjectRow<'_>> {
        self.listed.iter().map(|object| {
            let (mt, name) = &self.types[object.type_index as usize];
            ObjectRow {
                address: Address(object.address),
                mt: *mt,
                size: object.size,
                type_name: name,
                generation: object.place.map(Place::name),
            }
        })
    }
}

impl Serialize for Objects {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.rows())
    }
}

#[derive(Serialize)]
pub struct Listing {
    #[serde(skip)]
    pub kind: HeapKind,
    pub totals: Totals,
    /// The most bytes first.
    pub types: Vec<TypeRow>,
    /// In address order.
    pub objects: Objects,
    /// The most bytes first.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub strings: Option<Vec<StringRow>>,
}

/// What the filter accepted, in one segment or in all.
#[derive(Default)]
struct Accepted<'a> {
    by_type: FxHashMap<u32, Tally>,
    listed: Vec<Listed>,
    /// By contents: the copies, and the first of them.
    strings: FxHashMap<Cow<'a, [u8]>, (Tally, u64)>,
}

impl<'a> Accepted<'a> {
    fn add(&mut self, filter: &Filter, object: Listed, contents: Option<Cow<'a, [u8]>>) {
        self.by_type
            .entry(object.type_index)
            .or_default()
            .add(object.size);
        if let Some(contents) = contents {
            self.strings
                .entry(contents)
                .or_insert((Tally::default(), object.address))
                .0
                .add(object.size);
        }
        if self.listed.len() < filter.listed {
            self.listed.push(object);
        }
    }

    fn merge(mut self, filter: &Filter, later: Self) -> Self {
        later
            .by_type
            .into_iter()
            .for_each(|(index, tally)| *self.by_type.entry(index).or_default() += tally);
        for (contents, (tally, first)) in later.strings {
            self.strings
                .entry(contents)
                .or_insert((Tally::default(), first))
                .0 += tally;
        }
        self.listed.extend(
            later
                .listed
                .into_iter()
                .take(filter.listed - self.listed.len()),
        );
        self
    }

    /// `types` has the MethodTable and name of each type index; `text` reads the string at an address.
    fn into_listing(
        self,
        filter: &Filter,
        kind: HeapKind,
        types: Vec<(Option<Address>, String)>,
        free: Option<u32>,
        text: impl Fn(u64) -> Option<String>,
    ) -> Listing {
        let mut totals = Totals::default();
        let mut rows: Vec<TypeRow> = (self.by_type.into_iter())
            .map(|(index, tally)| {
                totals.add(tally, Some(index) == free);
                let (mt, name) = types[index as usize].clone();
                TypeRow {
                    mt,
                    name,
                    count: tally.count,
                    bytes: tally.bytes,
                }
            })
            .collect();
        rows.sort_by(|a, b| {
            (b.bytes, &a.name, a.mt, a.count).cmp(&(a.bytes, &b.name, b.mt, b.count))
        });
        let strings = filter.strings.then(|| {
            let row = |(tally, first): (Tally, u64)| StringRow {
                value: text(first).unwrap_or_default(),
                count: tally.count,
                bytes: tally.bytes,
                example: Address(first),
            };
            let mut rows: Vec<StringRow> = self.strings.into_values().map(row).collect();
            rows.sort_unstable_by_key(|row| (std::cmp::Reverse(row.bytes), row.example));
            rows
        });
        Listing {
            kind,
            totals,
            types: rows,
            objects: Objects {
                listed: self.listed,
                types,
            },
            strings,
        }
    }
}

impl Listing {
    pub fn of(session: &Session, filter: &Filter) -> Result<Self, Unavailable> {
        match session.managed_heap() {
            Ok(heap) => Self::of_managed(session, heap, filter),
            Err(unavailable)
                if unavailable.absent && filter.mt.is_none() && filter.place.is_none() =>
            {
                Self::of_graph(session, &session.heap_graph()?, filter)
            }
            Err(unavailable) => Err(unavailable),
        }
    }

    fn of_managed(
        session: &Session,
        heap: ManagedHeap,
        filter: &Filter,
    ) -> Result<Self, Unavailable> {
        let (runtime, stats) = (heap.runtime, session.get::<HeapStats>()?);
        let wanted: Vec<_> = (stats.types.iter())
            .filter(|row| {
                filter.mt.is_none_or(|mt| mt == row.mt)
                    && filter.accepts_name(runtime.type_name(row.mt))
            })
            .filter(|row| {
                !(filter.strings && row.mt != runtime.layout().types.string
                    || filter.live.is_some() && row.is_free)
            })
            .collect();
        let indexes: FxHashMap<u64, u32> = wanted.iter().map(|row| row.mt).zip(0..).collect();
        let accepted = match filter.looks_at_objects() {
            true => walk(session, heap, filter, &indexes)?,
            false => Accepted {
                by_type: (0..)
                    .zip(wanted.iter().map(|row| Tally {
                        count: row.count,
                        bytes: row.bytes,
                    }))
                    .collect(),
                ..Accepted::default()
            },
        };
        let types = wanted
            .iter()
            .map(|row| (Some(Address(row.mt)), runtime.type_name(row.mt).to_owned()))
            .collect();
        let free = wanted
            .iter()
            .position(|row| row.is_free)
            .map(|index| index as u32);
        Ok(
            accepted.into_listing(filter, HeapKind::Clr, types, free, |address| {
                runtime.object(address)?.string_prefix(SHOWN_CHARS as u64)
            }),
        )
    }

    fn of_graph(session: &Session, heap: &HeapGraph, filter: &Filter) -> Result<Self, Unavailable> {
        let (graph, source) = (heap.graph, &heap.source);
        let liveness = filter.live.map(|_| session.get::<Liveness>()).transpose()?;
        let types: Vec<_> = (0..graph.type_count() as u32)
            .map(|id| (None, source.type_name(id)))
            .collect();
        let wanted: Vec<bool> = types
            .iter()
            .map(|(_, name)| filter.accepts_name(name))
            .collect();
        let mut accepted = Accepted::default();
        // A node with no size is bookkeeping, or was counted with its owner.
        for node in graph
            .nodes()
            .filter(|&node| wanted[graph.type_of(node) as usize] && graph.size(node) > 0)
        {
            let object = Listed {
                address: source.address(node),
                size: graph.size(node),
                type_index: graph.type_of(node),
                place: None,
            };
            let is_wanted = filter.sizes.contains(&object.size)
                && filter.addresses.contains(&object.address)
                && liveness.map(|liveness| liveness.is_live(node)) == filter.live;
            let contents = (is_wanted && filter.strings)
                .then(|| crate::v8::contents(session, node))
                .flatten();
            if is_wanted && contents.is_some() == filter.strings {
                accepted.add(
                    filter,
                    object,
                    contents.map(|text| text.into_bytes().into()),
                );
            }
        }
        let text = |address| {
            Some(
                crate::v8::contents(session, source.node_at(address)?)?
                    .chars()
                    .take(SHOWN_CHARS)
                    .collect(),
            )
        };
        Ok(accepted.into_listing(filter, source.kind(), types, None, text))
    }
}

fn walk<'s>(
    session: &Session,
    heap: ManagedHeap<'s>,
    filter: &Filter,
    indexes: &FxHashMap<u64, u32>,
) -> Result<Accepted<'s>, Unavailable> {
    let liveness = filter
        .live
        .map(|_| Ok::<_, Unavailable>((session.get::<ObjectIndex>()?, session.get::<Liveness>()?)))
        .transpose()?;
    let contents = |found: &Found| {
        let string = heap.runtime.object(found.address)?;
        heap.runtime
            .reader()
            .bytes(string.chars_address(), 2 * string.len()?)
    };
    let parts = heap.each_segment(
        "Filtering objects",
        heap.segment_indexes(),
        |walker, segment, _| {
            let mut accepted = Accepted::default();
            if segment.end <= filter.addresses.start || segment.start >= filter.addresses.end {
                return accepted;
            }
            walker.walk(segment, |found| {
                let Some(&type_index) = indexes.get(&found.table.address) else {
                    return;
                };
                let place = Place::of(segment, found.address);
                let is_live = || {
                    liveness.map(|(objects, liveness)| {
                        objects
                            .node(found.address)
                            .is_some_and(|node| liveness.is_live(node))
                    })
                };
                if filter.sizes.contains(&found.size)
                    && filter.addresses.contains(&found.address)
                    && filter.place.is_none_or(|wanted| wanted == place)
                    && is_live() == filter.live
                {
                    let object = Listed {
                        address: found.address,
                        size: found.size,
                        type_index,
                        place: Some(place),
                    };
                    accepted.add(
                        filter,
                        object,
                        filter.strings.then(|| contents(&found)).flatten(),
                    );
                }
            });
            accepted
        },
    );
    Ok(parts
        .into_iter()
        .fold(Accepted::default(), |all, part| all.merge(filter, part)))
}
