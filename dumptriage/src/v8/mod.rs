//! V8 heap snapshots, from Node and Chrome. Classes and sizes are those that DevTools shows.
//!
//! The text is read once, front to back. Edge labels and strings stay in the file, and are parsed
//! again when they are shown.

mod classes;
mod layout;
mod records;
mod retaining;
mod scripts;
mod shapes;
mod source;
mod text;

use std::sync::Arc;

use self::classes::Class;
use self::records::{EdgeTable, Nodes};
use self::scripts::Scripts;
use self::text::Sections;
use crate::Session;
use crate::fact::{Fact, Unavailable};
use crate::gap::Gap;
use crate::graph::{Graph, HeapGraph, Node, NodeSet};
use crate::progress::Task;

const REMEDY: &str = "Copy the snapshot again, or take a new one and let it finish writing.";

/// A parsed snapshot. It is of use only together with the text that it was parsed from.
pub struct Snapshot {
    graph: Graph,
    sections: Sections,
    nodes: Nodes,
    edges: EdgeTable,
    /// Which of the file's edges are in the graph.
    retaining: NodeSet,
    classes: Vec<Class>,
    scripts: Scripts,
}

impl Snapshot {
    /// Returns all that can be read, and what cannot. `done` is told of text that is not needed soon.
    pub fn parse(text: &[u8], done: &dyn Fn(&[u8])) -> Result<(Self, Vec<String>), String> {
        let task = Task::start("Reading the snapshot", 2 * text.len() as u64);
        let done = |part: &[u8]| {
            task.advance(part.len() as u64);
            done(part);
        };
        let mut damage = Vec::new();
        let sections = Sections::find(text, &done, &mut damage)?;
        let file = text::File {
            text,
            sections: &sections,
        };
        let (nodes, mut sizes, mut edges, detachedness) = Nodes::read(file, &done, &mut damage);
        if nodes.ids.is_empty() {
            return Err("it holds no objects".to_owned());
        }
        let locations = records::locations(file, nodes.ids.len(), &done);
        let mut read = edges.read(file, &nodes, &done, &mut damage);

        let scripts = Scripts::new(
            file,
            &nodes,
            &edges,
            &locations,
            std::mem::take(&mut read.scopes),
        );
        let detached = retaining::detached(&nodes, &edges, &read, detachedness);
        let (types, classes) =
            classes::classify(file, &nodes, &read.shapes, &detached, &locations, &scripts);
        drop(locations);
        retaining::transfer_sizes(file, &nodes, &edges, &read, &mut sizes);
        let (kept, retaining, roots) = retaining::select(file, &nodes, &edges, read);
        let graph = Graph::new(kept, Arc::new(types), classes.len(), Arc::new(sizes), roots);
        done(text);
        Ok((
            Self {
                graph,
                sections,
                nodes,
                edges,
                retaining,
                classes,
                scripts,
            },
            damage,
        ))
    }

    /// The graph with its names. `text` is what this was parsed from.
    pub fn heap<'a>(&'a self, text: &'a [u8]) -> HeapGraph<'a> {
        HeapGraph {
            graph: &self.graph,
            source: Box::new(source::Names::new(self, text)),
        }
    }

    /// Each node's id, which stays the same in later snapshots of one process.
    pub fn ids(&self) -> &[u32] {
        &self.nodes.ids
    }

    /// Whether the node belongs to the embedder, whose ids do not last from one snapshot to the next.
    pub fn is_native(&self, node: Node) -> bool {
        matches!(
            self.nodes.kind(node),
            layout::NodeKind::Native | layout::NodeKind::Synthetic
        )
    }
}

fn text_of(session: &Session) -> Result<&[u8], Unavailable> {
    let text = session.dump().snapshot();
    text.ok_or_else(|| Unavailable::absent("this is not a V8 heap snapshot"))
}

impl Fact for Snapshot {
    fn compute(session: &Session) -> Result<Self, Unavailable> {
        let note = |why: &str| session.note_gap(Gap::damage("the heap snapshot", why, REMEDY));
        match Self::parse(text_of(session)?, &|part| session.dump().release(part)) {
            Ok((snapshot, damage)) => {
                damage.iter().for_each(|why| note(why));
                Ok(snapshot)
            }
            Err(why) => {
                note(&why);
                Err(Unavailable::missing(
                    format!("the heap snapshot cannot be read: {why}"),
                    REMEDY,
                ))
            }
        }
    }
}

pub fn object_graph(session: &Session) -> Result<HeapGraph<'_>, Unavailable> {
    Ok(session.get::<Snapshot>()?.heap(text_of(session)?))
}

/// What a string or a regular expression says, as far as the snapshot has it. It may be a secret.
pub fn contents(session: &Session, node: Node) -> Option<String> {
    let snapshot = session.get::<Snapshot>().ok()?;
    let file = text::File {
        text: text_of(session).ok()?,
        sections: &snapshot.sections,
    };
    let has_contents = matches!(
        snapshot.nodes.kind(node),
        layout::NodeKind::String | layout::NodeKind::RegExp
    );
    has_contents.then(|| snapshot.nodes.name(file, node).into_owned())
}
