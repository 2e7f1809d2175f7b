//! Stacks without a runtime, and stacks that are damaged.

use std::fs;
use std::path::Path;

use serde_json::Value;
use test_support::{corpus_file, dump, dumptriage, unpacked};

use super::{items, texts, threads};

fn address(value: &Value) -> u64 {
    u64::from_str_radix(value.as_str().unwrap().trim_start_matches("0x"), 16).unwrap()
}

#[test]
fn an_x86_crash_is_walked_by_its_frame_pointers() {
    let Some(file) = corpus_file("public/rust-minidump/test.dmp.zst") else {
        return;
    };
    let found = threads(&unpacked(&file), &[]);
    let frames = items(&found.iter().find(|thread| thread["os_id"] == 3060).unwrap()["frames"]);
    // As Breakpad and rust-minidump walk it; they show return addresses less one.
    let ips: Vec<u64> = frames.iter().map(|frame| address(&frame["ip"])).collect();
    assert_eq!(ips, [0x40_429e, 0x40_4200, 0x40_53ec, 0x7c81_6fd7]);
    assert!(
        frames[1..]
            .iter()
            .all(|frame| frame["trust"] == "frame_pointer")
    );
}

#[test]
fn a_native_core_is_named_from_its_executable() {
    let (Some(core), Some(program)) = (
        corpus_file("other/native/server-leak.core.zst"),
        corpus_file("other/native/server-leak.zst"),
    ) else {
        return;
    };
    let binaries = [
        "--binaries".to_owned(),
        unpacked(&program).display().to_string(),
    ];
    let found = threads(&unpacked(&core), &binaries);
    let frames = &items(&found[0]["frames"])[..2];
    assert_eq!(
        [&frames[0]["symbol"], &frames[1]["symbol"]],
        ["dump_here", "main"]
    );
    assert_eq!(frames[1]["trust"], "unwind_info");
}

#[test]
fn windows_frames_reach_the_threads_start_by_unwind_data() {
    let dump = dump("win-x64-net3-wks-full-socket-pool").unwrap();
    for thread in threads(&dump.path(), &[]) {
        assert!(
            texts(&thread)
                .iter()
                .any(|text| text.starts_with("kernel32.dll!BaseThreadInitThunk")),
            "{thread}"
        );
        assert!(
            items(&thread["frames"])
                .iter()
                .all(|frame| frame["trust"] != "scan"),
            "{thread}"
        );
    }
}

/// The offset in an ELF core of the bytes at `address`.
fn file_offset(core: &[u8], address: u64) -> usize {
    let word = |at: usize| u64::from_le_bytes(*core[at..].first_chunk().unwrap());
    let count = u16::from_le_bytes([core[56], core[57]]);
    let mut headers = (0..usize::from(count)).map(|index| word(32) as usize + 56 * index);
    let load = headers
        .find(|&at| core[at] == 1 && address.wrapping_sub(word(at + 16)) < word(at + 32))
        .unwrap();
    (word(load + 8) + address - word(load + 16)) as usize
}

/// The main thread, after each word from its first managed frame up is replaced.
fn with_stack_replaced(dump: &Path, mut word: impl FnMut(u64, u64) -> u64) -> Value {
    let main = &threads(dump, &[])[0];
    let frame = items(&main["frames"])
        .iter()
        .find(|frame| frame["kind"] == "managed")
        .unwrap();
    let (sp, ip) = (address(&frame["sp"]), address(&frame["ip"]));
    let mut core = fs::read(dump).unwrap();
    let start = file_offset(&core, sp);
    for (slot, index) in core[start..start + 2048].chunks_mut(8).zip(0..) {
        slot.copy_from_slice(&word(sp + 8 * index, ip).to_le_bytes());
    }
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("damaged.dmp");
    fs::write(&path, core).unwrap();
    assert!(dumptriage!("clrstack", &path).stdout.contains("note: "));
    threads(&path, &[]).swap_remove(0)
}

#[test]
fn a_garbage_stack_ends_with_a_note() {
    let mut random = fastrand::Rng::with_seed(4);
    let main = with_stack_replaced(
        &dump("linux-x64-net8-wks-heap-zoo").unwrap().path(),
        |_, _| random.u64(..),
    );
    assert!(main["note"].as_str().unwrap().contains("corrupt"), "{main}");
    assert_eq!(
        items(&main["frames"]).last().unwrap()["method"],
        "System.Threading.Thread.Sleep(Int32)"
    );
}

#[test]
fn a_stack_whose_frame_pointers_loop_ends_with_a_note() {
    let looping = |at: u64, ip| if at.is_multiple_of(16) { at } else { ip };
    let main = with_stack_replaced(
        &dump("linux-x64-net8-wks-heap-zoo").unwrap().path(),
        looping,
    );
    assert!(
        main["note"].is_string() && items(&main["frames"]).len() < 300,
        "{main}"
    );
}
