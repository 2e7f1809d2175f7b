//! Self-contained pages and pictures. Every value reaches them through a template that escapes it.

mod cycle;
mod diff;
mod flame;
mod memory;
mod page;
mod paths;
mod scan;
mod segments;
mod stacks;
mod table;
mod triage;

use askama::Template;

pub use diff::diff;
pub use flame::flame_svg;
pub use scan::scan;
pub use triage::triage;

use crate::failure::Failure;
use crate::output::{printable, shortened};

/// A name in a picture or a table is shortened to this, which keeps the page small.
const NAME_COLUMNS: usize = 240;

fn render(template: &impl Template) -> Result<String, Failure> {
    template
        .render()
        .map_err(|error| Failure::Internal(error.to_string()))
}

/// `raw` with the characters that XML forbids, or that would hide other text, spelled out.
fn text(raw: &str) -> String {
    printable(raw).replace(['\u{fffe}', '\u{ffff}'], "\u{fffd}")
}

fn name(raw: &str) -> String {
    shortened(&text(raw), NAME_COLUMNS)
}
