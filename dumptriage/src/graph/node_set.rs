//! Sets of nodes, at one bit each.

use super::Node;

#[derive(Clone)]
pub struct NodeSet(Vec<u64>);

impl NodeSet {
    /// An empty set with room for the nodes below `len`.
    pub fn new(len: usize) -> Self {
        Self(vec![0; len.div_ceil(64)])
    }

    pub fn of(len: usize, nodes: impl IntoIterator<Item = Node>) -> Self {
        let mut set = Self::new(len);
        for node in nodes {
            set.insert(node);
        }
        set
    }

    #[inline]
    pub fn contains(&self, node: Node) -> bool {
        self.0[node as usize / 64] >> (node % 64) & 1 != 0
    }

    /// Returns whether `node` is new to the set.
    #[inline]
    pub fn insert(&mut self, node: Node) -> bool {
        let word = &mut self.0[node as usize / 64];
        let before = *word;
        *word |= 1 << (node % 64);
        *word != before
    }

    pub fn remove(&mut self, node: Node) {
        self.0[node as usize / 64] &= !(1 << (node % 64));
    }

    pub fn count(&self) -> u64 {
        self.0.iter().map(|word| u64::from(word.count_ones())).sum()
    }

    /// In ascending order.
    pub fn iter(&self) -> impl Iterator<Item = Node> + '_ {
        self.0.iter().enumerate().flat_map(|(index, &word)| {
            let mut rest = word;
            std::iter::from_fn(move || {
                let bit = (rest != 0).then(|| rest.trailing_zeros())?;
                rest &= rest - 1;
                Some(index as Node * 64 + bit)
            })
        })
    }
}
