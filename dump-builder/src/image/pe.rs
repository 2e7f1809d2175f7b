//! PE headers, and managed assemblies: IL-only or precompiled by NGEN.

use crate::memory::{Access, Arena, PAGE, Region};
use crate::process::{Cpu, Image, Process};
use crate::record::Record;

pub(super) struct Section {
    pub name: &'static str,
    pub rva: u64,
    pub size: u64,
    pub file_offset: u64,
    pub access: Access,
}

const NT_HEADERS: u64 = 0x80;
const CLI_HEADER_SIZE: u64 = 72;
const NGEN_DATA_SIZE: u64 = 0x2_0000;

pub(super) fn headers(
    cpu: Cpu,
    base: u64,
    is_dll: bool,
    sections: &[Section],
    cli_header: u64,
) -> Record {
    let width = cpu.pointer_width();
    let machine = match cpu {
        Cpu::X86 => 0x14c,
        Cpu::X64 => 0x8664,
        Cpu::Arm64 => 0xaa64,
    };
    let mut pe = Record::new(width);
    pe.raw(b"MZ")
        .skip_to(0x3c)
        .u32s(&[NT_HEADERS])
        .skip_to(NT_HEADERS)
        .text("PE", 4);
    // Executable and large-address-aware.
    let characteristics = 0x22 | if is_dll { 0x2000 } else { 0 };
    pe.u16s(&[machine, sections.len() as u64])
        .u32s(&[0x5e00_0000, 0, 0])
        .u16s(&[0xd0 + 4 * width, characteristics]);
    pe.u16s(&[if width == 4 { 0x10b } else { 0x20b }, 14])
        .u32s(&[0; 5]);
    if width == 4 {
        pe.u32s(&[0]);
    }
    let headers_size = sections[0].file_offset;
    pe.pointers(&[base])
        .u32s(&[sections[0].rva, headers_size])
        .u16s(&[6, 0, 0, 0, 6, 0]);
    pe.u32s(&[0, image_size(sections), headers_size, 0])
        .u16s(&[3, 0x140]);
    pe.pointers(&[0x10_0000, PAGE, 0x10_0000, PAGE])
        .u32s(&[0, 16]);
    pe.u64s(&[0; 14]).u32s(&[
        cli_header,
        if cli_header == 0 { 0 } else { CLI_HEADER_SIZE },
        0,
        0,
    ]);
    for section in sections {
        let flags = match section.access {
            Access::Execute => 0x6000_0020,
            Access::Write => 0xc000_0040,
            _ => 0x4000_0040,
        };
        pe.text(section.name, 8).u32s(&[
            section.size,
            section.rva,
            section.size,
            section.file_offset,
            0,
            0,
            0,
            flags,
        ]);
    }
    pe
}

pub(super) fn image_size(sections: &[Section]) -> u64 {
    sections
        .last()
        .map_or(PAGE, |last| (last.rva + last.size).next_multiple_of(PAGE))
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Mapping {
    /// Section by section, as a loader maps it.
    Sections,
    /// The file as it is on disk.
    Flat,
    /// An NGEN image. Its native header starts with a signature from the 4.6 code line on.
    Ngen { signed: bool },
}

/// Where a managed image and its parts are.
pub(crate) struct Managed {
    pub base: u64,
    pub size: u64,
    pub nt_headers: u64,
    pub cli_header: u64,
    pub metadata: u64,
    /// Room for the runtime structures that NGEN stores in the image.
    pub preloaded: Option<Arena>,
}

impl Process {
    pub(super) fn map_sections(&mut self, path: &str, base: u64, sections: &[Section]) {
        let header = Section {
            name: "",
            rva: 0,
            size: sections[0].rva,
            file_offset: 0,
            access: Access::Read,
        };
        for section in [&header].into_iter().chain(sections) {
            let start = base + section.rva;
            let end = start + section.size.next_multiple_of(PAGE);
            let file = Some((path.to_owned(), section.file_offset / PAGE * PAGE));
            self.memory.map(Region {
                allocation: base,
                start,
                end,
                access: section.access,
                file,
            });
        }
    }

    pub(crate) fn load_managed(
        &mut self,
        path: &str,
        metadata: &[u8],
        mapping: Mapping,
    ) -> Managed {
        const METADATA: u64 = 0x100;
        let size = (METADATA + metadata.len() as u64).next_multiple_of(PAGE);
        let text = |rva, file_offset| Section {
            name: ".text",
            rva,
            size,
            file_offset,
            access: Access::Execute,
        };
        let (sections, cpu) = match mapping {
            Mapping::Ngen { .. } => {
                let data = Section {
                    name: ".data",
                    rva: PAGE,
                    size: NGEN_DATA_SIZE,
                    file_offset: PAGE,
                    access: Access::Write,
                };
                (
                    vec![data, text(PAGE + NGEN_DATA_SIZE, PAGE + NGEN_DATA_SIZE)],
                    self.cpu,
                )
            }
            // IL-only images are PE32 whatever the process is.
            _ => (vec![text(0x2000, 0x200)], Cpu::X86),
        };
        let text = &sections[sections.len() - 1];
        let size = image_size(&sections);
        let base = self.reserve_image(size);

        let mut cli = Record::new(4);
        cli.u32s(&[CLI_HEADER_SIZE])
            .u16s(&[2, 5])
            .u32s(&[text.rva + METADATA, metadata.len() as u64]);
        if let Mapping::Ngen { signed } = mapping {
            cli.u32s(&[4])
                .skip_to(64)
                .u32s(&[text.rva + CLI_HEADER_SIZE, 0xa8]);
            if signed {
                cli.text("NGE", 4).u16s(&[1, 0]);
            }
            // The directory entry for the Module.
            cli.skip_to(CLI_HEADER_SIZE + 0x40).u32s(&[PAGE, 0x648]);
        } else {
            cli.u32s(&[1]);
        }
        cli.skip_to(METADATA).raw(metadata);

        let cli_header = base
            + if mapping == Mapping::Flat {
                text.file_offset
            } else {
                text.rva
            };
        let preferred_base = if cpu == self.cpu { base } else { 0x1000_0000 };
        self.memory.write(
            base,
            &headers(cpu, preferred_base, true, &sections, text.rva).bytes,
        );
        self.memory.write(cli_header, &cli.bytes);
        if mapping == Mapping::Flat {
            let file = Some((path.to_owned(), 0));
            self.memory.map(Region {
                allocation: base,
                start: base,
                end: base + size,
                access: Access::Read,
                file,
            });
        } else {
            self.map_sections(path, base, &sections);
        }
        // Only Windows knows a managed image as a module.
        if self.os == crate::Os::Windows {
            self.images.push(Image {
                path: path.to_owned(),
                base,
                size,
                version: [4, 0, 0, 0],
            });
        }
        let preloaded = matches!(mapping, Mapping::Ngen { .. }).then(|| Arena {
            next: base + PAGE,
            end: base + PAGE + NGEN_DATA_SIZE,
        });
        Managed {
            base,
            size,
            nt_headers: base + NT_HEADERS,
            cli_header,
            metadata: cli_header + METADATA,
            preloaded,
        }
    }
}
