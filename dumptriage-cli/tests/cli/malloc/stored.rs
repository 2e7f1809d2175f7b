use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;

use serde_json::Value;
use test_support::{corpus_file, dump, dumptriage, unpacked};

use super::{CLASSES, blocks, groups};

const CORES: [&str; 5] = [
    "server-leak",
    "server-healthy",
    "growing-list-1",
    "growing-list-2",
    "growing-list-3",
];

fn file(name: &str) -> Option<PathBuf> {
    Some(unpacked(&corpus_file(&format!("other/native/{name}"))?))
}

fn core(name: &str) -> Option<PathBuf> {
    file(&format!("{name}.core.zst"))
}

fn number(value: &Value) -> u64 {
    value.as_u64().unwrap()
}

#[test]
fn counts_equal_valgrinds_and_bytes_equal_an_independent_walk() {
    for name in CORES {
        let Some(core) = core(name) else { return };
        let expected = fs::read(file(&format!("{name}.expected.json")).unwrap()).unwrap();
        let expected: Value = serde_json::from_slice(&expected).unwrap();
        let (walk, mallinfo) = (&expected["core_walk"], &expected["mallinfo2"]);
        let leaks = dumptriage!("leaks", core, "--json").success().json();
        assert_eq!(blocks(&leaks), blocks(&expected["valgrind"]), "{name}");
        for class in CLASSES {
            assert_eq!(
                leaks[class]["bytes"], walk[class]["chunk_bytes"],
                "{name} {class}"
            );
            let mut by_size = BTreeMap::<String, u64>::new();
            for group in groups(&leaks, class) {
                *by_size.entry(group["size"].to_string()).or_default() += number(&group["blocks"]);
            }
            assert_eq!(
                serde_json::json!(by_size),
                walk[class]["by_chunk_size"],
                "{name} {class}"
            );
        }

        let heap = &leaks["heap"];
        assert_eq!(heap["arenas"][0]["address"], expected["main_arena"]);
        assert_eq!(
            heap["arenas"].as_array().unwrap().len() as u64,
            number(&walk["arenas"])
        );
        assert_eq!(heap["tcache"]["blocks"], walk["tcache_chunks"]);
        assert_eq!(heap["fastbins"]["bytes"], mallinfo["fsmblks"]);
        assert_eq!(heap["mmapped"]["bytes"], mallinfo["hblkhd"]);
        assert_eq!(
            number(&heap["free"]["bytes"]),
            number(&mallinfo["fordblks"]) + number(&walk["tcache_bytes"])
        );
    }
}

#[test]
fn triage_tells_the_leaking_server_from_the_healthy_one() {
    let Some((leaking, healthy)) = core("server-leak").zip(core("server-healthy")) else {
        return;
    };
    let report = dumptriage!(leaking, "--json").success().json();
    assert_eq!(report["verdict"]["cause"], "malloc-leak");
    assert_eq!(report["findings"][0]["numbers"]["lost_blocks"], 308 + 605);
    let report = dumptriage!(healthy, "--json").success().json();
    assert_eq!(report["verdict"]["status"], "healthy", "{report:#}");
}

#[test]
fn diff_names_the_global_that_holds_a_growing_list() {
    let Some(series) = CORES[2..]
        .iter()
        .map(|name| core(name))
        .collect::<Option<Vec<_>>>()
    else {
        return;
    };
    let holder = |extra: &[PathBuf]| {
        let diff = dumptriage!("diff", "--json"; [&series, extra].concat())
            .success()
            .json();
        assert_eq!(diff["verdict"]["status"], "problem");
        diff["findings"][0]["holder"].as_str().unwrap().to_owned()
    };
    assert_eq!(holder(&[]), "growing-list+0x4060");
    let program = file("growing-list.zst").unwrap();
    assert_eq!(
        holder(&["--binaries".into(), program.parent().unwrap().into()]),
        "growing-list!history"
    );
}

#[test]
fn another_build_with_the_same_name_gives_no_symbols() {
    let Some(core) = core("server-leak") else {
        return;
    };
    let folder = tempfile::tempdir().unwrap();
    let names_sessions = |program: &str| {
        fs::write(
            folder.path().join("server-leak"),
            fs::read(file(program).unwrap()).unwrap(),
        )
        .unwrap();
        let run = dumptriage!("leaks", core, "--json", "--binaries", folder.path()).success();
        run.stdout.contains("server-leak!sessions")
    };
    assert!(names_sessions("server-leak.zst"));
    assert!(!names_sessions("server-healthy.zst"));
}

#[test]
fn gcroot_and_retained_work_on_blocks() {
    let Some(core) = core("growing-list-1") else {
        return;
    };
    let retained = dumptriage!("retained", core, "--json").success().json();
    let events = &retained["types"][0];
    assert_eq!(
        (&events["name"], &events["count"]),
        (&"80-byte block".into(), &2000.into())
    );
    assert_eq!(events["retained"], 2000 * (80 + 256));
    let paths = dumptriage!("gcroot", core, "--type", "256-byte block").success();
    assert!(
        paths.stdout.contains("growing-list+0x4060"),
        "{}",
        paths.stdout
    );
}

#[test]
fn a_truncated_core_gives_its_blocks_but_calls_none_lost() {
    let Some(core) = core("growing-list-1") else {
        return;
    };
    let bytes = fs::read(core).unwrap();
    let cut = tempfile::NamedTempFile::new().unwrap();
    fs::write(&cut, &bytes[..bytes.len() - 100_000]).unwrap();
    let run = dumptriage!("leaks", cut.path(), "--json").exits(3);
    let [definitely, indirectly, possibly, reachable] = blocks(&run.json());
    assert_eq!((definitely, indirectly, possibly + reachable), (0, 0, 4000));
    assert!(run.stderr.contains("truncated"), "{}", run.stderr);
}

#[test]
fn a_heap_dump_of_a_managed_process_lacks_main_arena_but_gives_its_blocks() {
    let Some(dump) = dump("linux-x64-net8-wks-heap-native-leak") else {
        return;
    };
    let leaks = dumptriage!("leaks", dump.path(), "--json").success().json();
    let largest = &leaks["heap"]["sizes"][0];
    assert_eq!(
        (&largest["size"], &largest["blocks"]),
        (&100_016.into(), &3000.into())
    );
    assert_eq!(leaks["all_roots_known"], false);
    assert_eq!(blocks(&leaks)[0], 0);
}

#[test]
fn a_whole_core_of_a_healthy_managed_process_has_no_lost_block() {
    let Some(dump) = dump("linux-x64-net8-wks-gcore-zoo") else {
        return;
    };
    let leaks = dumptriage!("leaks", dump.path(), "--json").success().json();
    assert_eq!(leaks["all_roots_known"], true);
    assert!(
        matches!(blocks(&leaks), [0, 0, _, (1000..)]),
        "{:?}",
        blocks(&leaks)
    );
}
