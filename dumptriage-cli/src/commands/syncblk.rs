use dumptriage::Session;

use crate::failure::Failure;
use crate::output::Output;

#[derive(clap::Args)]
pub struct Args {}

pub fn run(_args: &Args, _session: &Session, _out: &mut Output) -> Result<(), Failure> {
    Err(Failure::Internal("syncblk is not built yet".into()))
}
