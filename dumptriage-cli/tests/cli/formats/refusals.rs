use std::fs;
use std::path::Path;

use test_support::{binary, dumptriage};

use super::{linux_dump, small_core, windows_dump, write};

#[track_caller]
fn assert_refused(path: &Path, words: &str) {
    let run = dumptriage!("info", path).exits(4);
    assert_eq!(
        (run.stdout.as_str(), run.stderr.lines().count()),
        ("", 1),
        "{}",
        run.stderr
    );
    assert!(
        run.stderr.contains(words) && run.stderr.contains(&*path.to_string_lossy()),
        "{}",
        run.stderr
    );
}

#[test]
fn what_is_not_a_dump_gets_one_line() {
    let folder = tempfile::tempdir().unwrap();
    assert_refused(&folder.path().join("absent.dmp"), "os error 2");
    assert_refused(folder.path(), "dumptriage scan");
    assert_refused(&write(&folder, "empty.dmp", ""), "empty");
    assert_refused(&write(&folder, "text.dmp", "hello"), "not a dump");
    assert_refused(
        &write(&folder, "other.json", r#"{"snapshot": 1}"#),
        "not a dump",
    );
    assert_refused(&write(&folder, "MEMORY.DMP", "PAGEDU64"), "kernel dump");
    assert_refused(&write(&folder, "header.dmp", b"MDMP\x93\xa7"), "cut short");
    assert_refused(
        &binary(),
        if cfg!(target_os = "macos") {
            "not a dump"
        } else {
            "program or library"
        },
    );
}

#[test]
fn a_missing_binaries_folder_is_named() {
    let run = dumptriage!("info", linux_dump().path(), "--binaries", "no-such-folder").exits(4);
    assert!(run.stderr.contains("no-such-folder"), "{}", run.stderr);
}

/// Links are followed, so 1,000 of them to one folder of 1,000 files pass the limit.
#[cfg(unix)]
#[test]
fn too_many_binaries_are_refused() {
    let (files, links) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
    for name in (0..1000).map(|index| index.to_string()) {
        write(&files, &name, "");
        std::os::unix::fs::symlink(&files, links.path().join(name)).unwrap();
    }
    let run = dumptriage!("info", linux_dump().path(), "--binaries", links.path()).exits(4);
    assert!(
        run.stderr.contains("limit of 1,000,000 files"),
        "{}",
        run.stderr
    );
}

#[test]
fn a_cut_dump_says_exactly_how_much_is_missing() {
    let folder = tempfile::tempdir().unwrap();
    for dump in [linux_dump(), windows_dump()] {
        let whole = fs::metadata(dump.path()).unwrap().len();
        let path = folder.path().join("cut");
        let mut head = std::io::Read::take(fs::File::open(dump.path()).unwrap(), 5_000_001);
        std::io::copy(&mut head, &mut fs::File::create(&path).unwrap()).unwrap();
        let run = dumptriage!("info", path, "--json").exits(3);
        assert!(run.stderr.contains("truncated"), "{}", run.stderr);
        let found = &run.json()["dump"];
        assert_eq!(found["missing_bytes"], whole - 5_000_001, "{}", dump.name);
        assert_eq!(found["kind"], dump.kind(), "{}", dump.name);
    }
}

/// A synthetic minidump of an x64 Windows process whose one list has `count` records of zeros.
fn minidump_with_list(stream: u32, record_size: u32, count: u32) -> Vec<u8> {
    let size = 4 + record_size * count;
    let header = [u32::from_le_bytes(*b"MDMP"), 0xa793, 2, 32, 0, 0, 0, 0];
    let directory = [7, 56, 56, stream, size, 112];
    let system = [9, 0, 10, 0, 0, 2, 0, 0, 0, 0, 0, 0, 0, 0];
    let words = header
        .into_iter()
        .chain(directory)
        .chain(system)
        .chain([count]);
    let mut dump = Vec::from_iter(words.flat_map(u32::to_le_bytes));
    dump.resize(112 + size as usize, 0);
    dump
}

#[test]
fn past_a_limit_the_refusal_names_it() {
    let folder = tempfile::tempdir().unwrap();
    assert_refused(
        &write(&folder, "threads", minidump_with_list(3, 48, 200_001)),
        "limit of 200,000 threads",
    );
    assert_refused(
        &write(&folder, "modules", minidump_with_list(4, 108, 100_001)),
        "limit of 100,000 modules",
    );

    let mut core = small_core(1, 1);
    core[56..58].copy_from_slice(&u16::MAX.to_le_bytes());
    core[40..48].copy_from_slice(&4096u64.to_le_bytes());
    core[4096 + 44..][..4].copy_from_slice(&4_000_001u32.to_le_bytes());
    assert_refused(
        &write(&folder, "ranges", core),
        "limit of 4,000,000 memory ranges",
    );
}
