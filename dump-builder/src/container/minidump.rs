//! Windows minidumps with full memory.

use super::{Container, Contents};
use crate::memory::{Access, PAGE, Region};
use crate::process::{Cpu, PID, Process, Registers};
use crate::record::{Record, utf16};

const THREAD_LIST: u64 = 3;
const MODULE_LIST: u64 = 4;
const EXCEPTION: u64 = 6;
const SYSTEM_INFO: u64 = 7;
const MEMORY64_LIST: u64 = 9;
const MISC_INFO: u64 = 15;
const MEMORY_INFO_LIST: u64 = 16;
const DIRECTORY_ENTRIES: u64 = 8;
const HEADER_SIZE: u64 = 32;
const CAPTURED_AT: u64 = 1_700_000_000;
const CLR_EXCEPTION: u64 = 0xe043_4352;

pub(super) fn contents(process: &mut Process, container: Container) -> Contents {
    let wow64 = container == Container::Wow64Minidump;
    if wow64 {
        enter_wow64(process);
    }
    let mut writer = Writer {
        process,
        cpu: if wow64 { Cpu::X64 } else { process.cpu },
        sign_extend: container == Container::SignExtendedMinidump,
        file: Record::new(8),
        directory: Record::new(8),
    };
    writer.file.skip_to(HEADER_SIZE + 12 * DIRECTORY_ENTRIES);
    writer.system();
    writer.threads();
    writer.modules();
    writer.memory_map();
    let ranges: Vec<_> = process
        .memory
        .regions()
        .filter(|r| r.access != Access::None)
        .map(|r| r.start..r.end)
        .collect();
    let mut list = Record::new(8);
    let count = ranges.len() as u64;
    list.u64s(&[count, writer.file.align(8).len() + 16 + 16 * count]);
    for range in &ranges {
        list.u64s(&[writer.address(range.start), range.end - range.start]);
    }
    writer.stream(MEMORY64_LIST, &list);

    const WITH_FULL_MEMORY_AND_ITS_MAP: u64 = 0x802;
    let mut header = Record::new(8);
    header
        .raw(b"MDMP")
        .u32s(&[0xa793, DIRECTORY_ENTRIES, HEADER_SIZE, 0, CAPTURED_AT]);
    header
        .u64s(&[WITH_FULL_MEMORY_AND_ITS_MAP])
        .raw(&writer.directory.bytes);
    let mut head = writer.file.bytes;
    head[..header.bytes.len()].copy_from_slice(&header.bytes);
    Contents {
        head,
        ranges,
        tail: Vec::new(),
    }
}

/// Moves each thread into the 64-bit layer, leaving its x86 context behind TLS slot 1.
fn enter_wow64(process: &mut Process) {
    let ntdll = &mut process.images[1].path;
    *ntdll = ntdll.replace("System32", "SysWOW64");
    process.cpu = Cpu::X64;
    let [.., wow64cpu] = ["ntdll", "wow64", "wow64win", "wow64cpu"].map(|name| {
        process
            .load_native(
                &format!(r"C:\Windows\System32\{name}.dll"),
                [10, 0, 17763, 1],
            )
            .code
    });
    process.cpu = Cpu::X86;
    for index in 0..process.threads.len() {
        let stack = process.arena(4 * PAGE, Access::Write);
        let thread = &mut process.threads[index];
        let saved = stack.end - 0x300;
        process
            .memory
            .write(saved + 4, &context(Cpu::X86, thread.registers).bytes);
        let teb32 = thread.teb;
        thread.teb -= 2 * PAGE;
        let mut teb = Record::new(8);
        teb.u64s(&[
            teb32, saved, stack.next, 0, 0, 0, thread.teb, 0, PID, thread.id,
        ])
        .skip_to(0x1488)
        .u64s(&[saved]);
        process.memory.write(thread.teb, &teb.bytes);
        thread.registers = Registers {
            ip: wow64cpu + 0x1cbc,
            sp: saved - 0x800,
            ..Registers::default()
        };
        thread.stack_base = stack.end;
    }
}

fn context(cpu: Cpu, Registers { ip, sp, fp, lr, .. }: Registers) -> Record {
    let mut context = Record::new(8);
    match cpu {
        Cpu::X86 => context
            .u32s(&[0x1_003f])
            .skip_to(0xb4)
            .u32s(&[fp, ip, 0x23, 0x202, sp, 0x2b])
            .skip_to(716),
        Cpu::X64 => {
            context
                .skip_to(0x30)
                .u32s(&[0x10_001f])
                .skip_to(0x38)
                .u16s(&[0x33]);
            context
                .skip_to(0x98)
                .u64s(&[sp, fp])
                .skip_to(0xf8)
                .u64s(&[ip])
                .skip_to(1232)
        }
        Cpu::Arm64 => context
            .u32s(&[0x40_0007])
            .skip_to(0xf0)
            .u64s(&[fp, lr, sp, ip])
            .skip_to(912),
    };
    context
}

