//! Immediate dominators: Lengauer and Tarjan's semidominators, then nearest common ancestors.
//!
//! Vertices are numbered in depth-first order from 0, the root of all roots. Both stages take
//! O(m log n) on any graph, and nothing recurses.

use rayon::prelude::*;

use super::{Edges, Graph, NONE, Node, NodeSet, now_and_then};

/// The dominator tree of a graph's live nodes.
pub struct Tree {
    /// The node of each vertex.
    pub nodes: Vec<Node>,
    /// The immediate dominator of each vertex, which always has a lower number.
    pub dominators: Vec<u32>,
    /// Leaves with one referrer. They are most of a heap, and get no vertex of their own.
    pub peeled: NodeSet,
    /// The vertex of each node, or that of its referrer if it is peeled; `NONE` if it is dead.
    pub vertices: Vec<u32>,
}

pub fn dominator_tree(graph: &Graph) -> Tree {
    let peeled = private_leaves(graph);
    let Search {
        nodes,
        parents,
        vertices,
        mut other_edges,
    } = Search::of(graph, &peeled);
    other_edges
        .par_iter_mut()
        .for_each(|(to, _)| *to = vertices[*to as usize]);

    // An edge from an ancestor bounds the semidominator at once; only the rest are kept.
    let mut semis = parents.clone();
    other_edges.retain(|&(to, from)| {
        if from < to {
            semis[to as usize] = semis[to as usize].min(from);
        }
        from > to
    });
    let predecessors = Edges::from_pairs(nodes.len(), || other_edges.iter().copied());
    drop(other_edges);

    lower_semidominators(&parents, &predecessors, &mut semis);
    drop(predecessors);
    Tree {
        nodes,
        dominators: common_ancestors(parents, &semis),
        peeled,
        vertices,
    }
}

fn private_leaves(graph: &Graph) -> NodeSet {
    let (mut once, mut twice) = (NodeSet::new(graph.len()), NodeSet::new(graph.len()));
    let roots = graph.roots.iter().map(|root| &root.node);
    roots.chain(&graph.edges.targets).for_each(|&node| {
        if !once.insert(node) {
            twice.insert(node);
        }
    });
    let is_private_leaf = |&node: &Node| graph.targets(node).is_empty() && !twice.contains(node);
    NodeSet::of(graph.len(), graph.nodes().filter(is_private_leaf))
}

struct Search {
    nodes: Vec<Node>,
    parents: Vec<u32>,
    vertices: Vec<u32>,
    /// The edges outside the search tree, as (target node, source vertex).
    other_edges: Vec<(u32, u32)>,
}

impl Search {
    fn of(graph: &Graph, peeled: &NodeSet) -> Self {
        let mut search = Self {
            nodes: vec![NONE],
            parents: vec![0],
            vertices: vec![NONE; graph.len()],
            other_edges: Vec::new(),
        };
        let mut seen = NodeSet::new(graph.len());
        search.descend(graph, &graph.precise_roots(), peeled, &mut seen);
        search.descend(graph, &graph.scanned_roots(&seen), peeled, &mut seen);
        search
    }

    fn descend(&mut self, graph: &Graph, roots: &[Node], peeled: &NodeSet, seen: &mut NodeSet) {
        let mut stack = vec![(0, roots)];
        while let Some((mut vertex, mut targets)) = stack.pop() {
            while let &[target, ref rest @ ..] = targets {
                targets = rest;
                if !seen.insert(target) {
                    self.other_edges.push((target, vertex));
                } else if peeled.contains(target) {
                    self.vertices[target as usize] = vertex;
                } else {
                    now_and_then(self.nodes.len());
                    if !rest.is_empty() {
                        stack.push((vertex, rest));
                    }
                    self.parents.push(vertex);
                    vertex = self.nodes.len() as u32;
                    self.nodes.push(target);
                    self.vertices[target as usize] = vertex;
                    targets = graph.targets(target);
                }
            }
        }
    }
}

/// A vertex in the forest of those already handled.
#[derive(Clone, Copy)]
struct Link {
    ancestor: u32,
    /// The lowest semidominator from this vertex up to just below `ancestor`.
    lowest: u32,
}

/// Lowers `semis` by the edges from higher vertices, which `predecessors` lists.
fn lower_semidominators(parents: &[u32], predecessors: &Edges, semis: &mut [u32]) {
    const BATCH: u32 = 64;
    let mut links: Vec<Link> = parents
        .iter()
        .map(|&ancestor| Link {
            ancestor,
            lowest: NONE,
        })
        .collect();
    let mut path = Vec::new();
    for vertex in (1..parents.len() as u32).rev() {
        now_and_then(vertex as usize);
        if vertex % BATCH == BATCH - 1 {
            // Predecessors lie all over memory. Loaded together, their cache misses overlap.
            let (first, end) = (vertex + 1 - BATCH, vertex + 1);
            let offsets = &predecessors.offsets;
            let coming = &predecessors.targets
                [offsets[first as usize] as usize..offsets[end as usize] as usize];
            let ancestors = coming
                .iter()
                .map(|&from| links[links[from as usize].ancestor as usize].ancestor);
            std::hint::black_box(ancestors.fold(0, |all, one| all ^ one));
        }
        let mut semi = semis[vertex as usize];
        for &from in predecessors.of(vertex) {
            let mut at = from;
            while links[at as usize].ancestor > vertex {
                path.push(at);
                at = links[at as usize].ancestor;
            }
            let mut top = links[at as usize];
            while let Some(below) = path.pop() {
                top.lowest = top.lowest.min(links[below as usize].lowest);
                links[below as usize] = top;
            }
            semi = semi.min(top.lowest);
        }
        semis[vertex as usize] = semi;
        links[vertex as usize].lowest = semi;
    }
}

/// Turns each parent into the nearest of its dominators that is not below the semidominator.
///
/// Climbing one step at a time is quadratic on a list whose nodes are also in an array, so each
/// vertex keeps a skew-binary jump pointer.
fn common_ancestors(mut tree: Vec<u32>, semis: &[u32]) -> Vec<u32> {
    struct Jump {
        to: u32,
        length: u32,
    }
    let mut jumps = Vec::with_capacity(tree.len());
    jumps.push(Jump { to: 0, length: 0 });
    for vertex in 1..tree.len() {
        now_and_then(vertex);
        let (mut at, semi) = (tree[vertex], semis[vertex]);
        while at > semi {
            let far = jumps[at as usize].to;
            at = if far > semi { far } else { tree[at as usize] };
        }
        tree[vertex] = at;
        let first = &jumps[at as usize];
        let second = &jumps[first.to as usize];
        jumps.push(if first.length == second.length {
            Jump {
                to: second.to,
                length: 2 * first.length + 1,
            }
        } else {
            Jump { to: at, length: 1 }
        });
    }
    tree
}
