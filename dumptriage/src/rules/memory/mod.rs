//! Leaks, pins and fragmentation of the managed heap.

use super::Rule;

pub(super) const RULES: &[Rule] = &[];
