//! Self-contained pages and pictures. Every value reaches them through a template that escapes it.

mod flame;

use askama::Template;

pub use flame::flame_svg;

use crate::failure::Failure;
use crate::output::printable;

fn render(template: &impl Template) -> Result<String, Failure> {
    template
        .render()
        .map_err(|error| Failure::Internal(error.to_string()))
}

/// `raw` with the characters that XML forbids, or that would hide other text, spelled out.
fn text(raw: &str) -> String {
    printable(raw).replace(['\u{fffe}', '\u{ffff}'], "\u{fffd}")
}
