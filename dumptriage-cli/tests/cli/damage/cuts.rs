//! Dumps cut at every 5%, and dumps with seeded random damage.

use std::path::Path;

use dump_builder::{Cpu, Version, scenario};

use super::copy::DumpCopy;
use super::{DEADLOCK, WINDOWS, ZOO, assert_nothing_invented, assert_partial, survives};
use crate::built::{SERVER, Setup, number};

/// `truths` are what is wrong with the process. A part of its dump may blame one of them or
/// nothing: without type names, the model case shows its holes but not whose pins make them.
fn cut_everywhere(name: &str, truths: &[&str]) {
    let dump = test_support::dump(name).unwrap();
    let (copy, expected) = (DumpCopy::of(&dump.path()), dump.expected());
    let whole = copy.original().len() as u64;
    let mut most_objects = 0;
    for percent in [99].into_iter().chain((1..20).rev().map(|step| 5 * step)) {
        copy.cut_to(whole * percent / 100);
        let report = assert_partial(survives("triage", &copy.path));
        let found = report["verdict"]["cause"].as_str();
        assert!(
            found.is_none_or(|cause| truths.contains(&cause)),
            "{name} at {percent}%: {}",
            report["verdict"]
        );
        assert!(
            number(&report["dump"]["missing_bytes"]) > 0,
            "{name} at {percent}%"
        );

        let statistics = survives("dumpheap", &copy.path);
        assert_ne!(statistics.code, 0, "{name} at {percent}%");
        let statistics = statistics.json();
        if statistics["unavailable"].is_null() {
            assert_nothing_invented(&statistics, &expected);
            most_objects = most_objects.max(number(&statistics["totals"]["objects"]));
        }
    }
    assert!(most_objects > 0, "no cut of {name} gave any objects");
}

#[test]
fn a_linux_core_cut_anywhere() {
    cut_everywhere(ZOO, &[]);
}

#[test]
fn a_deadlock_cut_anywhere() {
    cut_everywhere(DEADLOCK, &["deadlock"]);
}

#[test]
fn a_windows_dump_cut_anywhere() {
    cut_everywhere(
        WINDOWS,
        &[
            "unbounded-collection",
            "async-pinned-overlapped",
            "heap-fragmentation",
        ],
    );
}

/// gdb writes its notes last, so a cut takes the threads and the list of files first.
#[test]
fn a_core_cut_before_its_notes_still_gives_its_heap() {
    let Some(dump) = test_support::dump("linux-x64-net8-wks-gcore-zoo") else {
        return;
    };
    let copy = DumpCopy::of(&dump.path());
    let notes = u64::from_le_bytes(*copy.original()[64 + 8..].first_chunk().unwrap());
    assert!(
        notes > copy.original().len() as u64 / 2,
        "the first segment should be the notes, at the end"
    );
    copy.cut_to(notes);
    let statistics = survives("dumpheap", &copy.path).exits(3).json();
    let expected = dump.expected();
    assert_nothing_invented(&statistics, &expected);
    // Without the threads their allocation contexts are gaps, and a lone object between two is not proved.
    assert_eq!(
        statistics["totals"]["objects"],
        number(&expected["totals"]["objects"]) - 1
    );
    assert_partial(survives("triage", &copy.path));
}

/// Each round damages the file's header and the words in use in its writable memory, then repairs it.
fn damage_at_random(dump: &Path, rounds: u64) {
    let rounds =
        std::env::var("DUMPTRIAGE_DAMAGE_ROUNDS").map_or(rounds, |rounds| rounds.parse().unwrap());
    let copy = DumpCopy::of(dump);
    let parts = copy.writable_parts();
    let word = |at: u64| u64::from_le_bytes(*copy.original()[at as usize..].first_chunk().unwrap());
    for seed in 0..rounds {
        let mut random = fastrand::Rng::with_seed(seed);
        // Small ranges are as likely as large ones: the runtime's structures are in the small ones.
        let used_word = |random: &mut fastrand::Rng| loop {
            let part = &parts[random.usize(..parts.len())];
            let at = part.start + random.u64(..(part.end - part.start).div_ceil(8)) * 8;
            if at + 8 <= part.end && word(at) != 0 {
                break at;
            }
        };
        let mut repairs = Vec::new();
        for index in 0..4 << (seed % 4 * 3) {
            let at = if index == 0 && seed % 3 == 0 {
                random.u64(32..4096)
            } else {
                used_word(&mut random)
            };
            let value = match random.u8(..5) {
                0 => 0,
                1 => u64::MAX - random.u64(..16),
                2 => random.u64(..),
                3 => word(at) ^ 1 << random.u32(..64),
                _ => word(used_word(&mut random)),
            };
            repairs.push((at, copy.overwrite(at, &value.to_le_bytes())));
        }
        println!("seed {seed}");
        let run = survives("triage", &copy.path);
        if run.code == 3 {
            assert_partial(run);
        }
        for (at, bytes) in repairs.iter().rev() {
            copy.overwrite(*at, bytes);
        }
    }
}

#[test]
fn linux_cores_with_random_damage() {
    for name in [ZOO, DEADLOCK] {
        damage_at_random(&test_support::dump(name).unwrap().path(), 12);
    }
}

#[test]
fn a_windows_dump_with_random_damage() {
    damage_at_random(&test_support::dump(WINDOWS).unwrap().path(), 8);
}

#[test]
fn built_framework_dumps_with_random_damage() {
    let setups = [
        Setup::new(Version::Framework48, Cpu::X64),
        Setup {
            gc: SERVER,
            ..Setup::new(Version::Framework45, Cpu::X86)
        },
    ];
    for setup in setups {
        damage_at_random(&setup.build(scenario::zoo).path, 12);
    }
}
