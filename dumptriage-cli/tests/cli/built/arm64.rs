//! Real dumps of the lab program on .NET 10 for Linux arm64.
//!
//! `DUMPTRIAGE_ARM64` names a folder with a full dump `SCENARIO.dmp` for each scenario below. No DAC
//! for them was at hand, so the oracle is the DAC's account of the same scenario on x64.

use std::path::PathBuf;

use serde_json::Value;
use test_support::dumptriage;

use super::{lab_types, rows};

fn dump(scenario: &str) -> Option<PathBuf> {
    Some(test_support::required_folder("DUMPTRIAGE_ARM64")?.join(format!("{scenario}.dmp")))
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
        let (Some(dump), Some(expected)) = (dump(scenario), on_x64(twin)) else {
            return;
        };
        let found = dumptriage!("dumpheap", dump, "--stat", "--json")
            .success()
            .json();
        assert_eq!(lab_types(&found), lab_types(&expected), "{scenario}");
        let doctor = dumptriage!("doctor", dump).success();
        assert!(!doctor.stdout.contains("failed"), "{}", doctor.stdout);
    }
}

#[test]
fn stacks_have_the_methods_of_the_x64_run() {
    let (Some(dump), Some(expected)) = (dump("deadlock"), on_x64("wks-heap-deadlock")) else {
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
    let found = stacks(&dumptriage!("threads", dump, "--json").success().json());
    assert_eq!(found.len(), 8);
    assert_eq!(found, stacks(&expected));
}

#[test]
fn each_scenario_gets_its_verdict() {
    #[rustfmt::skip]
    let verdicts = [
        ("zoo", None, ""),
        ("healthy", None, ""),
        ("event-leak", Some("event-handler-leak"), "Theme.Changed"),
        ("deadlock", Some("deadlock"), "Lab.Bank.Transfer"),
        ("finalizer-blocked", Some("finalizer-blocked"), "StuckHandle.Gate"),
        ("spin", Some("hot-loop"), "Lab.Planner.Solve"),
        ("crash", Some("unhandled-exception"), "Lab.Orders.Price"),
        ("null", Some("unhandled-exception"), "NullReferenceException"),
        ("fail-fast", Some("unhandled-exception"), "FailFast in Lab.Ledger.GiveUp"),
        ("recursion", Some("stack-overflow"), "Lab.Ledger.Walk"),
        ("wild-write", Some("native-crash"), "0x123456789000 in Lab.Ledger.Poke"),
        ("abort", Some("native-crash"), "libc.so.6!abort"),
        ("double-free", Some("heap-corruption"), "libc.so.6!abort"),
    ];
    for (scenario, cause, words) in verdicts {
        let Some(dump) = dump(scenario) else { return };
        let report = dumptriage!("triage", dump, "--json").success().json();
        assert_eq!(report["completeness"]["complete"], true, "{scenario}");
        assert_eq!(report["verdict"]["cause"].as_str(), cause, "{scenario}");
        let finding = report["findings"][0].to_string();
        assert!(finding.contains(words), "{scenario}: {finding}");
    }
}
