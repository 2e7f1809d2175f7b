//! Object sizes, in four bytes each.

use std::collections::BTreeMap;

use super::Node;

/// The size of every node.
#[derive(Clone, Default)]
pub struct Sizes {
    small: Vec<u32>,
    large: BTreeMap<Node, u64>,
}

impl Sizes {
    /// Stands in `small` for a size that does not fit there.
    pub const LARGE: u32 = u32::MAX;

    /// `large` has the size of each node whose entry in `small` is [`Self::LARGE`].
    pub fn new(small: Vec<u32>, large: impl IntoIterator<Item = (Node, u64)>) -> Self {
        Self {
            small,
            large: large.into_iter().collect(),
        }
    }

    pub fn len(&self) -> usize {
        self.small.len()
    }

    pub fn is_empty(&self) -> bool {
        self.small.is_empty()
    }

    #[inline]
    pub fn get(&self, node: Node) -> u64 {
        match self.small[node as usize] {
            Self::LARGE => self.large.get(&node).copied().unwrap_or(Self::LARGE.into()),
            size => size.into(),
        }
    }

    #[inline]
    pub fn set(&mut self, node: Node, size: u64) {
        let small = u32::try_from(size).unwrap_or(Self::LARGE);
        self.small[node as usize] = small;
        if small == Self::LARGE {
            self.large.insert(node, size);
        }
    }

    #[inline]
    pub fn push(&mut self, size: u64) {
        self.small.push(0);
        self.set(self.small.len() as Node - 1, size);
    }
}

impl FromIterator<u64> for Sizes {
    fn from_iter<I: IntoIterator<Item = u64>>(iter: I) -> Self {
        let mut sizes = Self::default();
        iter.into_iter().for_each(|size| sizes.push(size));
        sizes
    }
}
