//! Valid files to start from: built dumps, those of `testdata/`, and ones that tools here write.

use std::path::Path;
use std::process::Command;

use dump_builder::{Clr, Container, Cpu, Gc, Os, Process, Version, scenario};
use dumptriage::Session;
use test_support::Lab;

/// One dump of `scenario` for each kind of runtime, CPU and container.
pub fn built(scenario: fn(&mut Clr)) -> impl Iterator<Item = Vec<u8>> {
    let server = Gc::Server { heaps: 2 };
    let setups = [
        (
            Version::Framework48,
            Os::Windows,
            Cpu::X64,
            Gc::Workstation,
            Container::Minidump,
        ),
        (
            Version::Framework45,
            Os::Windows,
            Cpu::X86,
            server,
            Container::Wow64Minidump,
        ),
        (
            Version::Framework40,
            Os::Windows,
            Cpu::X64,
            server,
            Container::Minidump,
        ),
        (
            Version::Core31,
            Os::Linux,
            Cpu::X64,
            Gc::Workstation,
            Container::Createdump,
        ),
        (
            Version::Core31,
            Os::MacOs,
            Cpu::Arm64,
            server,
            Container::MachCore,
        ),
    ];
    setups.into_iter().map(move |setup| build(setup, scenario))
}

fn build(
    (version, os, cpu, gc, container): (Version, Os, Cpu, Gc, Container),
    scenario: fn(&mut Clr),
) -> Vec<u8> {
    let mut process = Process::new(os, cpu, 0);
    let mut clr = Clr::start(&mut process, version, gc);
    scenario(&mut clr);
    clr.finish();
    written(|path| process.write(container, path).unwrap())
}

/// The real dumps of `testdata/`, unpacked.
pub fn stored() -> impl Iterator<Item = Vec<u8>> {
    let names = [
        "linux-x64-net8-wks-heap-zoo",
        "linux-x64-net10-wks-heap-deadlock",
        "win-x64-net3-wks-full-socket-pool",
    ];
    let read = |name| std::fs::read(test_support::dump(name).unwrap().path()).unwrap();
    names.into_iter().map(read)
}

/// Real dumps with the class library's collections, timers, tasks and locks in use. Needs the .NET SDK.
pub fn lab() -> impl Iterator<Item = Vec<u8>> {
    let scenarios = [
        "collections",
        "timers periodic 50",
        "async-chains semaphore 20",
        "reader-ring",
    ]
    .map(Lab::new);
    let dumps = scenarios
        .into_iter()
        .chain([Lab::new("crash-by aggregate").crashes()]);
    dumps.map(|lab| std::fs::read(lab.dump().expect("the .NET SDK")).unwrap())
}

/// A macOS process with a signal on its stack, for each CPU.
pub fn signalled() -> impl Iterator<Item = Vec<u8>> {
    [Cpu::X64, Cpu::Arm64].into_iter().map(|cpu| {
        let setup = (
            Version::Core31,
            Os::MacOs,
            cpu,
            Gc::Workstation,
            Container::MachCore,
        );
        build(setup, scenario::native_crash)
    })
}

/// A file of the lab program's build. Needs the .NET SDK.
pub fn lab_file(name: &str) -> Vec<u8> {
    let binaries = Lab::new("zoo").binaries_args().expect("the .NET SDK");
    std::fs::read(Path::new(&binaries[1]).join(name)).unwrap()
}

/// The core of a small C program with lost, reachable and freed blocks. Needs gcc and gdb.
pub fn native_core() -> Vec<u8> {
    written(|core| {
        let program = core.with_file_name("blocks");
        let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("src/blocks.c");
        run(Command::new("gcc")
            .arg("-pthread")
            .arg(source)
            .arg("-o")
            .arg(&program));
        let save = format!("gcore {}", core.display());
        run(Command::new("gdb")
            .args([
                "-batch",
                "-ex",
                "break dump_here",
                "-ex",
                "run",
                "-ex",
                &save,
            ])
            .arg(program));
    })
}

fn run(command: &mut Command) {
    let output = command
        .output()
        .unwrap_or_else(|error| panic!("{command:?}: {error}"));
    assert!(output.status.success(), "{command:?}: {output:?}");
}

fn written(write: impl FnOnce(&Path)) -> Vec<u8> {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("seed");
    write(&path);
    std::fs::read(path).unwrap()
}

/// The words of writable memory that are in use, and the word after each.
pub fn words_in_use(session: &Session) -> Vec<u64> {
    let reader = session.process().unwrap().reader();
    let writable = reader
        .memory()
        .ranges()
        .iter()
        .filter(|range| range.writable);
    let used = writable
        .flat_map(|range| reader.words(range.start, range.end))
        .filter(|(_, word)| *word != 0);
    let mut addresses: Vec<_> = used
        .flat_map(|(at, _)| [at, at + reader.pointer_size()])
        .collect();
    addresses.dedup();
    addresses
}
