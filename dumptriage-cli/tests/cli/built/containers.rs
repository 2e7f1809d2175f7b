//! The same heap through every kind of file and CPU.

use dump_builder::{Clr, Container, Cpu, Gc, Version, scenario};

use super::heaps::{check_types, check_zoo};
use super::{Built, SERVER, Setup, rows};

fn check(setup: Setup, os: &str, arch: &str) -> Built {
    let dump = setup.build(scenario::zoo);
    let info = &dump.json("info", &[])["dump"];
    assert_eq!(
        (info["os"].as_str(), info["arch"].as_str()),
        (Some(os), Some(arch)),
        "{dump}"
    );
    check_zoo(&dump, setup);
    check_stacks(setup);
    dump
}

fn check_stacks(setup: Setup) {
    let dump = setup.build(scenario::deadlock);
    let threads = dump.json("threads", &[]);
    let thread = rows(&threads["threads"])
        .iter()
        .find(|thread| thread["name"] == "a-to-b")
        .expect("a named thread");
    let managed = rows(&thread["frames"])
        .iter()
        .filter(|frame| frame["kind"] == "managed");
    let methods: Vec<_> = managed
        .map(|frame| frame["method"].as_str().unwrap())
        .collect();
    assert_eq!(
        methods,
        ["System.Threading.Monitor.Enter()", "Lab.Bank.Transfer()"],
        "{dump}"
    );
}

fn core(cpu: Cpu, container: Container) -> Setup {
    Setup {
        container,
        ..Setup::new(Version::Core31, cpu)
    }
}

#[test]
fn framework_minidumps_of_both_widths() {
    check(Setup::new(Version::Framework48, Cpu::X64), "windows", "x64");
    check(Setup::new(Version::Framework48, Cpu::X86), "windows", "x86");
}

#[test]
fn a_32_bit_process_dumped_by_a_64_bit_tool() {
    for version in [Version::Framework48, Version::Core31] {
        let dump = check(
            Setup {
                container: Container::Wow64Minidump,
                ..Setup::new(version, Cpu::X86)
            },
            "windows",
            "x86",
        );
        assert_eq!(dump.json("info", &[])["dump"]["wow64"], true);
    }
}

#[test]
fn sign_extended_addresses() {
    let setup = Setup {
        container: Container::SignExtendedMinidump,
        gc: SERVER,
        ..Setup::new(Version::Framework46, Cpu::X86)
    };
    let dump = check(setup, "windows", "x86");
    assert!(dump.truth.objects["zoo"] >= 1 << 31);
}

#[test]
fn arm64_on_windows_and_linux() {
    check(core(Cpu::Arm64, Container::Minidump), "windows", "arm64");
    check(
        Setup {
            gc: SERVER,
            ..core(Cpu::Arm64, Container::Createdump)
        },
        "linux",
        "arm64",
    );
}

#[test]
fn macos_cores() {
    check(core(Cpu::Arm64, Container::MachCore), "macos", "arm64");
    check(
        Setup {
            gc: SERVER,
            ..core(Cpu::X64, Container::MachCore)
        },
        "macos",
        "x64",
    );
}

/// Only the loader's list has the executable's path. On arm64 the loader is in the shared cache.
#[test]
fn a_macos_core_names_its_process_by_the_loaders_list() {
    for cpu in [Cpu::X64, Cpu::Arm64] {
        let info = core(cpu, Container::MachCore)
            .build(scenario::zoo)
            .json("info", &[]);
        assert_eq!(info["dump"]["process"], "host", "{cpu:?}");
        let paths: Vec<_> = rows(&info["modules"])
            .iter()
            .map(|module| &module["path"])
            .collect();
        for path in ["/app/host", "/usr/lib/dyld"] {
            assert!(
                paths.iter().any(|found| *found == path),
                "{cpu:?}: {paths:?}"
            );
        }
    }
}

/// The format records no fault, so it has to be read off the stack.
#[test]
fn a_macos_core_shows_its_crash() {
    for cpu in [Cpu::X64, Cpu::Arm64] {
        let setup = core(cpu, Container::MachCore);
        let report = |run: fn(&mut Clr)| setup.build(run).json("triage", &[]);
        assert_eq!(report(scenario::zoo)["verdict"]["status"], "healthy");
        assert_eq!(
            report(scenario::crash)["verdict"]["cause"],
            "unhandled-exception"
        );
        let native = report(scenario::native_crash);
        assert_eq!(native["verdict"]["cause"], "native-crash", "{cpu:?}");
        let finding = native["findings"][0].to_string();
        for words in [
            "SIGSEGV",
            "wrote to a null pointer (address 0x40)",
            "Orders.Submit",
        ] {
            assert!(finding.contains(words), "{cpu:?}: no {words} in {finding}");
        }
    }
}

/// The two signals differ only in who sent them.
#[test]
fn on_macos_a_watchdogs_abort_is_no_crash_but_the_programs_own_is() {
    for cpu in [Cpu::X64, Cpu::Arm64] {
        let setup = core(cpu, Container::MachCore);
        let report = |run: fn(&mut Clr)| setup.build(run).json("triage", &[]);
        for (report, cause, words) in [
            (
                report(scenario::deadlock_ended_by_watchdog),
                "deadlock",
                "did not crash: it was sent SIGABRT",
            ),
            (
                report(scenario::abort),
                "native-crash",
                "ended itself with abort()",
            ),
        ] {
            assert_eq!(report["verdict"]["cause"], cause, "{cpu:?}");
            let findings = report["findings"].to_string();
            assert!(findings.contains(words), "{cpu:?}: {findings}");
        }
    }
}

#[test]
fn a_kernel_core_has_exact_counts_without_its_assemblies() {
    let dump = core(Cpu::X64, Container::KernelCore).build(scenario::zoo);
    let free = dump.truth.types["Free"];
    let objects: u64 = dump.truth.types.values().map(|tally| tally.count).sum();
    let run = dump.run("dumpheap", &["--stat", "--json"]).success();
    assert_eq!(run.json()["totals"]["objects"], objects - free.count);
    assert!(run.stderr.contains("--binaries"), "{}", run.stderr);
}

#[test]
fn a_core_with_more_segments_than_its_header_can_count() {
    for container in [Container::Createdump, Container::KernelCore] {
        let setup = core(Cpu::X64, container);
        let mut process = setup.process();
        // The runtime's memory comes after these, so its segments are past number 65,535.
        process.scatter_mappings(66_000);
        let dump = setup.build_in(process, scenario::zoo);
        let totals = &dump.json("dumpheap", &["--stat"])["totals"];
        assert_eq!(
            totals["free_bytes"], dump.truth.types["Free"].bytes,
            "{dump}"
        );
    }
}

#[test]
fn of_two_runtimes_the_larger_heap_is_read_and_the_other_is_named() {
    for (idle, busy, other) in [
        (Version::Framework48, Version::Core31, "clr.dll"),
        (Version::Core31, Version::Framework48, "coreclr.dll"),
    ] {
        let setup = Setup::new(busy, Cpu::X64);
        let mut process = setup.process();
        Clr::start(&mut process, idle, Gc::Workstation).finish();
        let dump = setup.build_in(process, scenario::zoo);
        check_types(&dump);
        let report = dump.run("triage", &["--json"]).json();
        assert!(
            report["completeness"]["gaps"].to_string().contains(other),
            "{dump}: {}",
            report["completeness"]
        );
        assert_ne!(report["verdict"]["status"], "healthy", "{dump}");
    }
}
