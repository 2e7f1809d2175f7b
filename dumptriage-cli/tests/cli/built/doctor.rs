//! `doctor --json` is safe to attach to a bug report, and names the check that failed.

use dump_builder::{Cpu, Version, scenario};
use serde_json::Value;
use test_support::dumptriage;

use super::{Setup, rows};
use crate::damage::copy::DumpCopy;

fn strings<'v>(value: &'v Value, found: &mut Vec<&'v str>) {
    match value {
        Value::String(text) => found.push(text),
        Value::Array(items) => items.iter().for_each(|item| strings(item, found)),
        Value::Object(members) => {
            found.extend(members.keys().map(String::as_str));
            members.values().for_each(|member| strings(member, found));
        }
        _ => {}
    }
}

#[track_caller]
fn assert_impersonal(layout: &Value, private: &[&str]) {
    let mut found = Vec::new();
    strings(layout, &mut found);
    assert!(
        found.len() > 30,
        "too little to add a layout from: {layout}"
    );
    for text in found {
        assert!(!text.contains(['/', '\\']), "a path: {text}");
        assert!(
            !private.iter().any(|word| text.contains(word)),
            "user data: {text}"
        );
    }
}

#[test]
fn it_holds_no_user_data() {
    let private = [
        "Lab",
        "Zoo",
        "Socket",
        "daemon",
        "allocator",
        "héllo",
        "W3SVC",
        "host.exe",
        "a-to-b",
    ];
    for name in [
        "linux-x64-net8-wks-heap-zoo",
        "linux-x64-net10-wks-heap-deadlock",
        "win-x64-net3-wks-full-socket-pool",
    ] {
        let dump = test_support::dump(name).unwrap();
        assert_impersonal(
            &dumptriage!("doctor", dump.path(), "--json")
                .success()
                .json(),
            &private,
        );
    }
    assert_impersonal(
        &Setup::new(Version::Framework48, Cpu::X86)
            .build(scenario::zoo)
            .json("doctor", &[]),
        &private,
    );
}

#[test]
fn a_layout_that_fails_its_proof_gives_the_check_and_no_numbers() {
    const HEADER: u64 = 0x1000;
    let dump = Setup::new(Version::Framework48, Cpu::X64).build(scenario::zoo);
    let copy = DumpCopy::of(&dump.path);
    for (start, _) in &dump.truth.segments {
        copy.erase(start - HEADER..*start);
    }
    let layout = dumptriage!("doctor", copy.path, "--json").exits(3).json();
    let failed = rows(&layout["layout"]["checks"])
        .iter()
        .find(|check| check["outcome"] == "failed");
    assert_eq!(failed.unwrap()["name"], "generation table");
    assert_impersonal(&layout, &["Lab"]);
    let statistics = dumptriage!("dumpheap", copy.path, "--stat").exits(3);
    assert!(
        statistics.stderr.contains("generation table") && !statistics.stdout.contains("System.")
    );
    let report = dumptriage!("triage", copy.path, "--json").exits(3).json();
    assert_eq!(report["verdict"]["status"], "inconclusive");
}
