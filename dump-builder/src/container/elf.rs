//! Linux cores, by `createdump` or by the kernel.

use super::{Container, Contents};
use crate::memory::{Access, PAGE, Region};
use crate::process::{Cpu, OsThread, PID, Process, Registers};
use crate::record::Record;

const PROGRAM_HEADER_SIZE: u64 = 56;
/// The segment count that sends a reader to the first section header for the real one.
const PN_XNUM: u64 = 0xffff;
const SIGABRT: u64 = 6;

pub(super) fn contents(process: &Process, container: Container) -> Contents {
    let by_kernel = container == Container::KernelCore;
    let segments: Vec<(&Region, u64)> = process
        .memory
        .regions()
        .filter(|region| by_kernel || region.access != Access::None)
        .map(|region| {
            (
                region,
                if by_kernel {
                    kept_by_kernel(process, region)
                } else {
                    region.end - region.start
                },
            )
        })
        .collect();
    let count = segments.len() as u64 + 1;
    let extended = count >= PN_XNUM;
    let mut section = Record::new(8);
    if extended {
        section.skip_to(32).u64s(&[1]).u32s(&[0, count]).skip_to(64);
    }
    // The kernel puts that section header last; `createdump` puts it after the ELF header.
    let program_headers = 64 + if by_kernel { 0 } else { section.len() };
    let notes = notes(process, by_kernel);
    let notes_offset = program_headers + count * PROGRAM_HEADER_SIZE;
    let data_offset = (notes_offset + notes.len()).next_multiple_of(PAGE);
    let data_end = data_offset + segments.iter().map(|(_, kept)| kept).sum::<u64>();
    let section_offset = if by_kernel { data_end } else { 64 } * u64::from(extended);

    let mut head = Record::new(8);
    head.text("\x7fELF\x02\x01\x01", 16)
        .u16s(&[4, process.cpu.elf_machine()])
        .u32s(&[1]);
    head.u64s(&[0, program_headers, section_offset]).u32s(&[0]);
    head.u16s(&[
        64,
        PROGRAM_HEADER_SIZE,
        count.min(PN_XNUM),
        section.len(),
        u64::from(extended),
        0,
    ]);
    if !by_kernel {
        head.raw(&std::mem::take(&mut section.bytes));
    }
    head.u32s(&[4, 0])
        .u64s(&[notes_offset, 0, 0, notes.len(), 0, 4]);
    let mut offset = data_offset;
    for (region, kept) in &segments {
        head.u32s(&[1, region.access.elf_flags()]);
        head.u64s(&[
            offset,
            region.start,
            0,
            *kept,
            region.end - region.start,
            PAGE,
        ]);
        offset += kept;
    }
    head.raw(&notes.bytes).skip_to(data_offset);
    let ranges = segments
        .iter()
        .map(|(region, kept)| region.start..region.start + kept)
        .collect();
    Contents {
        head: head.bytes,
        ranges,
        tail: section.bytes,
    }
}

/// How many of a region's bytes the default `coredump_filter` keeps.
fn kept_by_kernel(process: &Process, region: &Region) -> u64 {
    match (&region.file, region.access) {
        (_, Access::None) => 0,
        (None, _) | (_, Access::Write) => region.end - region.start,
        _ if process
            .images
            .iter()
            .any(|image| image.base == region.start) =>
        {
            PAGE
        }
        _ => 0,
    }
}

fn notes(process: &Process, by_kernel: bool) -> Record {
    let mut threads: Vec<_> = process.threads.iter().collect();
    // The thread that took the signal comes first.
    threads.swap(0, process.faulting_thread.unwrap_or(0));
    let signal = if by_kernel || process.faulting_thread.is_some() {
        SIGABRT
    } else {
        0
    };
    let mut statuses = threads
        .iter()
        .map(|thread| (1, status(process.cpu, thread, signal)));

    let executable = &process.images[0];
    let mut info = Record::new(8);
    info.skip_to(24)
        .u32s(&[PID, 1, PID, PID])
        .text("host", 16)
        .text(&executable.path, 80);
    let mut auxiliary = Record::new(8);
    // AT_PHDR, AT_PHENT, AT_PHNUM, AT_PAGESZ, AT_ENTRY, AT_NULL.
    auxiliary.u64s(&[
        3,
        executable.base + 64,
        4,
        56,
        5,
        5,
        6,
        PAGE,
        9,
        executable.base + 0x4000,
        0,
        0,
    ]);

    let mut in_order = Vec::new();
    if by_kernel {
        in_order.extend(statuses.next());
    }
    in_order.extend([
        (3, info),
        (6, auxiliary),
        (0x4649_4c45, mapped_files(process)),
    ]);
    let mut notes = Record::new(8);
    for (kind, body) in in_order.into_iter().chain(statuses) {
        notes
            .u32s(&[5, body.len(), kind])
            .text("CORE", 8)
            .raw(&body.bytes)
            .align(4);
    }
    notes
}

fn status(cpu: Cpu, thread: &OsThread, signal: u64) -> Record {
    const REGISTERS: u64 = 112;
    let Registers { ip, sp, fp, lr, .. } = thread.registers;
    let mut status = Record::new(8);
    status
        .u32s(&[signal, 0, 0, signal])
        .skip_to(32)
        .u32s(&[thread.id, 1, PID, PID]);
    if cpu == Cpu::Arm64 {
        status
            .skip_to(REGISTERS + 29 * 8)
            .u64s(&[fp, lr, sp, ip])
            .skip_to(392);
    } else {
        status
            .skip_to(REGISTERS + 4 * 8)
            .u64s(&[fp])
            .skip_to(REGISTERS + 16 * 8)
            .u64s(&[ip, 0x33, 0x202, sp])
            .skip_to(336);
    }
    status
}

fn mapped_files(process: &Process) -> Record {
    let files: Vec<_> = process
        .memory
        .regions()
        .filter_map(|region| Some((region, region.file.as_ref()?)))
        .collect();
    let mut note = Record::new(8);
    note.u64s(&[files.len() as u64, PAGE]);
    for (region, (_, offset)) in &files {
        note.u64s(&[region.start, region.end, offset / PAGE]);
    }
    for (_, (path, _)) in &files {
        note.raw(path.as_bytes()).raw(&[0]);
    }
    note
}
