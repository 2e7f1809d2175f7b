//! Why a process burns CPU.

mod dictionary_corruption;
mod exception_storm;
mod gc_pressure;
mod hot_loop;
mod regex_backtracking;

use super::Rule;

pub(super) const RULES: &[Rule] = &[
    dictionary_corruption::RULE,
    regex_backtracking::RULE,
    gc_pressure::RULE,
    exception_storm::RULE,
    hot_loop::RULE,
];
