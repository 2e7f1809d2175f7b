//! Real 32-bit dumps, against what their runtime's DAC reports.
//!
//! `DUMPTRIAGE_X86` names a folder of `win-x86-*.dmp`, each with its `.expected.json`.

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::Value;
use test_support::dumptriage;

use super::{number, rows, verdict};
use crate::damage::copy::DumpCopy;

/// Each dump whose name ends with one of `scenarios`, and its expected values.
fn dumps(scenarios: &[&str]) -> Vec<(PathBuf, Value)> {
    let Some(folder) = test_support::required_folder("DUMPTRIAGE_X86") else {
        return Vec::new();
    };
    let files = fs::read_dir(folder)
        .unwrap()
        .map(|entry| entry.unwrap().path());
    let wanted = files.filter(|path| {
        scenarios
            .iter()
            .any(|scenario| path.to_string_lossy().ends_with(&format!("{scenario}.dmp")))
    });
    let expected = |dump: &Path| {
        serde_json::from_slice(&fs::read(dump.with_extension("expected.json")).unwrap()).unwrap()
    };
    let dumps: Vec<_> = wanted.map(|dump| (dump.clone(), expected(&dump))).collect();
    assert!(
        !dumps.is_empty(),
        "DUMPTRIAGE_X86 has no dump of {scenarios:?}"
    );
    dumps
}

fn json(command: &str, dump: &Path) -> Value {
    dumptriage!(command, dump, "--json").success().json()
}

#[track_caller]
fn assert_same_rows(found: &Value, expected: &Value, columns: &[&str], dump: &Path) {
    let cut = |list| -> Vec<Value> {
        rows(list)
            .iter()
            .map(|row| columns.iter().map(|name| row[name].clone()).collect())
            .collect()
    };
    let only_in = |ours, theirs| -> Vec<Value> {
        let theirs = cut(theirs);
        cut(ours)
            .into_iter()
            .filter(|row| !theirs.contains(row))
            .collect()
    };
    assert_eq!(
        only_in(found, expected),
        only_in(expected, found),
        "{}",
        dump.display()
    );
}

fn check_heap(dump: &Path, expected: &Value) {
    let statistics = dumptriage!("dumpheap", dump, "--stat", "--json")
        .success()
        .json();
    assert_same_rows(
        &statistics["types"],
        &expected["types"],
        &["mt", "name", "count", "bytes"],
        dump,
    );
    assert_same_rows(
        &json("eeheap", dump)["segments"],
        &expected["segments"],
        &["kind", "start", "end"],
        dump,
    );
    assert_eq!(
        json("retained", dump)["references"]["count"],
        expected["references"]["count"],
        "{}",
        dump.display()
    );
    assert_eq!(
        json("finalizequeue", dump)["finalizer"]["registered"],
        expected["finalizer"]["registered"],
        "{}",
        dump.display()
    );
    let handles = json("gchandles", dump);
    for (kind, of) in expected["handles"].as_object().unwrap() {
        assert_eq!(
            handles["handles"][kind]["count"],
            of["count"],
            "{}: {kind}",
            dump.display()
        );
    }
}

#[test]
fn heaps_threads_and_locks_equal_the_dacs() {
    for (dump, expected) in dumps(&[""]) {
        check_heap(&dump, &expected);
        assert_same_rows(
            &json("syncblk", &dump)["locks"],
            &expected["locks"],
            &["object", "owner_os_id", "waiters"],
            &dump,
        );
        let threads = json("threads", &dump);
        let managed = rows(&threads["threads"])
            .iter()
            .filter(|thread| !thread["managed_id"].is_null());
        assert_same_rows(
            &managed.cloned().collect(),
            &expected["threads"],
            &["managed_id", "os_id"],
            &dump,
        );
    }
}

#[test]
fn the_model_case_gets_the_verdict_of_the_64_bit_dump() {
    for (dump, _) in dumps(&["socket-pool"]) {
        let wide = json(
            "triage",
            &test_support::dump("win-x64-net3-wks-full-socket-pool")
                .unwrap()
                .path(),
        );
        let narrow = json("triage", &dump);
        let (cause, mut effects) = verdict(&narrow);
        // Wine itself reserves 1.5 of the process's 2 GB, which the report rightly notices.
        effects.retain(|rule| *rule != "address-space-exhaustion");
        assert_eq!((cause, effects), verdict(&wide), "{}", dump.display());
        assert!(
            narrow["findings"][0]
                .to_string()
                .contains("HttpSocketTokenPool.Tokens")
        );
    }
}

/// .NET Framework's GC publishes no table of its variables. With Core's table erased, the search
/// that Framework needs runs on real processes.
#[test]
fn the_heap_is_found_without_the_gcs_own_table() {
    let stored = test_support::dump("win-x64-net3-wks-full-socket-pool").unwrap();
    let table =
        |dump: &Path| json("doctor", dump)["layout"]["offsets"]["runtime.gc_variables"].clone();
    for (dump, expected) in [(stored.path(), stored.expected())]
        .into_iter()
        .chain(dumps(&["zoo", "socket-pool"]))
    {
        let info = json("info", &dump);
        let runtime = rows(&info["modules"])
            .iter()
            .find(|module| module["name"] == "coreclr.dll")
            .unwrap();
        let start = number(&runtime["base"]) + number(&table(&dump));
        let copy = DumpCopy::of(&dump);
        copy.erase(start..start + 0x80);
        assert_eq!(table(&copy.path), Value::Null);
        check_heap(&copy.path, &expected);
    }
}
