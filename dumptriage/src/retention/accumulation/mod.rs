//! Where memory piles up.
//!
//! Every live object is credited to its preferred path from a root. Unlike dominators, that also
//! finds objects that two owners share. A pile is where one or a few objects fan out into many, or
//! into a few large ones, or where a linked structure begins.

use std::cmp::Reverse;

use itertools::Itertools;
use rayon::prelude::*;
use rustc_hash::FxHashMap;

use super::merge::{Group, Merged, Rooted};
use super::path::{Holder, MANY, Path};
use super::type_paths::TypePaths;
use crate::Session;
use crate::fact::{Fact, Unavailable};
use crate::graph::{Barrier, Dominators, Graph, HeapGraph, Liveness, Node, NodeSet, TypeId};

/// Paths with less than one part in this many of the live bytes are not followed.
const PARTS: u64 = 2000;
const BULK_SAMPLE: usize = 1000;

/// The piles of a heap. No object is in two of them.
pub struct Accumulation {
    pub live_bytes: u64,
    /// The largest first, down to 0.05% of the live bytes.
    pub piles: Vec<Pile>,
    /// The size of every group of objects, by the way to it.
    pub(crate) measures: Measures,
}

pub struct Pile {
    /// The array or table that fans out, the head of a linked structure, or a huge object itself.
    /// Of several like ones, such as shards or the targets of many handles, the largest.
    pub node: Node,
    pub holder: Holder,
    /// From the root down to `node`.
    pub path: Path,
    /// All that is reached through the pile and has no better path. Other owners may share it.
    pub bytes: u64,
    /// What is piled up. Where a library's nodes wrap objects of the application, those objects.
    pub items: Vec<Node>,
    /// The types of the items, the most bytes first.
    pub item_types: Vec<ItemType>,
    /// A sample of the objects, in the items or below them, that most of the bytes are in.
    bulk: Vec<Node>,
    /// How to measure the same pile in another dump.
    pub(crate) recipe: Recipe,
}

#[derive(Clone, Debug)]
pub struct ItemType {
    pub type_id: TypeId,
    pub name: String,
    pub count: u64,
    /// With all that is reached through them.
    pub bytes: u64,
}

/// Another object that refers to many of a pile's items.
pub struct CoHolder {
    pub node: Node,
    pub items: u64,
}

/// The count and bytes of groups, by their way from a root.
#[derive(Clone, Default)]
pub(crate) struct Measures(FxHashMap<String, (u64, u64)>);

/// The groups that make up a pile.
#[derive(Clone, Default)]
pub(crate) struct Recipe {
    added: Vec<String>,
    taken_out: Vec<String>,
    items: Vec<String>,
}

impl Measures {
    /// The items and bytes of a pile, which may be one from another dump.
    pub fn of(&self, recipe: &Recipe) -> (u64, u64) {
        let sum = |keys: &[String]| {
            let found = keys.iter().unique().filter_map(|key| self.0.get(key));
            found.fold((0, 0), |sum, one| (sum.0 + one.0, sum.1 + one.1))
        };
        (
            sum(&recipe.items).0,
            sum(&recipe.added)
                .1
                .saturating_sub(sum(&recipe.taken_out).1),
        )
    }
}

/// The same for the same group in every dump of a program.
fn key(rooted: &Rooted, way: &[&Group]) -> String {
    // A field says what it holds. An element's type is all that tells it from its neighbours.
    let steps = way.iter().map(|group| match &group.step {
        step if step.stable_edge.starts_with('.') => step.stable_edge.clone(),
        step => format!("{} {}", step.stable_edge, step.type_name),
    });
    std::iter::once(rooted.root.name.clone())
        .chain(steps)
        .join("\n")
}

impl Accumulation {
    pub fn of(heap: &HeapGraph) -> Self {
        let graph = heap.graph;
        let merged = Merged::new(heap, &Barrier::open(graph), |node| graph.size(node), PARTS);
        let mut measures = Measures::default();
        let mut piles = Vec::new();
        for rooted in &merged.roots {
            rooted.visit(&mut |way| {
                let group = way[way.len() - 1];
                let measure = measures.0.entry(key(rooted, way)).or_default();
                *measure = (measure.0 + group.step.count, measure.1 + group.weight);
                true
            });
            Finder {
                heap,
                rooted,
                piles: &mut piles,
            }
            .search(&mut vec![&rooted.group]);
        }
        piles.retain(|pile| pile.bytes >= merged.weight.div_ceil(PARTS));
        piles.sort_by_key(|pile| Reverse(pile.bytes));
        Self {
            live_bytes: merged.weight,
            piles,
            measures,
        }
    }
}

