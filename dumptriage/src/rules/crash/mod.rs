//! Why the process died.

use super::Rule;

pub(super) const RULES: &[Rule] = &[];
