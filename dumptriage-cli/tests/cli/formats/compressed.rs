use std::fs;
use std::io::{Cursor, Write};
use std::process::Command;

use test_support::{Run, binary, dumptriage};
use zip::write::SimpleFileOptions;

use super::{info, linux_dump, small_core, write};

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

fn zip(entries: &[(&str, &[u8])]) -> Vec<u8> {
    let mut archive = zip::ZipWriter::new(Cursor::new(Vec::new()));
    for &(name, bytes) in entries {
        let options = SimpleFileOptions::default().compression_level(Some(1));
        archive.start_file(name, options).unwrap();
        archive.write_all(bytes).unwrap();
    }
    archive.finish().unwrap().into_inner()
}

#[test]
fn every_wrapping_and_name_gives_the_same_result() {
    let (dump, folder) = (linux_dump(), tempfile::tempdir().unwrap());
    let (raw, zstd) = (
        fs::read(dump.path()).unwrap(),
        fs::read(&dump.compressed).unwrap(),
    );
    let (front, back) = raw.split_at(raw.len() / 2);
    let expected = info(&dump.path());
    for (name, bytes) in [
        ("really-zstd.ZIP", zstd.clone()),
        ("two-members.gz", [gzip(front), gzip(back)].concat()),
        (
            "really-zip.dmp",
            zip(&[("notes.dmp", b"not it"), ("logs/it.txt", &raw)]),
        ),
        ("nested.zip", zip(&[("app.dmp.zst", &zstd)])),
    ] {
        assert_eq!(info(&write(&folder, name, bytes)), expected, "{name}");
    }
}

#[test]
fn a_zip_of_too_many_entries_is_refused() {
    let mut archive = zip::ZipWriter::new(Cursor::new(Vec::new()));
    let stored = SimpleFileOptions::default().compression_method(zip::CompressionMethod::Stored);
    for index in 0..100_001 {
        archive.start_file(index.to_string(), stored).unwrap();
    }
    let folder = tempfile::tempdir().unwrap();
    let path = write(&folder, "many.zip", archive.finish().unwrap().into_inner());
    let run = dumptriage!("info", path).exits(4);
    assert!(
        run.stderr.contains("limit of 100,000 entries"),
        "{}",
        run.stderr
    );
}

#[test]
fn a_zip_needs_exactly_one_dump() {
    let (folder, core) = (tempfile::tempdir().unwrap(), small_core(1, 1));
    let several = write(
        &folder,
        "several.zip",
        zip(&[("a.dmp", &core), ("b/c", &core), ("d.txt", b"x")]),
    );
    assert!(
        dumptriage!("info", several)
            .exits(4)
            .stderr
            .ends_with(": a.dmp, b/c\n")
    );
    let none = write(&folder, "none.zip", zip(&[("a.dmp", b"text")]));
    assert!(
        dumptriage!("info", none)
            .exits(4)
            .stderr
            .contains("nothing in the zip archive is a dump")
    );
}

#[test]
fn a_cut_archive_gives_what_came_before_the_cut() {
    let (dump, folder) = (linux_dump(), tempfile::tempdir().unwrap());
    let raw = fs::read(dump.path()).unwrap();
    let threads = &info(&dump.path())["dump"]["threads"];
    for (name, whole) in [
        ("zst", fs::read(&dump.compressed).unwrap()),
        ("gz", gzip(&raw)),
        ("zip", zip(&[("a", &raw)])),
    ] {
        let run = dumptriage!(
            "info",
            write(&folder, name, &whole[..whole.len() / 2]),
            "--json"
        )
        .exits(3);
        assert!(
            run.stderr.contains("unpacking failed after"),
            "{name}: {}",
            run.stderr
        );
        assert_eq!(&run.json()["dump"]["threads"], threads, "{name}");
    }
}

fn info_with_temporary_folder(folder: &std::path::Path) -> Command {
    let mut command = Command::new(binary());
    command
        .arg("info")
        .arg(linux_dump().compressed)
        .env("TMPDIR", folder)
        .env("TMP", folder);
    command
}

#[test]
fn nothing_is_left_in_the_temporary_folder_even_when_killed() {
    let folder = tempfile::tempdir().unwrap();
    for milliseconds in [5, 15, 30, 60] {
        let mut command = info_with_temporary_folder(folder.path());
        let mut child = command.stdout(std::process::Stdio::null()).spawn().unwrap();
        std::thread::sleep(std::time::Duration::from_millis(milliseconds));
        child.kill().unwrap();
        child.wait().unwrap();
    }
    Run::of(&mut info_with_temporary_folder(folder.path())).success();
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 0);
    let absent = Run::of(&mut info_with_temporary_folder(
        &folder.path().join("absent"),
    ));
    assert!(absent.exits(4).stderr.contains("cannot unpack into"));
}

/// A limit on the size of files stands in for a full disk: both make a write fail.
#[cfg(unix)]
#[test]
fn a_full_temporary_disk_gets_a_clear_error() {
    let folder = tempfile::tempdir().unwrap();
    let mut command = Command::new("sh");
    command.args(["-c", r#"trap '' XFSZ; ulimit -f 1024; exec "$0" info "$1""#]);
    let run = Run::of(
        command
            .arg(binary())
            .arg(linux_dump().compressed)
            .env("TMPDIR", folder.path()),
    )
    .exits(4);
    assert!(
        run.stderr.contains("set TMPDIR to a folder with room"),
        "{}",
        run.stderr
    );
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 0);
}

#[cfg(unix)]
#[test]
fn a_dump_can_come_through_a_pipe() {
    let mut command = Command::new("sh");
    command.args(["-c", r#"cat "$1" | "$0" info /dev/stdin --json"#]);
    let piped = Run::of(command.arg(binary()).arg(linux_dump().path())).success();
    assert_eq!(piped.json(), info(&linux_dump().path()));
}

#[test]
fn endless_layers_and_huge_contents_are_refused() {
    let folder = tempfile::tempdir().unwrap();
    let layered = (0..5).fold(small_core(1, 1), |bytes, _| gzip(&bytes));
    let refusal = dumptriage!("info", write(&folder, "layered", layered))
        .exits(4)
        .stderr;
    assert!(refusal.contains("limit of 4 layers"), "{refusal}");

    // A frame that declares 2 TB, then one stored block.
    let core = small_core(1, 1);
    let block = ((core.len() as u32) << 3).to_le_bytes();
    let frame = [
        b"\x28\xb5\x2f\xfd\xc0\x38",
        &(2u64 << 40).to_le_bytes()[..],
        &block[..3],
        &core,
    ]
    .concat();
    let refusal = dumptriage!("info", write(&folder, "huge", frame))
        .exits(4)
        .stderr;
    assert!(refusal.contains("limit of 1,024 GB unpacked"), "{refusal}");
}