impl Fact for Accumulation {
    fn compute(session: &Session) -> Result<Self, Unavailable> {
        Ok(Self::of(&session.heap_graph()?))
    }
}

impl Pile {
    /// The application's other holders of most of the pile's bytes. That costs a few walks of the
    /// graph, so it is looked for only where a quarter of the heap is mostly shared.
    pub fn other_holders(&self, heap: &HeapGraph, dominators: &Dominators) -> Vec<Holder> {
        if dominators.retained(self.node) >= self.bytes / 2
            || self.bytes < dominators.live_bytes() / 4
        {
            return Vec::new();
        }
        let found = TypePaths::to(
            heap,
            &NodeSet::of(heap.graph.len(), self.bulk.iter().copied()),
        );
        let holders = found
            .paths
            .into_iter()
            .filter(|path| path.also && path.instances * 2 > found.live)
            .map(|path| path.holder);
        holders
            .filter(|holder| holder.application && *holder != self.holder)
            .unique_by(|holder| holder.name.clone())
            .collect()
    }

    /// The live objects, other than `node`, that each refer to a tenth or more of the items and to
    /// at least two; the most first. It scans every edge.
    pub fn co_holders(&self, graph: &Graph, liveness: &Liveness) -> Vec<CoHolder> {
        let items = NodeSet::of(graph.len(), self.items.iter().copied());
        let least = (self.items.len() / 10).max(2);
        let is_candidate = |&node: &Node| {
            graph.targets(node).len() >= least
                && node != self.node
                && liveness.is_live(node)
                && !items.contains(node)
        };
        let mut found: Vec<CoHolder> = (graph.nodes().into_par_iter().filter(is_candidate))
            .map(|node| {
                let mut held = graph
                    .targets(node)
                    .iter()
                    .filter(|&&target| items.contains(target))
                    .collect_vec();
                held.sort_unstable();
                held.dedup();
                CoHolder {
                    node,
                    items: held.len() as u64,
                }
            })
            .filter(|holder| holder.items >= least as u64)
            .collect();
        found.sort_by_key(|holder| Reverse(holder.items));
        found
    }
}

/// The part of a group's weight that lies in collections further down.
fn weight_in_collections(group: &Group) -> u64 {
    if group.step.count >= MANY || group.strays.len() as u64 >= MANY && group.children.is_empty() {
        return group.weight;
    }
    group.children.iter().map(weight_in_collections).sum()
}

/// Whether a group is on the way to piles, rather than being the items of one.
fn leads_on(group: &Group, parent_weight: u64) -> bool {
    let step = &group.step;
    if step.count >= MANY {
        return false;
    }
    let stands_alone =
        step.count == 1 && (!step.is_element() || group.weight > parent_weight / 3 * 2);
    stands_alone || weight_in_collections(group) > group.weight / 2
}

struct Finder<'a> {
    heap: &'a HeapGraph<'a>,
    rooted: &'a Rooted,
    piles: &'a mut Vec<Pile>,
}

impl<'a> Finder<'a> {
    fn search(&mut self, way: &mut Vec<&'a Group>) {
        let group = way[way.len() - 1];
        if way.len() == 1 && !leads_on(group, 0) {
            let mut pile = self.pile(way, group.weight);
            self.add_items(&mut pile, way);
            return self.finish(pile, group);
        }
        let mut own = self.pile(way, group.weight);
        let mut apart: Vec<(Pile, &Group)> = Vec::new();
        for child in &group.children {
            way.push(child);
            let leads_on = leads_on(child, group.weight);
            if !leads_on && child.step.is_element() {
                self.add_items(&mut own, way);
            } else {
                own.bytes -= child.weight;
                own.recipe.taken_out.push(key(self.rooted, way));
                if leads_on {
                    self.search(way);
                } else if let Some((pile, _)) = apart
                    .iter_mut()
                    .find(|(_, other)| self.is_one_structure(child, other))
                {
                    pile.bytes += child.weight;
                    pile.recipe.added.push(key(self.rooted, way));
                    self.add_items(pile, way);
                } else {
                    let mut pile = self.pile(way, child.weight);
                    self.add_items(&mut pile, way);
                    apart.push((pile, child));
                }
            }
            way.pop();
        }
        if group.strays.len() as u64 >= MANY {
            self.add_strays(&mut own, group);
        }
        for (pile, group) in apart.into_iter().chain([(own, group)]) {
            self.finish(pile, group);
        }
    }

