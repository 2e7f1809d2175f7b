//! Real dumps of the lab program on .NET 10, for Linux arm64 and Windows x64.
//!
//! `DUMPTRIAGE_PLATFORMS` names a folder of full dumps `PLATFORM/SCENARIO.dmp`. No DAC for them was
//! at hand, so the oracle is the DAC's account of the same scenario on Linux x64.

use std::path::PathBuf;

use serde_json::Value;
use test_support::dumptriage;

use super::{lab_types, rows};

const ARM64: &str = "linux-arm64";
const WINDOWS: &str = "win-x64";
const BOTH: &[&str] = &[ARM64, WINDOWS];

fn dumps(platforms: &[&str], scenario: &str) -> Vec<PathBuf> {
    let folder = test_support::required_folder("DUMPTRIAGE_PLATFORMS");
    let dump = |platform| Some(folder.as_ref()?.join(format!("{platform}/{scenario}.dmp")));
    platforms.iter().filter_map(dump).collect()
}

fn on_x64(scenario: &str) -> Option<Value> {
    Some(test_support::dump(&format!("linux-x64-net10-{scenario}"))?.expected())
}

#[test]
fn the_heap_is_whole_and_has_the_objects_of_the_x64_run() {
    for (scenario, twin) in [
        ("zoo", "wks-heap-zoo"),
        ("svr-zoo", "svr-heap-zoo"),
        ("deadlock", "wks-heap-deadlock"),
    ] {
        let Some(expected) = on_x64(twin) else { return };
        for dump in dumps(BOTH, scenario) {
            let found = dumptriage!("dumpheap", dump, "--stat", "--json")
                .success()
                .json();
            assert_eq!(lab_types(&found), lab_types(&expected), "{dump:?}");
            let doctor = dumptriage!("doctor", dump).success();
            assert!(!doctor.stdout.contains("failed"), "{}", doctor.stdout);
        }
    }
}

#[test]
fn stacks_have_the_methods_of_the_x64_run() {
    let Some(expected) = on_x64("wks-heap-deadlock") else {
        return;
    };
    let stacks = |answer: &Value| {
        let of_bank = |thread: &Value| -> Vec<String> {
            let frames = thread["frames"].as_array().into_iter().flatten();
            let methods = frames.filter_map(|frame| frame.as_str().or(frame["method"].as_str()));
            methods
                .filter(|method| method.starts_with("Lab.Bank"))
                .map(str::to_owned)
                .collect()
        };
        let mut stacks: Vec<_> = rows(&answer["threads"])
            .iter()
            .map(of_bank)
            .filter(|stack| !stack.is_empty())
            .collect();
        stacks.sort();
        stacks
    };
    for dump in dumps(BOTH, "deadlock") {
        let found = stacks(&dumptriage!("threads", dump, "--json").success().json());
        assert_eq!(found.len(), 8, "{dump:?}");
        assert_eq!(found, stacks(&expected), "{dump:?}");
    }
}

#[test]
fn each_scenario_gets_its_verdict() {
    #[rustfmt::skip]
    let verdicts = [
        (BOTH, "zoo", None, ""),
        (BOTH, "healthy", None, ""),
        (BOTH, "event-leak", Some("event-handler-leak"), "Theme.Changed"),
        (BOTH, "deadlock", Some("deadlock"), "Lab.Bank.Transfer"),
        (BOTH, "finalizer-blocked", Some("finalizer-blocked"), "StuckHandle.Gate"),
        (BOTH, "spin", Some("hot-loop"), "Lab.Planner.Solve"),
        (&[WINDOWS], "survivor", None, ""),
        (&[WINDOWS], "socket-pool", Some("unbounded-collection"), "HttpSocketTokenPool.Tokens"),
        (&[WINDOWS], "static-cache", Some("static-cache-growth"), "SessionCache.ById"),
        (&[WINDOWS], "timer-leak", Some("timer-leak"), "Poller"),
        (&[ARM64], "crash", Some("unhandled-exception"), "Lab.Orders.Price"),
        (&[ARM64], "null", Some("unhandled-exception"), "NullReferenceException"),
        (&[ARM64], "fail-fast", Some("unhandled-exception"), "FailFast in Lab.Ledger.GiveUp"),
        (&[ARM64], "recursion", Some("stack-overflow"), "Lab.Ledger.Walk"),
        (&[ARM64], "wild-write", Some("native-crash"), "0x123456789000 in Lab.Ledger.Poke"),
        (&[ARM64], "abort", Some("native-crash"), "libc.so.6!abort"),
        (&[ARM64], "double-free", Some("heap-corruption"), "libc.so.6!abort"),
    ];
    for (platforms, scenario, cause, words) in verdicts {
        for dump in dumps(platforms, scenario) {
            let report = dumptriage!("triage", dump, "--json").success().json();
            assert_eq!(report["completeness"]["complete"], true, "{dump:?}");
            assert_eq!(report["verdict"]["cause"].as_str(), cause, "{dump:?}");
            let finding = report["findings"][0].to_string();
            assert!(finding.contains(words), "{dump:?}: {finding}");
        }
    }
}
