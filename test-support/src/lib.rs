//! Runs the binary, finds the test corpus and dumps real processes.
//!
//! A function that returns `None` has already printed why the test is skipped.

mod cache;
mod corpus;
mod environment;
mod lab;
mod run;

pub use corpus::{TestDump, all_dumps, corpus_file, dump, unpacked};
pub use environment::{Dotnet, skip, tool, workspace_root};
pub use lab::{DumpKind, Lab, Running};
pub use run::{Run, binary, run};
