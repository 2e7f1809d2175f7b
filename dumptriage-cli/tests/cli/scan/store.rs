//! `--out`, reruns, kills and files that change.

use std::collections::BTreeMap;
use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use serde_json::Value;

use super::{column, command, run, settled, share};
use crate::formats::{linux_dump, small_core, write};

/// Every file under `folder`, with its content.
fn tree(folder: &Path) -> BTreeMap<PathBuf, Vec<u8>> {
    let mut files = BTreeMap::new();
    for entry in fs::read_dir(folder).unwrap().map(Result::unwrap) {
        let name = PathBuf::from(entry.file_name());
        if entry.path().is_dir() {
            files.extend(
                tree(&entry.path())
                    .into_iter()
                    .map(|(path, bytes)| (name.join(path), bytes)),
            );
        } else {
            files.insert(name, fs::read(entry.path()).unwrap());
        }
    }
    files
}

#[test]
fn a_rerun_analyses_only_what_changed() {
    let folder = share(3);
    let before = tree(&folder.path().join("share"));
    let analysed = |more: &str| {
        let run = run(&folder, &format!("scan share --out out --json{more}"));
        (
            run.stderr
                .split(' ')
                .nth(1)
                .unwrap()
                .parse::<u32>()
                .unwrap(),
            run.stdout,
        )
    };
    let (count, first) = analysed("");
    assert_eq!(count, 6);
    assert_eq!(analysed(""), (0, first));
    assert_eq!(tree(&folder.path().join("share")), before);

    write(&folder, "share/host1/core.1", small_core(50, 1));
    write(&folder, "share/new", small_core(51, 1));
    fs::remove_file(folder.path().join("share/cut")).unwrap();
    let (count, second) = analysed("");
    assert_eq!(
        (count, &second),
        (2, &run(&folder, "scan share --json").stdout)
    );

    let id = &column(&serde_json::from_str(&second).unwrap(), "id")["new"];
    let stored = folder.path().join(format!("out/reports/{id}.json"));
    let text = fs::read_to_string(&stored).unwrap();
    for spoilt in [
        text.replace("\"version\": 1", "\"version\": 2"),
        text.replace(env!("CARGO_PKG_VERSION"), "0.0.0"),
        text[..40].into(),
    ] {
        fs::write(&stored, spoilt).unwrap();
        assert_eq!(analysed(""), (1, second.clone()));
    }

    write(
        &folder,
        "config.toml",
        "[rules.deadlock]\nenabled = false\n",
    );
    assert_eq!(analysed(" --config config.toml").0, 6);
    assert_eq!(analysed(" --config config.toml").0, 0);
}

#[test]
fn a_stored_report_is_that_of_triage() {
    let folder = tempfile::tempdir().unwrap();
    let dump = write(
        &folder,
        "app.dmp",
        fs::read(linux_dump().compressed).unwrap(),
    );
    let result = run(&folder, "scan . --out out --json").json();
    let stored = fs::read(folder.path().join(format!(
        "out/reports/{}.json",
        column(&result, "id")["app.dmp"]
    )));
    let mut stored: Value = serde_json::from_slice(&stored.unwrap()).unwrap();
    stored.as_object_mut().unwrap().remove("scan").unwrap();
    assert_eq!(
        stored,
        test_support::dumptriage!("triage", dump.canonicalize().unwrap(), "--json").json()
    );
}

#[test]
fn a_scan_killed_at_random_moments_resumes_to_the_same_result() {
    let folder = share(40);
    let started = Instant::now();
    let undisturbed = run(&folder, "scan share --json --out calm").stdout;
    let (whole, mut random) = (started.elapsed(), fastrand::Rng::with_seed(7));
    for _ in 0..8 {
        let mut scan = command(&folder, "scan share --quiet --out killed")
            .stdout(Stdio::null())
            .spawn()
            .unwrap();
        std::thread::sleep(whole.mul_f64(random.f64() / 4.0));
        scan.kill().unwrap();
        scan.wait().unwrap();
    }
    assert_eq!(
        run(&folder, "scan share --json --out killed").stdout,
        undisturbed
    );
    assert!(tree(&folder.path().join("killed")) == tree(&folder.path().join("calm")));
}

#[test]
fn two_scans_can_share_one_folder() {
    let folder = share(30);
    let alone = run(&folder, "scan share --json --out alone").stdout;
    std::thread::scope(|scope| {
        for _ in 0..2 {
            scope.spawn(|| assert_eq!(run(&folder, "scan share --json --out both").stdout, alone));
        }
    });
    assert_eq!(run(&folder, "scan share --json --out both").stdout, alone);
    assert!(tree(&folder.path().join("both")) == tree(&folder.path().join("alone")));
}

#[test]
fn a_file_that_is_still_being_written_is_left_for_next_time() {
    let folder = tempfile::tempdir().unwrap();
    let core = small_core(1, 64);
    let path = write(&folder, "share/growing", &core[..8192]);
    let (mut file, done) = (
        fs::File::options().append(true).open(path).unwrap(),
        AtomicBool::new(false),
    );
    let result = std::thread::scope(|scope| {
        scope.spawn(|| {
            while !done.load(Ordering::Relaxed) {
                file.write_all(&[0]).unwrap();
                std::thread::sleep(Duration::from_millis(200));
            }
        });
        let output = command(&folder, "scan share --out out --json").output();
        done.store(true, Ordering::Relaxed);
        serde_json::from_slice::<Value>(&output.unwrap().stdout).unwrap()
    });
    assert_eq!(
        (
            result["dumps"].as_array().unwrap().len(),
            result["deferred"].as_array().unwrap().len()
        ),
        (0, 1)
    );
    write(&folder, "share/growing", core);
    assert_eq!(
        column(
            &run(&folder, "scan share --out out --json").json(),
            "status"
        )["growing"],
        "ok"
    );
}

#[test]
fn watch_reports_each_dump_as_it_arrives() {
    let folder = tempfile::tempdir().unwrap();
    settled(&folder, "share/first", small_core(1, 1));
    let mut scan = command(
        &folder,
        "scan share --watch --interval 0.05 --jsonl --quiet",
    )
    .stdout(Stdio::piped())
    .spawn()
    .unwrap();
    let (sender, lines) = std::sync::mpsc::channel();
    let output = BufReader::new(scan.stdout.take().unwrap());
    std::thread::spawn(move || {
        output
            .lines()
            .map_while(Result::ok)
            .try_for_each(|line| sender.send(line))
    });
    let mut seen = Vec::new();
    for (name, thread) in [("second", 2), ("third", 1), ("last", 3)] {
        seen.push(lines.recv_timeout(Duration::from_secs(60)));
        let arrived = write(&folder, name, small_core(thread, 1));
        fs::rename(arrived, folder.path().join("share").join(name)).unwrap();
    }
    scan.kill().unwrap();
    scan.wait().unwrap();
    for (line, (name, status)) in
        seen.into_iter()
            .zip([("first", "ok"), ("second", "ok"), ("third", "duplicate")])
    {
        let row: Value = serde_json::from_str(&line.unwrap()).unwrap();
        assert!(
            row["path"].as_str().unwrap().ends_with(name) && row["status"] == status,
            "{row}"
        );
    }
}
