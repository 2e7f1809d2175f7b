//! What changed between dumps of one program, and who holds what grew.

pub(crate) const RULES: &[crate::rules::Rule] = &[];
