//! 64-bit ELF images.

use std::cell::OnceCell;
use std::ops::Range;

use goblin::container::{Container, Ctx, Endian};
use goblin::elf::Sym;
use goblin::elf::dynamic::{DT_STRSZ, DT_STRTAB, DT_SYMTAB};
use goblin::elf::program_header::{PT_DYNAMIC, PT_GNU_EH_FRAME};
use goblin::elf::sym::{STT_FUNC, STT_GNU_IFUNC};
use heapwalk::code::CodeView;
use heapwalk::memory::PointerWidth;
use heapwalk::target::Image;
use scroll::Pread;

use super::{NativeImage, Symbol, SymbolSource, UnwindTable};
use crate::dump::{ElfModule, Process};

const CONTEXT: Ctx = Ctx {
    container: Container::Big,
    le: Endian::Little,
};
const PAGE: u64 = 4096;
const MAX_SYMBOLS: u64 = 1 << 18;

pub(super) fn load(process: &Process, image: &Image) -> Option<NativeImage> {
    let reader = process.reader();
    let module = ElfModule::of(process, image).filter(|_| reader.width() == PointerWidth::Eight)?;
    let (file, bias) = (module.file(process, image), module.bias);
    Some(NativeImage {
        view: CodeView::new(
            &reader,
            file.iter().flat_map(|file| module.loaded_parts(file)),
        ),
        unwind: (module.find(PT_GNU_EH_FRAME))
            .map_or(UnwindTable::None, |header| UnwindTable::Dwarf(header.start)),
        code: Some(module.code().collect()),
        symbol_source: match (file, module.find(PT_DYNAMIC)) {
            (Some(file), _) => SymbolSource::ElfFile { file, bias },
            (None, Some(dynamic)) => SymbolSource::ElfDynamic { dynamic, bias },
            (None, None) => SymbolSource::None,
        },
        symbols: OnceCell::new(),
    })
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
    ElfModule::symbols(file, |symbol, name| {
        function(symbol, bias, || Some(name.to_owned()))
    })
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
