//! Prints a dump's verdict, with each effect beneath its cause.
//!
//! `cargo run --example triage -- DUMP`

use dumptriage::{Config, Options, Session};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let path = std::env::args_os().nth(1).ok_or("usage: triage DUMP")?;
    let report = Session::open(path, &Options::default())?.triage(&Config::default());

    println!("{}", report.verdict.status.name());
    for finding in &report.findings {
        let indent = "  ".repeat(finding.depth(&report.findings));
        println!("{indent}{}: {}", finding.rule, finding.title);
    }
    Ok(())
}
