//! Timing a command, and watching its memory.

use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};
use std::{fs, thread};

/// Short commands are run again until they have had this long, or this many runs.
const ENOUGH_TIME: f64 = 12.0;
const MOST_RUNS: usize = 9;
const LEAST_RUNS: usize = 3;

fn start(command: &mut Command) -> Child {
    command
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .spawn()
        .unwrap_or_else(|error| panic!("{command:?}: {error}"))
}

/// The wall time of one run, in seconds.
pub fn once(command: &mut Command) -> f64 {
    let started = Instant::now();
    let status = start(command).wait().unwrap();
    assert!(status.success(), "{command:?}: {status}");
    started.elapsed().as_secs_f64()
}

/// The median wall time of several runs, in seconds. The median also passes over a cold first run.
pub fn seconds(command: &mut Command) -> f64 {
    let mut times = Vec::new();
    while times.len() < LEAST_RUNS
        || times.len() < MOST_RUNS && times.iter().sum::<f64>() < ENOUGH_TIME
    {
        times.push(once(command));
    }
    times.sort_by(f64::total_cmp);
    times[times.len() / 2]
}

/// The most anonymous memory seen in one run, in bytes: what is resident beside mapped files.
pub fn peak_memory(command: &mut Command) -> f64 {
    let mut child = start(command);
    let path = format!("/proc/{}/status", child.id());
    let mut peak = 0.0f64;
    while child.try_wait().unwrap().is_none() {
        let status = fs::read_to_string(&path).unwrap_or_default();
        let line = status
            .lines()
            .find_map(|line| line.strip_prefix("RssAnon:"));
        let kilobytes = line.and_then(|line| line.trim_end_matches("kB").trim().parse().ok());
        peak = peak.max(kilobytes.unwrap_or(0.0) * 1024.0);
        thread::sleep(Duration::from_millis(2));
    }
    assert!(child.wait().unwrap().success(), "{command:?}");
    peak
}
