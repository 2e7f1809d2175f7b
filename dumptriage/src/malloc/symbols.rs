//! Names for globals, functions and vtables, from the files that `--binaries` holds.

use std::ops::Range;
use std::sync::OnceLock;

use bytes::Bytes;
use goblin::container::Ctx;
use goblin::elf::program_header::{PT_LOAD, PT_NOTE};
use goblin::elf::{Elf, ProgramHeader};
use heapwalk::memory::Reader;
use heapwalk::target::Image;
use itertools::Itertools;

use super::ranges;
use crate::Session;
use crate::dump::Process;
use crate::fact::{Fact, Unavailable};
use crate::units::Address;

const MAX_NAME_BYTES: u64 = 1024;

/// What is known of each module, read when it is first asked for.
struct Modules(Vec<Module>);

struct Module {
    /// From the copy of its first page in the dump.
    segments: Vec<ProgramHeader>,
    /// From the addresses in the file to those in the process.
    bias: u64,
    file: OnceLock<Option<File>>,
}

struct File {
    bytes: Bytes,
    symbols: Vec<(Range<u64>, String)>,
}

pub struct Symbols<'a> {
    process: &'a Process,
    reader: Reader,
    modules: &'a [Module],
}

impl Fact for Modules {
    fn compute(session: &Session) -> Result<Self, Unavailable> {
        let process = session.process()?;
        let module = |image: &Image| {
            let segments = segments(&process.reader().up_to(image.base, 4096)).unwrap_or_default();
            let first = segments.iter().find(|segment| segment.p_type == PT_LOAD);
            let bias = image
                .base
                .wrapping_sub(first.map_or(0, |load| load.p_vaddr.wrapping_sub(load.p_offset)));
            Module {
                segments,
                bias,
                file: OnceLock::new(),
            }
        };
        Ok(Self(process.modules.iter().map(module).collect()))
    }
}

fn segments(head: &[u8]) -> Option<Vec<ProgramHeader>> {
    let header = Elf::parse_header(head).ok()?;
    let ctx = Ctx::new(header.container().ok()?, header.endianness().ok()?);
    ProgramHeader::parse(
        head,
        header.e_phoff.try_into().ok()?,
        header.e_phnum.into(),
        ctx,
    )
    .ok()
}

impl<'a> Symbols<'a> {
    pub fn new(session: &'a Session) -> Result<Self, Unavailable> {
        let process = session.process()?;
        Ok(Self {
            process,
            reader: process.reader(),
            modules: &session.get::<Modules>()?.0,
        })
    }

    pub fn code_ranges(&self) -> Vec<Range<u64>> {
        ranges::joined(self.modules.iter().flat_map(|module| {
            let code = module
                .segments
                .iter()
                .filter(|load| load.p_type == PT_LOAD && load.is_executable());
            code.map(|load| {
                let start = load.p_vaddr.wrapping_add(module.bias);
                start..start.saturating_add(load.p_memsz)
            })
        }))
    }

    fn module_at(&self, address: u64) -> Option<(&Image, &Module, Option<&File>)> {
        let image = self.process.module_at(address)?;
        let module = &self.modules[self.process.modules.element_offset(image)?];
        let file = module.file.get_or_init(|| {
            // The notes hold the build id.
            let same_build = |bytes: &Bytes| {
                segments(bytes).as_ref() == Some(&module.segments)
                    && module
                        .segments
                        .iter()
                        .filter(|note| note.p_type == PT_NOTE)
                        .all(|note| {
                            let loaded = self
                                .reader
                                .bytes(note.p_vaddr.wrapping_add(module.bias), note.p_filesz);
                            loaded
                                .is_none_or(|loaded| bytes.get(note.file_range()) == Some(&loaded))
                        })
            };
            let bytes = self
                .process
                .binaries
                .named(image.file_name())
                .into_iter()
                .find(same_build)?;
            let elf = Elf::parse(&bytes).ok()?;
            let symbols = [(&elf.syms, &elf.strtab), (&elf.dynsyms, &elf.dynstrtab)]
                .into_iter()
                .flat_map(|(symbols, names)| symbols.iter().map(move |symbol| (symbol, names)))
                .filter(|(symbol, _)| symbol.st_size > 0 && matches!(symbol.st_type(), 1 | 2))
                .filter_map(|(symbol, names)| {
                    let start = symbol.st_value.wrapping_add(module.bias);
                    Some((
                        start..start.checked_add(symbol.st_size)?,
                        names.get_at(symbol.st_name)?.to_owned(),
                    ))
                })
                .sorted_by_key(|(range, _)| range.start)
                .collect();
            Some(File { bytes, symbols })
        });
        Some((image, module, file.as_ref()))
    }

    fn symbol_at(&self, address: u64) -> Option<&str> {
        let symbols = &self.module_at(address)?.2?.symbols;
        Some(&crate::dump::holding(symbols, address, |(range, _)| range.clone())?.1)
    }

    /// `server!sessions`, or without symbols `server+0x4018`.
    pub fn name(&self, address: u64) -> String {
        match (self.process.module_at(address), self.symbol_at(address)) {
            (Some(image), Some(symbol)) => format!("{}!{}", image.file_name(), demangled(symbol)),
            (Some(image), None) => format!("{}+{:#x}", image.file_name(), address - image.base),
            (None, _) => Address(address).to_string(),
        }
    }

    /// The class of a vtable: from its symbol, or else from its RTTI, which stripping leaves.
    pub fn class_of(&self, vtable: u64) -> Option<String> {
        let by_symbol = self
            .symbol_at(vtable)
            .and_then(|symbol| symbol.strip_prefix("_ZTV"));
        let mangled = by_symbol.map(str::to_owned).or_else(|| {
            let rtti = self
                .reader
                .follow(vtable.checked_sub(self.reader.pointer_size())?, 0)?;
            self.text_at(self.reader.slot(rtti, 1)?)
        })?;
        let name = demangled(&format!("_ZTS{}", mangled.trim_start_matches('*')));
        Some(name.strip_prefix("typeinfo name for ")?.to_owned())
    }

    fn text_at(&self, address: u64) -> Option<String> {
        let (_, module, file) = self.module_at(address)?;
        let in_file = || {
            let at = address.wrapping_sub(module.bias);
            let mut loads = module.segments.iter().filter(|load| load.p_type == PT_LOAD);
            let load = loads.find(|load| at.wrapping_sub(load.p_vaddr) < load.p_filesz)?;
            file?
                .bytes
                .get(usize::try_from((at - load.p_vaddr).checked_add(load.p_offset)?).ok()?..)
        };
        let loaded = self.reader.up_to(address, MAX_NAME_BYTES);
        let text = std::ffi::CStr::from_bytes_until_nul(in_file().unwrap_or(&loaded));
        Some(text.ok()?.to_str().ok()?.to_owned())
    }
}

fn demangled(symbol: &str) -> String {
    let parsed = symbol
        .starts_with("_Z")
        .then(|| cpp_demangle::Symbol::new(symbol).ok())
        .flatten();
    parsed
        .and_then(|parsed| parsed.demangle().ok())
        .unwrap_or_else(|| symbol.to_owned())
}
