//! Assemblies saved from real dumps, against the files that were loaded.

use std::fs;

use test_support::{Dotnet, corpus_file, dump, dumptriage};

use super::items;

#[test]
fn the_lab_from_a_windows_dump_has_the_originals_metadata_and_il() {
    let Some(original) = corpus_file("lab/Lab.dll") else {
        return;
    };
    let original = fs::read(original).unwrap();
    for name in [
        "win-x64-net3-wks-full-socket-pool",
        "win-x64-net8-wks-full-deadlock",
    ] {
        let out = tempfile::tempdir().unwrap();
        let saved = dumptriage!(
            "savemodule",
            dump(name).unwrap().path(),
            "lab",
            "--out",
            out.path(),
            "--json"
        )
        .success()
        .json();
        assert_eq!(saved["saved"][0]["complete"], true, "{name}");
        let file = fs::read(out.path().join("Lab.dll")).unwrap();
        assert_eq!(file.len(), original.len(), "{name}");
        // The loader clears the entry point, and may move the image base.
        let differing = file
            .iter()
            .zip(&original)
            .filter(|(saved, original)| saved != original)
            .count();
        assert!(differing <= 8, "{name}: {differing} bytes differ");
        // The CLI header is eight bytes into the first section; the IL and then the metadata follow it.
        let word = |at: usize| u32::from_le_bytes(*original[at..].first_chunk().unwrap()) as usize;
        let end = word(0x210) - 0x2000 + 0x200 + word(0x214);
        assert!(
            end > original.len() / 2 && file[0x208..end] == original[0x208..end],
            "{name}"
        );
    }
}

#[test]
fn a_heap_dump_says_what_it_lacks_and_holds_the_rest_unchanged() {
    let out = tempfile::tempdir().unwrap();
    let dump = dump("linux-x64-net8-wks-heap-zoo").unwrap();
    let saved = dumptriage!(
        "savemodule",
        dump.path(),
        "--all",
        "--out",
        out.path(),
        "--json"
    )
    .success()
    .json();
    assert_eq!(
        items(&saved["saved"]).len(),
        items(&dump.expected()["modules"]).len()
    );
    let core = &saved["saved"][0];
    assert_eq!(
        (&core["name"], &core["complete"], &core["metadata_complete"]),
        (
            &"System.Private.CoreLib.dll".into(),
            &false.into(),
            &true.into()
        )
    );
    assert!(
        core["methods_without_il"].as_u64().unwrap() > 1000,
        "{core}"
    );

    let Some(runtime) = Dotnet::runtime(8) else {
        return;
    };
    let metadata = |folder: &std::path::Path| {
        let file = fs::read(folder.join("System.Private.CoreLib.dll")).unwrap();
        let start = file
            .windows(8)
            .position(|bytes| bytes == b"BSJB\x01\0\x01\0")
            .unwrap();
        (start, file[start..start + (2 << 20)].to_vec())
    };
    assert!(metadata(out.path()) == metadata(&runtime.framework));
}

#[test]
fn no_file_is_overwritten() {
    let out = tempfile::tempdir().unwrap();
    fs::write(out.path().join("Lab.dll"), "mine").unwrap();
    let dump = dump("win-x64-net3-wks-full-socket-pool").unwrap();
    let run = dumptriage!("savemodule", dump.path(), "Lab.dll", "--out", out.path()).success();
    assert!(run.stdout.contains("Lab-2.dll"), "{}", run.stdout);
    dumptriage!(
        "savemodule",
        dump.path(),
        "Lab.dll",
        out.path().join("Lab.dll")
    )
    .exits(2);
    assert_eq!(fs::read(out.path().join("Lab.dll")).unwrap(), b"mine");
    dumptriage!(
        "savemodule",
        dump.path(),
        "Lab.dll",
        out.path().join("copy")
    )
    .success();
    assert_eq!(
        fs::read(out.path().join("copy")).unwrap(),
        fs::read(out.path().join("Lab-2.dll")).unwrap()
    );
}

#[test]
fn an_unknown_name_is_wrong_usage() {
    let out = tempfile::tempdir().unwrap();
    let dump = dump("linux-x64-net8-wks-heap-zoo").unwrap();
    assert!(
        dumptriage!("savemodule", dump.path(), "Nope", "--out", out.path())
            .exits(2)
            .stderr
            .contains("Nope")
    );
}
