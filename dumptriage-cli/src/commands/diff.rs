use crate::args::Common;
use crate::failure::Failure;
use crate::output::Output;

#[derive(clap::Args)]
pub struct Args {}

pub fn run(_args: &Args, _common: &Common, _out: &mut Output) -> Result<(), Failure> {
    Err(Failure::Internal("diff is not built yet".into()))
}
