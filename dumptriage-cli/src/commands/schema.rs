use dumptriage::Report;

use crate::failure::Failure;
use crate::output::Output;

/// Print the JSON Schema of the triage report
#[derive(clap::Args)]
#[command(after_help = "Example:\n  dumptriage schema > report.schema.json")]
pub struct Args {}

pub fn run(out: &mut Output) -> Result<(), Failure> {
    out.json = true;
    Ok(out.emit(&Report::schema(), |_, _| Ok(()))?)
}
