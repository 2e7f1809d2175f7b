//! Threads that wait.

use super::Rule;

pub(super) const RULES: &[Rule] = &[];
