//! Writes a sample of built dumps into a directory: `cargo run --example build -- DIR [SEED]`.

use std::path::PathBuf;

use dump_builder::scenario::{self, Scale};
use dump_builder::{Clr, Container, Cpu, Gc, Os, Process, Version};

type Scenario = fn(&mut Clr);

fn main() -> std::io::Result<()> {
    let mut arguments = std::env::args().skip(1);
    let directory = PathBuf::from(arguments.next().expect("usage: build DIR [SEED]"));
    let seed = arguments
        .next()
        .map_or(0, |seed| seed.parse().expect("the seed is a number"));
    let scenarios: [(&str, Scenario); 7] = [
        ("zoo", scenario::zoo),
        ("socket-pool", |clr| {
            scenario::socket_pool(clr, Scale::SMALL)
        }),
        ("deadlock", scenario::deadlock),
        ("crash", scenario::crash),
        ("static-cache", scenario::static_cache),
        ("event-leak", scenario::event_leak),
        ("timer-leak", scenario::timer_leak),
    ];
    let server = Gc::Server { heaps: 2 };
    // The last column is how many of the scenarios to build.
    let targets = [
        (
            Version::Framework48,
            Os::Windows,
            Cpu::X64,
            Gc::Workstation,
            Container::Minidump,
            7,
        ),
        (
            Version::Framework48,
            Os::Windows,
            Cpu::X86,
            server,
            Container::Wow64Minidump,
            4,
        ),
        (
            Version::Framework46,
            Os::Windows,
            Cpu::X86,
            Gc::Workstation,
            Container::SignExtendedMinidump,
            4,
        ),
        (
            Version::Framework45,
            Os::Windows,
            Cpu::X64,
            server,
            Container::Minidump,
            4,
        ),
        (
            Version::Framework40,
            Os::Windows,
            Cpu::X64,
            Gc::Workstation,
            Container::Minidump,
            4,
        ),
        (
            Version::Core31,
            Os::Windows,
            Cpu::X86,
            Gc::Workstation,
            Container::Minidump,
            4,
        ),
        (
            Version::Core31,
            Os::Windows,
            Cpu::Arm64,
            server,
            Container::Minidump,
            1,
        ),
        (
            Version::Core31,
            Os::Linux,
            Cpu::Arm64,
            Gc::Workstation,
            Container::Createdump,
            1,
        ),
        (
            Version::Core31,
            Os::Linux,
            Cpu::X64,
            Gc::Workstation,
            Container::KernelCore,
            1,
        ),
        (
            Version::Core31,
            Os::MacOs,
            Cpu::Arm64,
            Gc::Workstation,
            Container::MachCore,
            1,
        ),
        (
            Version::Core31,
            Os::MacOs,
            Cpu::X64,
            server,
            Container::MachCore,
            1,
        ),
    ];
    for (version, os, cpu, gc, container, count) in targets {
        for (name, run) in &scenarios[..count] {
            let mut process = match container {
                Container::SignExtendedMinidump => Process::above_2gb(seed),
                _ => Process::new(os, cpu, seed),
            };
            let mut clr = Clr::start(&mut process, version, gc);
            run(&mut clr);
            clr.finish();
            let file = format!("{version:?}-{cpu:?}-{container:?}-{name}.dmp").to_lowercase();
            process.write(container, &directory.join(file))?;
        }
    }
    Ok(())
}
