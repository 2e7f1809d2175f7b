use dumptriage::Session;
use dumptriage::dump::DumpInfo;

use crate::failure::Failure;
use crate::output::Output;

/// The dump's format, system and process
#[derive(clap::Args)]
pub struct Args {}

pub fn run(_args: &Args, session: &Session, out: &mut Output) -> Result<(), Failure> {
    let info = session.get::<DumpInfo>()?;
    Ok(out.emit(&serde_json::json!({ "dump": info }), |out, _| {
        out.line(info.description())
    })?)
}
