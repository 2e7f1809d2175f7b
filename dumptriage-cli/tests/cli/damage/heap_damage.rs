//! One bad object or one missing page: the walk says so, and goes on after it.

use serde_json::Value;
use test_support::{TestDump, dumptriage};

use super::copy::DumpCopy;
use super::{WINDOWS, ZOO, assert_nothing_invented, assert_partial, survives};
use crate::built::{number, rows};

/// The middle instance of a type.
fn instance(dump: &TestDump, name: &str) -> u64 {
    let listing = dumptriage!("dumpheap", dump.path(), "--type", name, "--json")
        .success()
        .json();
    let objects = rows(&listing["objects"]);
    number(&objects[objects.len() / 2]["address"])
}

fn objects(statistics: &Value) -> u64 {
    number(&statistics["totals"]["objects"])
}

#[test]
fn the_walk_resumes_after_a_corrupt_object() {
    for (name, victim) in [(ZOO, "System.String"), (WINDOWS, "Lab.HttpSocketToken")] {
        let dump = test_support::dump(name).unwrap();
        let (copy, address, expected) = (
            DumpCopy::of(&dump.path()),
            instance(&dump, victim),
            dump.expected(),
        );
        copy.overwrite(copy.offset_of(address), &[0x41; 8]);

        let statistics = survives("dumpheap", &copy.path).exits(3).json();
        assert_nothing_invented(&statistics, &expected);
        assert_eq!(objects(&statistics), objects(&expected) - 1, "{name}");
        let report = assert_partial(survives("triage", &copy.path));
        assert!(
            report["findings"].to_string().contains("heap-corruption"),
            "{name}: {}",
            report["verdict"]
        );
        assert!(
            report.to_string().contains(&format!("{address:#x}")),
            "{name}: the report omits the address"
        );
    }
}

#[test]
fn a_length_that_overruns_its_segment_costs_one_object() {
    let dump = test_support::dump(ZOO).unwrap();
    let (copy, expected) = (DumpCopy::of(&dump.path()), dump.expected());
    copy.overwrite(
        copy.offset_of(instance(&dump, "System.String") + 8),
        &0x3fff_0000u32.to_le_bytes(),
    );
    let statistics = survives("dumpheap", &copy.path).exits(3).json();
    assert_nothing_invented(&statistics, &expected);
    assert_eq!(objects(&statistics), objects(&expected) - 1);
}

/// Shortens the ELF segment that holds `address`, so that the core omits its pages from there on.
fn drop_pages_from(copy: &DumpCopy, address: u64) {
    let field = |at: usize| u64::from_le_bytes(*copy.original()[at..].first_chunk().unwrap());
    let mut headers = (field(32) as usize..).step_by(56);
    let header = headers
        .find(|header| {
            (field(header + 16)..field(header + 16) + field(header + 32)).contains(&address)
        })
        .unwrap();
    copy.overwrite(
        header as u64 + 32,
        &((address & !0xfff) - field(header + 16)).to_le_bytes(),
    );
}

#[test]
fn missing_pages_are_a_gap_and_not_corruption() {
    let dump = test_support::dump(ZOO).unwrap();
    let (copy, expected) = (DumpCopy::of(&dump.path()), dump.expected());
    drop_pages_from(&copy, number(&expected["zoo"]["address"]));

    let statistics = survives("dumpheap", &copy.path).exits(3).json();
    assert_nothing_invented(&statistics, &expected);
    assert!((1..objects(&expected)).contains(&objects(&statistics)));
    let report = assert_partial(survives("triage", &copy.path));
    assert_eq!(
        report["verdict"]["status"], "inconclusive",
        "{}",
        report["findings"]
    );
}

/// Found by fuzzing: the offset of a module's thread statics was added to this pointer.
#[test]
fn a_type_whose_module_is_a_wild_pointer_is_still_counted() {
    const MODULE: u64 = 0x18;
    let dump = test_support::dump(ZOO).unwrap();
    let (copy, expected) = (DumpCopy::of(&dump.path()), dump.expected());
    let zoo = rows(&expected["types"])
        .iter()
        .find(|row| row["name"] == "Lab.Zoo");
    let table = number(&zoo.unwrap()["mt"]);
    copy.overwrite(
        copy.offset_of(table + MODULE),
        &(u64::MAX - 7).to_le_bytes(),
    );

    assert_eq!(
        objects(&survives("dumpheap", &copy.path).json()),
        objects(&expected)
    );
    let report = survives("triage", &copy.path).json();
    assert_eq!(report["verdict"]["status"], "inconclusive");
}
