//! A path from a root, as it is shown, and the name of the holder at its end.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::runs::{label, linked_types, stable_label};
use crate::Session;
use crate::fact::Unavailable;
use crate::graph::{Edge, HeapGraph, Naming, Node, Root, RootKind, RootPaths};
use crate::units::{self, Address};

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct RootView {
    pub kind: RootKind,
    /// `Type.Field` for a static.
    pub name: String,
    /// Which thread or handle it is; of several roots, that of one.
    pub detail: Option<String>,
    /// It was found by scanning, and may be stale.
    pub possible: bool,
    /// It is a field of the application's own.
    pub application: bool,
}

impl RootView {
    pub(super) fn of(heap: &HeapGraph, root: &Root) -> Self {
        Self {
            kind: root.kind,
            name: heap.source.root_name(root),
            detail: heap.source.root_detail(root),
            possible: root.kind.is_conservative(),
            application: heap.source.is_application_root(root),
        }
    }

    fn is_field(&self) -> bool {
        matches!(self.kind, RootKind::Static | RootKind::ThreadStatic)
    }
}

/// One object on a path, or many like ones.
#[derive(Clone, Debug, Serialize)]
pub struct Step {
    /// The field or element of the step before that refers to this one; none after a root.
    pub edge: Option<String>,
    #[serde(rename = "type")]
    pub type_name: String,
    /// A function's name, for example.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    /// Of several objects, that of one.
    pub address: Address,
    pub count: u64,
    /// The objects refer to each other, as in a linked list or a tree.
    pub linked: bool,
    #[serde(skip)]
    pub node: Node,
    /// `edge` without its index.
    #[serde(skip)]
    pub(super) stable_edge: String,
    #[serde(skip)]
    pub(super) naming: Naming,
}

impl Step {
    pub(super) fn new(heap: &HeapGraph, from: Option<Node>, node: Node) -> Self {
        let edge = from.map(|from| (from, heap.source.edge(from, node)));
        Self {
            edge: edge.as_ref().map(|(_, edge)| label(edge)),
            type_name: heap.type_name_of(node),
            name: heap.source.node_name(node),
            address: Address(heap.source.address(node)),
            count: 1,
            linked: false,
            node,
            stable_edge: edge
                .as_ref()
                .map(|(_, edge)| stable_label(edge))
                .unwrap_or_default(),
            naming: edge.map_or(Naming::Nothing, |(from, edge)| naming(heap, from, &edge)),
        }
    }

    pub(super) fn is_element(&self) -> bool {
        self.stable_edge.starts_with('[')
    }

    /// `Function onReload`.
    pub fn title(&self) -> String {
        match &self.name {
            Some(name) => format!("{} {name}", self.type_name),
            None => self.type_name.clone(),
        }
    }
}

fn naming(heap: &HeapGraph, from: Node, edge: &Edge) -> Naming {
    heap.source.naming(from, edge).unwrap_or_else(|| {
        let label = stable_label(edge);
        let is_field = !matches!(edge, Edge::Internal(_)) && !label.starts_with('[');
        if is_field && heap.source.is_application_type(heap.graph.type_of(from)) {
            Naming::Starts(heap.type_name_of(from) + &label)
        } else {
            Naming::Nothing
        }
    })
}

/// What a developer would call the thing that holds some objects.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Holder {
    /// The nearest field of the application, as `Type.Field`. Failing that, a library's field or
    /// the root. It has no address or index, so it is the same in every dump of the program.
    pub name: String,
    pub application: bool,
}

#[derive(Clone, Debug, Serialize)]
pub struct Path {
    pub root: RootView,
    /// Never empty.
    pub steps: Vec<Step>,
}

