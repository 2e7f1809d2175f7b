//! Scans of parts of a share, merged.

use std::fs;
use std::process::Command;

use test_support::{Run, binary, tool, workspace_root};

use super::{column, command, run, share};
use crate::formats::write;

#[test]
fn shards_merged_equal_one_scan() {
    let folder = share(12);
    let whole = run(&folder, "scan share --json").stdout;
    for (format, first) in [("json", 1), ("jsonl", 0)] {
        let mut rows = 0;
        for part in 0..4 {
            let shard = run(
                &folder,
                &format!("scan share --shard {}/4 --{format} --out out", first + part),
            )
            .stdout;
            rows += shard.matches("\"path\"").count();
            write(&folder, &format!("part{part}"), shard);
        }
        assert_eq!(rows, 15);
        assert_eq!(
            run(&folder, "merge part2 part0 part3 part1 part0 --json").stdout,
            whole
        );
    }
    assert_eq!(run(&folder, "merge out --json").stdout, whole);
    Run::of(&mut command(&folder, "scan share --shard 5/4")).exits(2);
}

#[test]
fn a_list_may_have_any_line_ends_and_missing_files() {
    let folder = share(1);
    for list in [
        "share/cut\nshare/gone\n",
        "\u{feff}share/cut\r\n\r\nshare/gone\r\nshare/cut",
        "share/cut\0share/gone\0",
    ] {
        write(&folder, "list", list);
        let statuses = column(
            &run(&folder, "scan --files-from list --json").json(),
            "status",
        );
        assert_eq!(
            Vec::from_iter(statuses.values()),
            ["partial", "failed"],
            "{list:?}"
        );
    }
}

#[test]
fn merge_refuses_what_it_cannot_read_whole() {
    let folder = share(1);
    let whole = run(&folder, "scan share --json").stdout;
    for (text, words) in [
        (
            whole.replace("\"schema_version\": 1", "\"schema_version\": 2"),
            "version 2",
        ),
        (whole[..whole.len() / 2].to_owned(), "EOF"),
        (run(&folder, "scan share --csv").stdout, "not the output of"),
    ] {
        write(&folder, "part", text);
        let refusal = Run::of(&mut command(&folder, "merge part")).exits(4).stderr;
        assert!(refusal.contains(words), "{refusal}");
    }
}

#[test]
fn the_manuals_gnu_parallel_recipe_equals_one_scan() {
    if tool("parallel").is_none() {
        return;
    }
    let manual = fs::read_to_string(workspace_root().join("docs/scan.md")).unwrap();
    let recipe = manual
        .split("```sh")
        .find(|block| block.trim_start().starts_with("find share"))
        .unwrap();
    let recipe = recipe.split("```").next().unwrap();
    let folder = share(60);
    let path = std::env::var_os("PATH").unwrap();
    let path = std::env::join_paths(
        [binary().parent().unwrap().to_owned()]
            .into_iter()
            .chain(std::env::split_paths(&path)),
    );
    let mut shell = Command::new("sh");
    shell
        .args(["-ec", recipe])
        .current_dir(&folder)
        .env("PATH", path.unwrap())
        .env("HOME", folder.path());
    Run::of(&mut shell).success();
    let merged = fs::read_to_string(folder.path().join("scan.json")).unwrap();
    assert_eq!(merged, run(&folder, "scan share --json").stdout);
}
