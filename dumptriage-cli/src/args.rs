//! The command line.

use std::num::NonZeroUsize;
use std::path::PathBuf;

use dumptriage::Options;

use crate::commands::Command;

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
