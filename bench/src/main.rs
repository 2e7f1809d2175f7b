//! The benchmark: `bench/run [SECTION…]`. Each target is a ratio of measurements from one run.

mod inputs;
mod measure;
mod sections;

use std::path::PathBuf;
use std::process::ExitCode;

use sections::SECTIONS;

/// Where the binary and the inputs are, and how the targets have fared.
pub struct Bench {
    binary: PathBuf,
    folder: PathBuf,
    missed: usize,
}

impl Bench {
    /// Prints one row of the results.
    fn target(&mut self, what: &str, value: f64, most: f64, unit: &str, detail: String) {
        let outcome = if value <= most { "met" } else { "MISSED" };
        self.missed += usize::from(value > most);
        println!("| {what} | {value:.2} {unit} | {most} | {outcome} | {detail} |");
    }

    fn ratio(&mut self, what: &str, seconds: f64, against: f64, most: f64) {
        self.target(
            what,
            seconds / against,
            most,
            "times",
            format!("{seconds:.3} s against {against:.3} s"),
        );
    }
}

fn main() -> ExitCode {
    let wanted: Vec<String> = std::env::args().skip(1).collect();
    let names = SECTIONS.map(|(name, _)| name);
    if let Some(unknown) = wanted.iter().find(|name| !names.contains(&name.as_str())) {
        eprintln!("no section {unknown}; there are {}", names.join(", "));
        return ExitCode::from(2);
    }
    let binary = std::env::current_exe()
        .expect("its own path")
        .with_file_name("dumptriage");
    let folder = binary.parent().expect("a folder").with_file_name("bench");
    std::fs::create_dir_all(&folder).expect("a folder for the inputs");

    let mut bench = Bench {
        binary,
        folder,
        missed: 0,
    };
    println!("| Measurement | Result | At most | | Detail |\n|---|---|---|---|---|");
    let chosen = SECTIONS
        .into_iter()
        .filter(|(name, _)| wanted.is_empty() || wanted.iter().any(|wanted| wanted == name));
    let skipped = chosen
        .filter(|(_, section)| section(&mut bench).is_none())
        .count();
    println!("\n{} missed, {skipped} sections skipped", bench.missed);
    ExitCode::from(u8::from(bench.missed + skipped > 0))
}
