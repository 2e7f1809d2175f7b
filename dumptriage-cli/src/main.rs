//! The `dumptriage` command.

mod args;
mod commands;
mod failure;
mod html;
mod output;
mod render;

use std::process::ExitCode;

use clap::Parser;

fn main() -> ExitCode {
    let cli = args::Cli::parse();
    let mut out = output::Output::new(&cli.common);
    let result = cli.command.run(&cli.common, &mut out);
    match result.and_then(|()| Ok(out.flush()?)) {
        Ok(()) => out.exit_code.into(),
        Err(failure) => {
            eprintln!("dumptriage: {}", output::printable(&failure.to_string()));
            failure.exit_code().into()
        }
    }
}
