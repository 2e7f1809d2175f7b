//! Every runtime layout gives the heap that was put in it, whatever the seed moved.

use std::collections::BTreeMap;

use dump_builder::{Cpu, Gc, Tally, Version, scenario};
use serde_json::json;

use super::{Built, SERVER, Setup, number, rows};

/// Both widths under both collectors, each with `seeds` different layouts.
fn setups(version: Version, seeds: u64) -> impl Iterator<Item = Setup> {
    let machines = [
        (Cpu::X64, Gc::Workstation),
        (Cpu::X86, Gc::Workstation),
        (Cpu::X64, SERVER),
        (Cpu::X86, SERVER),
    ];
    (0..).zip(machines).flat_map(move |(index, (cpu, gc))| {
        (index * seeds..(index + 1) * seeds).map(move |seed| Setup {
            gc,
            seed,
            ..Setup::new(version, cpu)
        })
    })
}

#[test]
fn framework_40() {
    setups(Version::Framework40, 1).for_each(|setup| check_zoo(&setup.build(scenario::zoo), setup));
}

#[test]
fn framework_45() {
    setups(Version::Framework45, 1).for_each(|setup| check_zoo(&setup.build(scenario::zoo), setup));
}

#[test]
fn framework_46() {
    setups(Version::Framework46, 2).for_each(|setup| check_zoo(&setup.build(scenario::zoo), setup));
}

#[test]
fn framework_48() {
    setups(Version::Framework48, 4).for_each(|setup| check_zoo(&setup.build(scenario::zoo), setup));
}

#[test]
fn core_31() {
    setups(Version::Core31, 1).for_each(|setup| check_zoo(&setup.build(scenario::zoo), setup));
}

pub fn check_zoo(dump: &Built, setup: Setup) {
    check_types(dump);
    check_segments(dump, setup);
    check_handles_and_threads(dump);
    check_fields(dump);
    check_roots(dump, setup);
}

pub fn check_types(dump: &Built) {
    // An assembly in two AppDomains has two MethodTables for each name.
    let mut found = BTreeMap::<String, Tally>::new();
    for row in rows(&dump.json("dumpheap", &["--stat"])["types"]) {
        let tally = found
            .entry(row["name"].as_str().unwrap().to_owned())
            .or_default();
        tally.count += number(&row["count"]);
        tally.bytes += number(&row["bytes"]);
    }
    let differing = |ours: &BTreeMap<String, Tally>, theirs: &BTreeMap<String, Tally>| -> Vec<_> {
        ours.clone()
            .into_iter()
            .filter(|(name, tally)| theirs.get(name) != Some(tally))
            .collect()
    };
    assert_eq!(
        differing(&found, &dump.truth.types),
        differing(&dump.truth.types, &found),
        "{dump}"
    );
}

fn check_segments(dump: &Built, setup: Setup) {
    let heap = dump.json("eeheap", &[]);
    let mut segments: Vec<_> = rows(&heap["segments"])
        .iter()
        .map(|row| (number(&row["start"]), number(&row["end"])))
        .collect();
    segments.sort();
    assert_eq!(segments, dump.truth.segments, "{dump}");
    assert_eq!(heap["gc"]["server"], setup.gc != Gc::Workstation, "{dump}");
    let young = dump.json("dumpheap", &["--gen", "0", "--type", "System.String"]);
    assert_eq!(
        rows(&young["objects"])[0]["address"],
        dump.address("young"),
        "{dump}"
    );
}

pub fn check_handles_and_threads(dump: &Built) {
    let handles = dump.json("gchandles", &[]);
    let found: BTreeMap<_, _> = handles["handles"]
        .as_object()
        .unwrap()
        .iter()
        .map(|(kind, of)| (kind.as_str(), number(&of["count"])))
        .collect();
    assert_eq!(found, dump.truth.handles, "{dump}");

    let threads = dump.json("threads", &[]);
    let managed = rows(&threads["threads"])
        .iter()
        .filter(|thread| !thread["managed_id"].is_null());
    let mut found: Vec<_> = managed
        .map(|thread| {
            (
                number(&thread["managed_id"]),
                thread["os_id"].as_u64().unwrap_or(0),
            )
        })
        .collect();
    found.sort();
    assert_eq!(found, dump.truth.threads, "{dump}");
    let finalizer = rows(&threads["threads"])
        .iter()
        .find(|thread| thread["role"] == "finalizer");
    assert_eq!(finalizer.unwrap()["managed_id"], 2, "{dump}");

    let queue = &dump.json("finalizequeue", &[])["finalizer"];
    let found = (number(&queue["registered"]), number(&queue["ready"]));
    assert_eq!(
        found,
        (dump.truth.finalizable, dump.truth.ready_to_finalize),
        "{dump}"
    );
}

fn check_fields(dump: &Built) {
    let zoo = dump.json("dumpobj", &[&dump.address("zoo")]);
    assert_eq!(zoo["type"], "Lab.Zoo", "{dump}");
    let value = |name: &str| {
        let field = rows(&zoo["fields"])
            .iter()
            .find(|field| field["name"] == name);
        field.unwrap_or_else(|| panic!("{dump}: no field {name}"))["value"].clone()
    };
    assert_eq!(value("Tag"), json!(0x1122_3344_5566_7788u64), "{dump}");
    assert_eq!(value("Number"), json!(-42), "{dump}");
    assert_eq!(value("Ratio"), json!(2.5), "{dump}");
    assert!(
        value("Inline").to_string().contains("Key"),
        "{dump}: {}",
        value("Inline")
    );
}

fn check_roots(dump: &Built, setup: Setup) {
    let mut expected = vec![
        ("zoo", "Lab.Program.Kept"),
        ("motto", "Lab.Zoo.Motto"),
        ("empty", "System.String.Empty"),
        ("dependent", "Lab.Zoo"),
        ("local", "stack"),
        ("per thread", "Lab.Zoo.perThread"),
    ];
    if setup.version != Version::Framework40 {
        expected.extend([
            ("generic", "List<Lab.Pair>._emptyArray"),
            (
                "precompiled generic",
                "List<System.Net.Sockets.Socket>._emptyArray",
            ),
        ]);
    }
    if setup.version != Version::Core31 {
        expected.extend([
            ("second motto", "Lab.Zoo.Motto"),
            ("second empty", "System.String.Empty"),
        ]);
    }
    for (object, holder) in expected {
        let paths = dump.json("gcroot", &[&dump.address(object)])["paths"].to_string();
        assert!(
            paths.contains(holder),
            "{dump}: {object} is not held by {holder}: {paths}"
        );
    }
    assert_eq!(
        dump.json("gcroot", &[&dump.address("garbage")])["paths"],
        json!([]),
        "{dump}"
    );
}
