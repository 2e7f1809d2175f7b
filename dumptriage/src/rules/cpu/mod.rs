//! Threads that burn CPU.

use super::Rule;

pub(super) const RULES: &[Rule] = &[];
