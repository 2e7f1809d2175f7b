//! What is reachable, and from where.

use super::{Graph, Node, NodeSet, Total, now_and_then};
use crate::Session;
use crate::fact::{Fact, Unavailable};
use crate::progress::Task;

/// The objects that a root reaches.
pub struct Liveness {
    pub live: NodeSet,
    pub total: Total,
    /// The roots that count: a scanned one does only if nothing else keeps its object alive.
    pub(super) roots: Vec<Node>,
}

impl Liveness {
    pub fn of(graph: &Graph) -> Self {
        let _task = Task::start("Marking live objects", 0);
        let mut live = NodeSet::new(graph.len());
        let mut roots = graph.precise_roots();
        graph.flood(roots.iter().copied(), &mut live);
        let scanned = graph.scanned_roots(&live);
        graph.flood(scanned.iter().copied(), &mut live);
        roots.extend(scanned);
        let total = graph.total(live.iter());
        Self { live, total, roots }
    }

    #[inline]
    pub fn is_live(&self, node: Node) -> bool {
        self.live.contains(node)
    }

    /// What would be freed if all of `nodes` were. It costs one walk of the graph.
    pub fn retained_by(&self, graph: &Graph, nodes: &[Node]) -> Total {
        let mut seen = NodeSet::of(graph.len(), nodes.iter().copied());
        let removed = graph.total(seen.iter().filter(|&node| self.is_live(node)));
        graph.flood(self.roots.iter().copied(), &mut seen);
        let lost = graph.total(self.live.iter().filter(|&node| !seen.contains(node)));
        removed + lost
    }
}

impl Fact for Liveness {
    fn compute(session: &Session) -> Result<Self, Unavailable> {
        Ok(Self::of(session.heap_graph()?.graph))
    }
}

impl Graph {
    /// Adds to `seen` all that `starts` reach without passing through a node already in it.
    pub fn flood(&self, starts: impl IntoIterator<Item = Node>, seen: &mut NodeSet) {
        // Level by level, the loads of one step do not wait for those of the last.
        let mut level: Vec<Node> = starts
            .into_iter()
            .filter(|&node| seen.insert(node))
            .collect();
        let mut next = Vec::new();
        let mut steps = 0;
        while !level.is_empty() {
            for node in level.drain(..) {
                steps += 1;
                now_and_then(steps);
                next.extend(
                    self.targets(node)
                        .iter()
                        .filter(|&&target| seen.insert(target)),
                );
            }
            std::mem::swap(&mut level, &mut next);
        }
    }

    /// All that `starts` reach, themselves included, without passing through any of `avoiding`.
    pub fn reached_from(&self, starts: &[Node], avoiding: &[Node]) -> Total {
        let avoided = NodeSet::of(self.len(), avoiding.iter().copied());
        let mut seen = avoided.clone();
        self.flood(starts.iter().copied(), &mut seen);
        self.total(seen.iter().filter(|&node| !avoided.contains(node)))
    }

    pub fn total(&self, nodes: impl IntoIterator<Item = Node>) -> Total {
        let each = nodes.into_iter().map(|node| Total::one(self.size(node)));
        each.fold(Total::default(), |sum, one| sum + one)
    }
}
