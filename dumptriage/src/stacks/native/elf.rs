//! 64-bit ELF images.

use std::cell::OnceCell;
use std::ops::Range;

use bytes::Bytes;
use goblin::container::{Container, Ctx, Endian};
use goblin::elf::dynamic::{DT_STRSZ, DT_STRTAB, DT_SYMTAB};
use goblin::elf::note::NT_GNU_BUILD_ID;
use goblin::elf::program_header::{PT_DYNAMIC, PT_GNU_EH_FRAME, PT_LOAD, PT_NOTE};
use goblin::elf::sym::{STT_FUNC, STT_GNU_IFUNC};
use goblin::elf::{Elf, ProgramHeader, Sym};
use heapwalk::code::CodeView;
use heapwalk::memory::PointerWidth;
use heapwalk::target::Image;
use scroll::Pread;

use super::{NativeImage, Symbol, SymbolSource, UnwindTable};
use crate::dump::Process;

const CONTEXT: Ctx = Ctx {
    container: Container::Big,
    le: Endian::Little,
};
const PAGE: u64 = 4096;
const MAX_SYMBOLS: u64 = 1 << 18;

pub(super) fn load(process: &Process, image: &Image) -> Option<NativeImage> {
    let reader = process.reader();
    let first_page = reader.up_to(image.base, PAGE);
    let segments = program_headers(&first_page)?;
    let of_type = |wanted| {
        segments
            .iter()
            .filter(move |segment| segment.p_type == wanted)
    };
    let lowest = of_type(PT_LOAD).map(|segment| segment.p_vaddr).min()?;
    let bias = image.base.wrapping_sub(lowest - lowest % PAGE);
    let span = |segment: &ProgramHeader| {
        let start = segment.p_vaddr.wrapping_add(bias);
        start..start.saturating_add(segment.p_memsz)
    };

    // A file stands in only if its headers, and any build id in the dump, are the image's own.
    let is_same_build = |file: &Bytes| {
        let same_note = |note: &ProgramHeader| {
            let dumped = reader
                .bytes(span(note).start, note.p_filesz)
                .filter(|note| has_build_id(note));
            dumped.is_none_or(|dumped| contents(file, note).is_some_and(|filed| filed == *dumped))
        };
        program_headers(file).as_ref() == Some(&segments) && of_type(PT_NOTE).all(same_note)
    };
    let file = process
        .binaries
        .named(image.file_name())
        .into_iter()
        .find(is_same_build);
    let mapped = of_type(PT_LOAD)
        .filter_map(|segment| Some((span(segment).start, contents(file.as_ref()?, segment)?)));

    Some(NativeImage {
        view: CodeView::new(&reader, mapped),
        unwind: of_type(PT_GNU_EH_FRAME)
            .next()
            .map_or(UnwindTable::None, |header| {
                UnwindTable::Dwarf(span(header).start)
            }),
        code: Some(
            of_type(PT_LOAD)
                .filter(|segment| segment.is_executable())
                .map(span)
                .collect(),
        ),
        symbol_source: match (file, of_type(PT_DYNAMIC).next()) {
            (Some(file), _) => SymbolSource::ElfFile { file, bias },
            (None, Some(dynamic)) => SymbolSource::ElfDynamic {
                dynamic: span(dynamic),
                bias,
            },
            (None, None) => SymbolSource::None,
        },
        symbols: OnceCell::new(),
    })
}

fn program_headers(bytes: &[u8]) -> Option<Vec<ProgramHeader>> {
    let header = Elf::parse_header(bytes)
        .ok()
        .filter(|header| header.container().is_ok_and(Container::is_big))?;
    ProgramHeader::parse(
        bytes,
        header.e_phoff.try_into().ok()?,
        header.e_phnum.into(),
        CONTEXT,
    )
    .ok()
}

fn contents(file: &Bytes, segment: &ProgramHeader) -> Option<Bytes> {
    let end = segment
        .p_offset
        .checked_add(segment.p_filesz)
        .filter(|&end| end <= file.len() as u64)?;
    Some(file.slice(segment.p_offset as usize..end as usize))
}

/// A note ends its header with its type and its owner's name.
fn has_build_id(notes: &[u8]) -> bool {
    memchr::memmem::find(notes, &[NT_GNU_BUILD_ID.to_le_bytes(), *b"GNU\0"].concat()).is_some()
}

fn function(symbol: &Sym, bias: u64, name: impl FnOnce() -> Option<String>) -> Option<Symbol> {
    if !matches!(symbol.st_type(), STT_FUNC | STT_GNU_IFUNC) || symbol.st_value == 0 {
        return None;
    }
    Some(Symbol {
        address: symbol.st_value.wrapping_add(bias),
        size: Some(symbol.st_size),
        name: name()?,
    })
}

pub(super) fn file_symbols(file: &[u8], bias: u64) -> Option<Vec<Symbol>> {
    let elf = Elf::parse(file).ok()?;
    let tables = [(&elf.syms, &elf.strtab), (&elf.dynsyms, &elf.dynstrtab)];
    let symbols = tables.into_iter().flat_map(|(symbols, names)| {
        symbols.iter().filter_map(move |symbol| {
            function(&symbol, bias, || {
                Some(names.get_at(symbol.st_name)?.to_owned())
            })
        })
    });
    Some(symbols.collect())
}

/// The exported functions, as far as the dump holds their table.
pub(super) fn dynamic_symbols(
    view: &CodeView,
    dynamic: &Range<u64>,
    bias: u64,
) -> Option<Vec<Symbol>> {
    const SYMBOL_SIZE: u64 = 24;
    let entries = view.up_to(dynamic.start, (dynamic.end - dynamic.start).min(PAGE));
    let value = |tag| {
        let entry = entries
            .chunks_exact(16)
            .find(|entry| PointerWidth::Eight.read(entry, 0) == Some(tag))?;
        PointerWidth::Eight.read(entry, 8)
    };
    // glibc's loader relocates these in place; musl's does not.
    let address = |tag| {
        value(tag).map(|value| {
            if value < bias {
                value.wrapping_add(bias)
            } else {
                value
            }
        })
    };
    let (table, names, names_size) = (address(DT_SYMTAB)?, address(DT_STRTAB)?, value(DT_STRSZ)?);
    // The table has no recorded length: it ends at the names, or where entries stop making sense.
    let symbols = (1..MAX_SYMBOLS)
        .map_while(|index| {
            table
                .checked_add(index * SYMBOL_SIZE)
                .filter(|at| at.wrapping_sub(names) >= names_size)
        })
        .map_while(|at| {
            view.bytes(at, SYMBOL_SIZE)?
                .pread_with::<Sym>(0, CONTEXT)
                .ok()
        })
        .take_while(|symbol| (symbol.st_name as u64) < names_size)
        .filter_map(|symbol| {
            function(&symbol, bias, || {
                view.c_string(names.checked_add(symbol.st_name as u64)?)
            })
        });
    Some(symbols.collect())
}