impl Path {
    /// The path along `nodes`, with each run of linked nodes as one step.
    pub fn along(heap: &HeapGraph, root: &Root, nodes: &[Node]) -> Self {
        let mut steps = Vec::new();
        let mut at = 0;
        while let Some(&node) = nodes.get(at) {
            let mut step = Step::new(heap, at.checked_sub(1).map(|before| nodes[before]), node);
            let type_id = heap.graph.type_of(node);
            // The last node is the one asked about, so it keeps a step of its own.
            let ahead = &nodes[at..nodes.len() - 1];
            if let Some(types) = linked_types(heap, ahead) {
                let run = ahead
                    .iter()
                    .map(|&node| heap.graph.type_of(node))
                    .take_while(|id| types.contains(id));
                let instances = (at..).zip(run).filter(|&(_, id)| id == type_id);
                (step.count, at) =
                    instances.fold((0, at), |(count, _), (last, _)| (count + 1, last));
                step.linked = true;
            }
            // A link within a structure does not say who holds the structure.
            if steps.last().is_some_and(|last: &Step| {
                last.type_name == step.type_name && matches!(step.naming, Naming::Starts(_))
            }) {
                step.naming = Naming::Nothing;
            }
            steps.push(step);
            at += 1;
        }
        Self {
            root: RootView::of(heap, root),
            steps,
        }
    }

    /// Who holds the last step.
    pub fn holder(&self) -> Holder {
        let mut name = self.root.application.then(|| self.root.name.clone());
        let mut adjacent = true;
        for step in &self.steps[1..] {
            match (&step.naming, &mut name) {
                (Naming::Starts(start), name) => (*name, adjacent) = (Some(start.clone()), true),
                (Naming::Extends(more), Some(name)) if adjacent => name.push_str(more),
                (_, Some(name)) if adjacent && step.is_element() && self.extends_later(step) => {
                    name.push_str("[]")
                }
                _ => adjacent = false,
            }
        }
        Holder {
            application: name.is_some(),
            name: name.unwrap_or_else(|| self.library_holder()),
        }
    }

    fn extends_later(&self, step: &Step) -> bool {
        let mut after = self
            .steps
            .iter()
            .skip_while(|other| !std::ptr::eq(*other, step))
            .skip(1);
        after
            .next()
            .is_some_and(|next| matches!(next.naming, Naming::Extends(_)))
    }

    /// The static field, else the last field that is not the inside of a collection, else the root.
    fn library_holder(&self) -> String {
        let fields = self
            .steps
            .windows(2)
            .rev()
            .filter(|pair| pair[1].stable_edge.starts_with('.'));
        let mut fields =
            fields.filter(|pair| !pair[0].type_name.starts_with("System.Collections."));
        match fields.next() {
            Some(pair) if !self.root.is_field() || self.steps.len() > 6 => {
                format!("{}{}", pair[0].type_name, pair[1].stable_edge)
            }
            _ => self.root.name.clone(),
        }
    }

    /// The root and the edges, without addresses or indexes: `App.Cache._entries[].value`.
    pub fn stable(&self) -> String {
        let mut text = self.root.name.clone();
        if !self.root.is_field() {
            text = format!("{text} -> {}", self.steps[0].title());
        }
        text.extend(self.steps.iter().map(|step| step.stable_edge.as_str()));
        text
    }
}

/// `App.Cache -> Dictionary._entries -> Entry[][].value -> 4,000 x Session`.
impl fmt::Display for Path {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.root.name)?;
        for step in &self.steps {
            if !step.is_element() {
                f.write_str(&step.stable_edge)?;
            }
            f.write_str(" -> ")?;
            if step.count > 1 {
                write!(
                    f,
                    "{} {} ",
                    units::count(step.count),
                    if step.linked { "linked" } else { "x" }
                )?;
            }
            f.write_str(&step.title())?;
        }
        Ok(())
    }
}

impl Session {
    /// The preferred path to `node`; none if it is dead.
    #[doc(hidden)]
    pub fn path_to(&self, node: Node) -> Result<Option<Path>, Unavailable> {
        let heap = self.heap_graph()?;
        let found = self.get::<RootPaths>()?.nodes_to(node);
        Ok(found.map(|(root, nodes)| Path::along(&heap, &root, &nodes)))
    }
}
