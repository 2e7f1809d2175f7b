//! The files that dump tools write.

mod elf;
mod mach;
mod minidump;

use std::fs::File;
use std::io::{self, Seek, SeekFrom, Write};
use std::ops::Range;
use std::path::Path;

pub(crate) use mach::general_registers as mach_registers;

use crate::process::{Cpu, Os, Process};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Container {
    /// A full-memory Windows minidump by a tool of the process's own width.
    Minidump,
    /// The same, with x86 addresses from 2 GB up sign-extended to 64 bits.
    SignExtendedMinidump,
    /// An x86 process as a 64-bit tool dumps it.
    Wow64Minidump,
    /// An ELF core of all memory, as `createdump --full` writes it.
    Createdump,
    /// An ELF core as Linux writes it by default: of read-only file mappings, only ELF headers.
    KernelCore,
    /// A Mach-O core as `createdump` writes it on macOS.
    MachCore,
}

/// A file: `head`, then the bytes of each range of memory in turn.
struct Contents {
    head: Vec<u8>,
    ranges: Vec<Range<u64>>,
    tail: Vec<u8>,
}

impl Process {
    /// Writes the dump. Pages that hold nothing become holes in the file.
    pub fn write(mut self, container: Container, path: &Path) -> io::Result<()> {
        let contents = match (container, self.os, self.cpu) {
            (Container::Minidump, Os::Windows, _)
            | (Container::SignExtendedMinidump | Container::Wow64Minidump, Os::Windows, Cpu::X86) => {
                minidump::contents(&mut self, container)
            }
            (Container::Createdump | Container::KernelCore, Os::Linux, _) => {
                elf::contents(&self, container)
            }
            (Container::MachCore, Os::MacOs, _) => mach::contents(&mut self),
            (_, os, cpu) => panic!("no tool writes a {container:?} of a {cpu:?} process on {os:?}"),
        };
        let mut file = File::create(path)?;
        file.write_all(&contents.head)?;
        let mut offset = contents.head.len() as u64;
        for range in contents.ranges {
            for (address, page) in self.memory.pages(range.start, range.end) {
                file.seek(SeekFrom::Start(offset + address - range.start))?;
                file.write_all(page)?;
            }
            offset += range.end - range.start;
        }
        file.set_len(offset)?;
        file.seek(SeekFrom::End(0))?;
        file.write_all(&contents.tail)
    }
}