    /// A list that is held by its head and by its tail is found as two halves.
    fn is_one_structure(&self, a: &Group, b: &Group) -> bool {
        let graph = self.heap.graph;
        if !(a.step.linked && b.step.linked && a.step.type_name == b.step.type_name) {
            return false;
        }
        let touches = |from: &Group, to: &Group| {
            let members = NodeSet::of(graph.len(), to.members.iter().copied());
            from.members
                .iter()
                .flat_map(|&node| graph.targets(node))
                .any(|&target| members.contains(target))
        };
        touches(a, b) || touches(b, a)
    }

    fn pile(&self, way: &[&Group], bytes: u64) -> Pile {
        let path = self.rooted.path(way);
        Pile {
            node: way[way.len() - 1].step.node,
            holder: path.holder(),
            path,
            bytes,
            items: Vec::new(),
            item_types: Vec::new(),
            bulk: Vec::new(),
            recipe: Recipe {
                added: vec![key(self.rooted, way)],
                ..Recipe::default()
            },
        }
    }

    /// Adds the group at the end of `way`, or the application's objects that it wraps.
    fn add_items(&self, pile: &mut Pile, way: &[&Group]) {
        let graph = self.heap.graph;
        let outer = way[way.len() - 1];
        let inward = std::iter::successors(Some(outer), |group| group.children.first());
        let inward = inward
            .take_while(|group| group.weight > outer.weight / 4)
            .collect_vec();
        if pile.bulk.is_empty() {
            let bulk = inward
                .iter()
                .rfind(|group| group.weight > outer.weight / 2)
                .unwrap_or(&outer);
            pile.bulk.extend(
                bulk.members
                    .iter()
                    .step_by(bulk.members.len().div_ceil(BULK_SAMPLE)),
            );
        }
        let is_own = |group: &&Group| {
            self.heap
                .source
                .is_application_type(graph.type_of(group.step.node))
        };
        let depth = inward
            .iter()
            .position(is_own)
            .filter(|&depth| inward[depth].step.count >= outer.step.count / 2);
        let inward = &inward[..=depth.unwrap_or(0)];
        let items = inward[inward.len() - 1];
        let type_id = graph.type_of(items.step.node);
        pile.items.extend(
            items
                .members
                .iter()
                .filter(|&&node| !items.step.linked || graph.type_of(node) == type_id),
        );
        pile.recipe
            .items
            .push(key(self.rooted, &[way, &inward[1..]].concat()));
        self.add_type(pile, type_id, items.step.count, items.weight);
    }

    /// Adds the children that are too few of each type to form groups.
    fn add_strays(&self, pile: &mut Pile, group: &Group) {
        let graph = self.heap.graph;
        pile.items.extend(&group.strays);
        let by_type = group
            .strays
            .iter()
            .copied()
            .into_group_map_by(|&node| graph.type_of(node));
        for (type_id, nodes) in by_type.into_iter().sorted() {
            let total = graph.total(nodes);
            self.add_type(pile, type_id, total.objects, total.bytes);
        }
    }

    fn add_type(&self, pile: &mut Pile, type_id: TypeId, count: u64, bytes: u64) {
        match pile
            .item_types
            .iter_mut()
            .find(|known| known.type_id == type_id)
        {
            Some(known) => (known.count, known.bytes) = (known.count + count, known.bytes + bytes),
            None => pile.item_types.push(ItemType {
                type_id,
                name: self.heap.source.type_name(type_id),
                count,
                bytes,
            }),
        }
    }

    /// A pile with no items is large by itself, and so is its own item.
    fn finish(&mut self, mut pile: Pile, group: &Group) {
        if pile.items.is_empty() {
            let (type_id, bytes) = (self.heap.graph.type_of(pile.node), pile.bytes);
            pile.items.clone_from(&group.members);
            pile.recipe.items.clone_from(&pile.recipe.added);
            self.add_type(&mut pile, type_id, group.step.count, bytes);
        }
        pile.item_types.sort_by_key(|item| Reverse(item.bytes));
        self.piles.push(pile);
    }
}

#[cfg(test)]
mod tests;
