//! Memory outside the managed heap.

use super::Rule;

pub(super) const RULES: &[Rule] = &[];
