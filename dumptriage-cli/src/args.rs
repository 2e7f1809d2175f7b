//! The command line.

use std::num::NonZeroUsize;
use std::path::PathBuf;

use dumptriage::Options;
use dumptriage::config::Config;
use dumptriage::report::Severity;

use crate::commands::Command;
use crate::failure::Failure;
use crate::output::Output;

#[derive(clap::Parser)]
#[command(name = "dumptriage", version, about)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
    #[command(flatten)]
    pub common: Common,
}

#[derive(clap::Args, Clone)]
#[command(next_help_heading = "Common options")]
pub struct Common {
    /// Print JSON
    #[arg(long, global = true)]
    pub json: bool,
    /// A folder of assemblies, PDBs or executables, for what the dump lacks; repeatable
    #[arg(long, global = true, value_name = "DIR")]
    pub binaries: Vec<PathBuf>,
    /// Show only the first N rows of each list
    #[arg(long, global = true, value_name = "N")]
    pub top: Option<usize>,
    /// Threads or processes to use [default: all cores]
    #[arg(long, global = true, value_name = "N")]
    pub jobs: Option<NonZeroUsize>,
    /// No progress and no warnings
    #[arg(long, global = true)]
    pub quiet: bool,
}

impl Common {
    pub fn options(&self) -> Options {
        let mut options = Options::default();
        options.binaries.clone_from(&self.binaries);
        options
    }
}

/// The flags of the commands that give a verdict.
#[derive(clap::Args, Clone, Default)]
#[command(next_help_heading = "Report options", about = None, long_about = None)]
pub struct ReportFlags {
    /// Also write a self-contained page to FILE
    #[arg(long, value_name = "FILE")]
    pub html: Option<PathBuf>,
    /// Print Markdown, for a ticket
    #[arg(long, conflicts_with = "json")]
    pub markdown: bool,
    /// Thresholds, rules turned off, accepted findings and budgets (TOML)
    #[arg(long, value_name = "FILE")]
    pub config: Option<PathBuf>,
    /// Exit with 1 if a finding is this severe or worse
    #[arg(long, value_name = "SEVERITY", value_parser = severity_parser(), ignore_case = true)]
    pub fail_on: Option<Severity>,
    /// Show heap strings, arguments and unmasked messages; they may hold secrets
    #[arg(long)]
    pub show_strings: bool,
}

fn severity_parser() -> impl clap::builder::TypedValueParser<Value = Severity> {
    use clap::builder::{PossibleValuesParser, TypedValueParser};
    const ALL: [Severity; 3] = [Severity::Info, Severity::Warning, Severity::Critical];
    PossibleValuesParser::new(ALL.map(Severity::name)).try_map(|name| {
        let named = |severity: &Severity| severity.name().eq_ignore_ascii_case(&name);
        ALL.into_iter().find(named).ok_or("not a severity")
    })
}

impl ReportFlags {
    pub fn config(&self) -> Result<Config, Failure> {
        let mut config = Config::default();
        config.show_strings = self.show_strings;
        Ok(config)
    }

    /// Sets exit code 1 if one of `severities` reaches `--fail-on`.
    pub fn gate(&self, severities: impl IntoIterator<Item = Severity>, out: &mut Output) {
        if self.fail_on.is_some() && severities.into_iter().max() >= self.fail_on {
            out.exit_code = 1;
        }
    }

    /// Writes the page to the `--html` file, if one was asked for.
    pub fn write_html(
        &self,
        page: impl FnOnce() -> Result<String, Failure>,
    ) -> Result<(), Failure> {
        let Some(path) = &self.html else {
            return Ok(());
        };
        std::fs::write(path, page()?)
            .map_err(|error| Failure::Usage(format!("cannot write {}: {error}", path.display())))
    }
}
