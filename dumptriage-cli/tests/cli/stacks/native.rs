//! Stacks without a runtime, and stacks that are damaged.

use std::fs;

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
    let frames = &items(&found[0]["frames"])[..3];
    assert_eq!(
        Vec::from_iter(frames.iter().map(|frame| &frame["symbol"])),
        ["dump_here", "finish", "main"]
    );
    assert_eq!(frames[2]["trust"], "unwind_info");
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

/// The main thread of a real dump, after `damage` has chosen words to write on its stack.
fn damaged_main_thread(damage: impl FnOnce(&[Value]) -> (u64, Vec<u64>)) -> Value {
    let dump = dump("linux-x64-net8-wks-heap-zoo").unwrap().path();
    let (at, words) = damage(items(&threads(&dump, &[])[0]["frames"]));
    let mut core = fs::read(dump).unwrap();
    let start = file_offset(&core, at);
    for (slot, word) in core[start..].chunks_mut(8).zip(words) {
        slot.copy_from_slice(&word.to_le_bytes());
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
    let main = damaged_main_thread(|frames| {
        let managed = frames
            .iter()
            .find(|frame| frame["kind"] == "managed")
            .unwrap();
        (
            address(&managed["sp"]),
            (0..256).map(|_| random.u64(..1 << 47)).collect(),
        )
    });
    assert!(main["note"].as_str().unwrap().contains("corrupt"), "{main}");
    assert_eq!(
        items(&main["frames"]).last().unwrap()["method"],
        "System.Threading.Thread.Sleep(Int32)"
    );
}

#[test]
fn a_stack_that_loops_ends_with_a_note() {
    // A signal frame whose interrupted context is the innermost frame again.
    let main = damaged_main_thread(|frames| {
        let at = address(&frames[1]["sp"]);
        let mut context = vec![0; 29];
        (context[20], context[21]) = (address(&frames[0]["sp"]), address(&frames[0]["ip"]));
        (context[23], context[28]) = (0x33, at + 512);
        (at, context)
    });
    assert!(main["note"].as_str().unwrap().contains("loops"), "{main}");
}
