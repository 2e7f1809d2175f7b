//! Exceptions, locks, the thread pool, async chains, and the rules built on them.

use test_support::Lab;

#[test]
fn the_lab_dumps_live_and_crashing_processes() {
    for lab in [Lab::new("threads 3"), Lab::new("crash").crashes()] {
        let Some(dump) = lab.dump() else { return };
        assert!(std::fs::read(dump).unwrap().starts_with(b"\x7fELF"));
    }
}

#[test]
fn stored_dumps_unpack() {
    let dump = test_support::dump("linux-x64-net8-wks-heap-zoo").unwrap();
    assert!(std::fs::read(dump.path()).unwrap().starts_with(b"\x7fELF"));
    assert_eq!(dump.expected()["runtime"], "8.0.15");
    test_support::dumptriage!("--help").success();
}