struct Writer<'a> {
    process: &'a Process,
    /// The CPU that the tool reports.
    cpu: Cpu,
    sign_extend: bool,
    file: Record,
    directory: Record,
}

impl Writer<'_> {
    fn address(&self, address: u64) -> u64 {
        if self.sign_extend {
            address as i32 as u64
        } else {
            address
        }
    }

    /// Appends `data` and returns its location descriptor: size and offset.
    fn append(&mut self, data: &Record) -> [u64; 2] {
        let offset = self.file.align(8).len();
        self.file.raw(&data.bytes);
        [data.len(), offset]
    }

    fn stream(&mut self, kind: u64, data: &Record) {
        let location = self.append(data);
        self.directory.u32s(&[kind]).u32s(&location);
    }

    fn string(&mut self, text: &str) -> u64 {
        let text = utf16(text);
        self.append(
            Record::new(8)
                .u32s(&[text.len() as u64])
                .raw(&text)
                .u16s(&[0]),
        )[1]
    }

    fn system(&mut self) {
        let architecture = match self.cpu {
            Cpu::X86 => 0,
            Cpu::X64 => 9,
            Cpu::Arm64 => 12,
        };
        let service_pack = self.string("");
        let mut info = Record::new(8);
        info.u16s(&[architecture, 6, 0])
            .raw(&[4, 3])
            .u32s(&[10, 0, 17763, 2, service_pack])
            .skip_to(56);
        self.stream(SYSTEM_INFO, &info);
        self.stream(
            MISC_INFO,
            Record::new(8).u32s(&[24, 3, PID, CAPTURED_AT - 86_400, 60, 5]),
        );
    }

    fn threads(&mut self) {
        let mut list = Record::new(8);
        list.u32s(&[self.process.threads.len() as u64]);
        for (index, thread) in self.process.threads.iter().enumerate() {
            let Registers { ip, sp, .. } = thread.registers;
            let context = self.append(&context(self.cpu, thread.registers));
            // With full memory a stack's bytes are in the memory list, so its offset is 0.
            list.u32s(&[thread.id, 0, 0x20, 0])
                .u64s(&[self.address(thread.teb), self.address(sp)]);
            list.u32s(&[thread.stack_base - sp, 0]).u32s(&context);
            if self.process.faulting_thread == Some(index) {
                let mut exception = Record::new(8);
                exception
                    .u32s(&[thread.id, 0, CLR_EXCEPTION, 1])
                    .u64s(&[0, self.address(ip)]);
                self.stream(EXCEPTION, exception.skip_to(160).u32s(&context));
            }
        }
        self.stream(THREAD_LIST, &list);
    }

    fn modules(&mut self) {
        let mut list = Record::new(8);
        list.u32s(&[self.process.images.len() as u64]);
        for image in &self.process.images {
            let end = list.len() + 108;
            let [major, minor, build, revision] = image.version.map(u64::from);
            list.u64s(&[self.address(image.base)]).u32s(&[
                image.size,
                0,
                0x5e00_0000,
                self.string(&image.path),
            ]);
            list.u32s(&[0xfeef_04bd, 0x1_0000])
                .u16s(&[minor, major, revision, build].repeat(2))
                .skip_to(end);
        }
        self.stream(MODULE_LIST, &list);
    }

    fn memory_map(&mut self) {
        const COMMIT: u64 = 0x1000;
        const RESERVE: u64 = 0x2000;
        const FREE: u64 = 0x1_0000;
        let mut entries = Record::new(8);
        let free = |entries: &mut Record, start: u64, end: u64| {
            if start < end {
                entries
                    .u64s(&[self.address(start), 0, 0, end - start])
                    .u32s(&[FREE, 1, 0, 0]);
            }
        };
        let mut covered = 0;
        for Region {
            allocation,
            start,
            end,
            access,
            file,
        } in self.process.memory.regions()
        {
            free(&mut entries, covered, *start);
            let (state, protection) = match access {
                Access::None => (RESERVE, 0),
                Access::Read => (COMMIT, 0x02),
                Access::Write => (COMMIT, 0x04),
                Access::Execute => (COMMIT, if file.is_some() { 0x20 } else { 0x40 }),
            };
            let (first_protection, kind) = if file.is_some() {
                (0x80, 0x100_0000)
            } else {
                (0x04, 0x2_0000)
            };
            entries.u64s(&[
                self.address(*start),
                self.address(*allocation),
                first_protection,
                end - start,
            ]);
            entries.u32s(&[state, protection, kind, 0]);
            covered = *end;
        }
        free(
            &mut entries,
            covered,
            if self.cpu == Cpu::X86 {
                0xffff_0000
            } else {
                0x7fff_ffff_0000
            },
        );
        self.stream(
            MEMORY_INFO_LIST,
            Record::new(8)
                .u32s(&[16, 48])
                .u64s(&[entries.len() / 48])
                .raw(&entries.bytes),
        );
    }
}
