//! `threads`, `clrstack` and `savemodule`.

mod corpus;
mod lab;
mod native;
mod savemodule;

use std::path::Path;

use serde_json::Value;
use test_support::dumptriage;

/// The `threads` of `clrstack --json`. A dump taken mid-GC may count as partial.
fn threads(dump: &Path, arguments: &[String]) -> Vec<Value> {
    let run = dumptriage!("clrstack", dump, "--json"; arguments.to_vec());
    assert!(matches!(run.code, 0 | 3), "{}: {}", run.command, run.stderr);
    items(&run.json()["threads"]).to_vec()
}

fn items(array: &Value) -> &[Value] {
    array.as_array().unwrap()
}

fn managed_frames(thread: &Value) -> impl Iterator<Item = &Value> {
    items(&thread["frames"])
        .iter()
        .filter(|frame| frame["kind"] == "managed")
}

fn methods(thread: &Value) -> Vec<&str> {
    managed_frames(thread)
        .map(|frame| frame["method"].as_str().unwrap())
        .collect()
}

fn texts(thread: &Value) -> Vec<&str> {
    items(&thread["frames"])
        .iter()
        .map(|frame| frame["text"].as_str().unwrap())
        .collect()
}
