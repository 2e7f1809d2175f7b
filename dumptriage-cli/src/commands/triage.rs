use std::io::Write;

use dumptriage::Session;

use crate::args::ReportFlags;
use crate::failure::Failure;
use crate::html;
use crate::output::Output;
use crate::render::{markdown, report};

/// What is wrong, the proof and the fix (the default command)
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  dumptriage app.dmp
  dumptriage app.dmp --markdown > ticket.md
  dumptriage app.dmp --json --config dumptriage.toml --fail-on warning")]
pub struct Args {
    /// Also list how every rule ended, with its numbers and thresholds
    #[arg(long)]
    checks: bool,
    #[command(flatten)]
    flags: ReportFlags,
}

pub fn run(args: &Args, session: &Session, out: &mut Output) -> Result<(), Failure> {
    let flags = &args.flags;
    let report = session.triage(&flags.config()?);
    flags.write_html(|| html::triage(&report, session))?;
    // Before anything is printed, so that a closed pipe cannot lose the exit code.
    flags.gate(report.failing_severities(), out);
    out.gaps_shown(&session.gaps());
    let path = session.path();
    let name = path
        .file_name()
        .unwrap_or(path.as_os_str())
        .to_string_lossy();
    if flags.markdown {
        out.raw()
            .write_all(markdown::report(&report, &name).as_bytes())?;
    } else {
        out.emit(&report, |out, _| {
            report::text(&report, &name, args.checks, out)
        })?;
    }
    Ok(())
}
