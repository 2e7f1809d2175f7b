//! Fresh dumps of the lab program, checked against its source.

use std::fs;

use serde_json::Value;
use test_support::{Lab, workspace_root};

use super::{items, managed_frames, methods, threads};

/// The line of the lab's source that a frame points at.
fn source_of(frame: &Value) -> String {
    let file = frame["file"]
        .as_str()
        .unwrap_or_else(|| panic!("no file for {frame}"));
    assert!(
        file.starts_with(workspace_root().to_str().unwrap()),
        "{file}"
    );
    let line = frame["line"].as_u64().unwrap() as usize;
    fs::read_to_string(file)
        .unwrap()
        .lines()
        .nth(line - 1)
        .unwrap()
        .to_owned()
}

#[test]
fn frames_have_files_and_lines_on_every_runtime() {
    for major in [3, 5, 6, 7, 8, 9, 10] {
        let lab = Lab::new("threads 8").runtime(major);
        let (Some(dump), Some(binaries)) = (lab.dump(), lab.binaries_args()) else {
            continue;
        };
        let found = threads(&dump, &binaries);
        let deepest = found
            .iter()
            .find(|thread| thread["name"] == "parked-7")
            .unwrap();
        let parks = managed_frames(deepest)
            .filter(|frame| frame["text"].as_str().unwrap().contains(".Park("));
        let lines: Vec<String> = parks.map(source_of).collect();
        assert_eq!(lines.len(), 8, ".NET {major}");
        assert!(lines[0].contains("Thread.Sleep"), ".NET {major}: {lines:?}");
        assert!(
            lines[1..]
                .iter()
                .all(|line| line.contains("Park(depth - 1")),
            ".NET {major}: {lines:?}"
        );
    }
}

#[test]
fn a_method_with_patchpoints_has_lines() {
    for major in [8, 10] {
        let lab = Lab::new("event-leak 10").runtime(major);
        let (Some(dump), Some(binaries)) = (lab.dump(), lab.binaries_args()) else {
            continue;
        };
        let found = threads(&dump, &binaries);
        let main = managed_frames(&found[0]).last().unwrap();
        assert!(source_of(main).contains("Ready()"), ".NET {major}: {main}");
    }
}

#[test]
fn a_crash_in_native_code_unwinds_through_the_signal_to_its_managed_caller() {
    let Some(dump) = Lab::new("crash-by segv").runtime(8).crashes().dump() else {
        return;
    };
    let found = threads(&dump, &[]);
    let thread = found
        .iter()
        .find(|thread| thread["name"] == "interop")
        .unwrap();
    let interrupted = items(&thread["frames"])
        .iter()
        .skip(1)
        .find(|frame| frame["trust"] == "context");
    assert_eq!(interrupted.unwrap()["module"], "libc.so.6");
    assert!(
        methods(thread).contains(&"Lab.Ledger.Measure()"),
        "{thread}"
    );
}

#[test]
fn a_dynamic_method_is_named() {
    let Some(dump) = Lab::new("regex bad compiled").runtime(8).dump() else {
        return;
    };
    let found = threads(&dump, &[]);
    let methods = methods(
        found
            .iter()
            .find(|thread| thread["name"] == "validator-0")
            .unwrap(),
    );
    let scan = methods
        .iter()
        .find(|method| method.contains("_Scan("))
        .unwrap_or_else(|| panic!("{methods:?}"));
    assert!(
        scan.starts_with("DynamicClass.Regex")
            && scan.ends_with(
                "(System.Text.RegularExpressions.RegexRunner, System.ReadOnlySpan`1<Char>)"
            ),
        "{scan}"
    );
    assert!(
        methods
            .iter()
            .any(|method| method.starts_with("Lab.Planner.Validate(")),
        "{methods:?}"
    );
}
