//! Recognises linked lists and trees along a path.

use itertools::Itertools;

use crate::graph::{Edge, HeapGraph, Node, TypeId};

/// How many nodes of a path are enough to tell.
pub const LOOKAHEAD: usize = 32;
/// Fewer instances in a row are as likely to be plain nesting.
const MIN_REPEATS: usize = 4;
/// The most hops from one instance to the next.
const MAX_PERIOD: usize = 6;

/// The types that make up the linked structure at which `path` starts, if it starts at one.
pub fn linked_types(heap: &HeapGraph, path: &[Node]) -> Option<Vec<TypeId>> {
    let path = &path[..path.len().min(LOOKAHEAD)];
    let type_of = |node: &Node| heap.graph.type_of(*node);
    let first = type_of(path.first()?);
    let later = path
        .iter()
        .positions(|node| type_of(node) == first)
        .tuple_windows();
    let hops = later
        .take_while(|(from, to)| to - from <= MAX_PERIOD)
        .collect_vec();
    if hops.len() + 1 < MIN_REPEATS {
        return None;
    }
    // Objects of one type that nest under ever new names, as JavaScript's do, are not a list.
    let links = hops
        .iter()
        .map(|&(from, _)| stable_label(&heap.source.edge(path[from], path[from + 1])));
    let links = links.collect_vec();
    let end = hops.last()?.1;
    let repeats =
        links[1..].contains(&links[0]) || links.iter().unique().count() <= links.len() / 3;
    repeats.then(|| path[..end].iter().map(type_of).unique().collect())
}

/// The edge's label without its index, so that it is equal for all items and in all dumps.
pub fn stable_label(edge: &Edge) -> String {
    match edge {
        Edge::Element { field: None, .. } => "[]".to_owned(),
        Edge::Element {
            field: Some(field), ..
        } => format!("[].{field}"),
        // Far into a block, an offset is a slot of a table and not a field.
        Edge::Offset(0x200..) => "[]".to_owned(),
        _ => label(edge),
    }
}

/// The edge's label, with the field behind a C# property called by the property's name.
pub fn label(edge: &Edge) -> String {
    let text = edge.to_string();
    if text.contains(">k__BackingField") {
        text.replace(">k__BackingField", "").replace(".<", ".")
    } else {
        text
    }
}
