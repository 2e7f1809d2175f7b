//! Native libraries and executables in each system's format: headers, empty code, and data.

use super::pe::{self, Section};
use crate::memory::{Access, Arena};
use crate::process::{Cpu, Image, Os, Process};
use crate::record::Record;

/// A multiple of every system's page size.
const PART: u64 = 0x4000;
const CODE: u64 = PART;
const CONSTANTS: u64 = 2 * PART;
const DATA: u64 = 3 * PART;
const DATA_SIZE: u64 = 2 * PART;
const LINK_EDIT: u64 = DATA + DATA_SIZE;

pub(crate) struct Native {
    pub code: u64,
    pub constants: Arena,
    pub data: Arena,
}

impl Process {
    /// The first image loaded is the executable.
    pub(crate) fn load_native(&mut self, path: &str, version: [u16; 4]) -> Native {
        let section = |name, rva, size, access| Section {
            name,
            rva,
            size,
            file_offset: rva,
            access,
        };
        let sections = [
            section(".text", CODE, PART, Access::Execute),
            section(".rdata", CONSTANTS, PART, Access::Read),
            section(".data", DATA, DATA_SIZE, Access::Write),
            section(".reloc", LINK_EDIT, PART, Access::Read),
        ];
        let size = pe::image_size(&sections);
        let base = self.reserve_image(size);
        let is_library = !self.images.is_empty();
        let headers = match self.os {
            Os::Windows => pe::headers(self.cpu, base, is_library, &sections, 0),
            Os::Linux => elf_headers(self.cpu, &sections),
            Os::MacOs => mach_headers(self.cpu, path, is_library),
        };
        self.memory.write(base, &headers.bytes);
        self.map_sections(path, base, &sections);
        if self.os == Os::MacOs {
            self.memory.join_as_code(base, base + DATA);
        }
        self.images.push(Image {
            path: path.to_owned(),
            base,
            size,
            version,
        });
        Native {
            code: base + CODE,
            constants: Arena {
                next: base + CONSTANTS,
                end: base + DATA,
            },
            data: Arena {
                next: base + DATA,
                end: base + LINK_EDIT,
            },
        }
    }

    /// Loads macOS's dynamic linker, whose `dyld_all_image_infos` lists the images loaded so far.
    pub(crate) fn load_dyld(&mut self) {
        let mut list = Record::new(8);
        let loaded: Vec<_> = self
            .images
            .iter()
            .map(|image| (image.base, image.path.clone()))
            .collect();
        for (base, path) in &loaded {
            let path = self.store(Record::new(8).text(path, path.len() as u64 + 1));
            list.u64s(&[*base, path, 0]);
        }
        let list = self.store(&list);
        let in_shared_cache = self.cpu == Cpu::Arm64;
        self.reserve_image(4 * PART);
        let infos = self.load_native(DYLD, [0; 4]).data.next;
        let base = infos - DATA;
        self.memory.write(
            infos,
            &Record::new(8)
                .u32s(&[17, loaded.len() as u64])
                .u64s(&[list, 0, 0x100, base])
                .bytes,
        );
        if in_shared_cache {
            // Its code then follows another library's, in one segment.
            self.memory.join_as_code(base - PART, base + DATA);
        }
    }
}

const DYLD: &str = "/usr/lib/dyld";

impl Cpu {
    pub(crate) fn elf_machine(self) -> u64 {
        if self == Cpu::Arm64 { 183 } else { 62 }
    }

    /// The Mach-O CPU type and subtype.
    pub(crate) fn mach_type(self) -> [u64; 2] {
        if self == Cpu::Arm64 {
            [0x0100_000c, 0]
        } else {
            [0x0100_0007, 3]
        }
    }
}

fn elf_headers(cpu: Cpu, sections: &[Section]) -> Record {
    const SHARED_OBJECT: u64 = 3;
    const LOAD: u64 = 1;
    let mut elf = Record::new(8);
    elf.text("\x7fELF\x02\x01\x01", 16)
        .u16s(&[SHARED_OBJECT, cpu.elf_machine()])
        .u32s(&[1])
        .u64s(&[0, 64, 0]);
    elf.u32s(&[0])
        .u16s(&[64, 56, sections.len() as u64 + 1, 64, 0, 0]);
    elf.u32s(&[LOAD, 4]).u64s(&[0, 0, 0, PART, PART, PART]);
    for Section {
        rva, size, access, ..
    } in sections
    {
        elf.u32s(&[LOAD, access.elf_flags()])
            .u64s(&[*rva, *rva, *rva, *size, *size, PART]);
    }
    elf
}

fn mach_headers(cpu: Cpu, path: &str, is_library: bool) -> Record {
    let mut commands = Record::new(8);
    let segments = [
        ("__TEXT", 0, DATA, Access::Execute),
        ("__DATA", DATA, DATA_SIZE, Access::Write),
        ("__LINKEDIT", LINK_EDIT, PART, Access::Read),
    ];
    for (name, start, size, access) in segments {
        let protection = access.mach_protection();
        let sections = u64::from(path == DYLD && start == DATA);
        commands
            .u32s(&[0x19, 72 + 80 * sections])
            .text(name, 16)
            .u64s(&[start, size, start, size])
            .u32s(&[protection, protection, sections, 0]);
        if sections == 1 {
            // The kernel finds the list of images by this section's name.
            commands
                .text("__all_image_info", 16)
                .text(name, 16)
                .u64s(&[DATA, 0x170])
                .u32s(&[DATA, 3, 0, 0, 0, 0, 0, 0]);
        }
    }
    let name_size = (path.len() as u64 + 1).next_multiple_of(8);
    let (file_type, count) = if path == DYLD {
        // LC_ID_DYLINKER.
        commands
            .u32s(&[0x0f, 16 + name_size, 12])
            .text(path, name_size + 4);
        (7, 4)
    } else if is_library {
        // LC_ID_DYLIB.
        commands
            .u32s(&[0x0d, 24 + name_size, 24, 1, 0, 0])
            .text(path, name_size);
        (6, 4)
    } else {
        (2, 3)
    };
    let mut mach = Record::new(8);
    mach.u32s(&[0xfeed_facf])
        .u32s(&cpu.mach_type())
        .u32s(&[file_type, count, commands.len(), 0, 0])
        .raw(&commands.bytes);
    mach
}

impl Access {
    pub(crate) fn elf_flags(self) -> u64 {
        match self {
            Access::None => 0,
            Access::Read => 4,
            Access::Write => 6,
            Access::Execute => 5,
        }
    }

    pub(crate) fn mach_protection(self) -> u64 {
        match self {
            Access::None => 0,
            Access::Read => 1,
            Access::Write => 3,
            Access::Execute => 5,
        }
    }
}
