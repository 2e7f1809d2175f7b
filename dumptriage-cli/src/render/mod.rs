//! Renderings that more than one command uses.

pub mod markdown;
pub mod report;
pub mod rule_page;
