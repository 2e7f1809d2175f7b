//! Native images: which parts are code, their unwind tables and their symbols.

mod elf;
mod pe;

use std::cell::OnceCell;
use std::ops::Range;

use bytes::Bytes;
use heapwalk::code::{CodeView, FunctionTable};
use heapwalk::target::{Image, Os};

use crate::dump::Process;

pub(super) struct NativeImage {
    pub view: CodeView,
    pub unwind: UnwindTable,
    /// `None` if neither the dump nor a file has the headers.
    code: Option<Vec<Range<u64>>>,
    symbol_source: SymbolSource,
    symbols: OnceCell<Vec<Symbol>>,
}

#[derive(Clone, Copy)]
pub(super) enum UnwindTable {
    None,
    /// The address of `.eh_frame_hdr`.
    Dwarf(u64),
    Windows(FunctionTable),
}

enum SymbolSource {
    None,
    ElfFile { file: Bytes, bias: u64 },
    ElfDynamic { dynamic: Range<u64>, bias: u64 },
    PeExports { base: u64, directory: (u32, u32) },
}

pub(super) struct Symbol {
    pub address: u64,
    /// Exports of a PE image have none.
    pub size: Option<u64>,
    name: String,
}

impl Symbol {
    pub fn readable_name(&self) -> String {
        let options = cpp_demangle::DemangleOptions::new()
            .no_params()
            .no_return_type();
        Some(&self.name)
            .filter(|name| name.starts_with("_Z"))
            .and_then(|name| {
                cpp_demangle::Symbol::new(name)
                    .ok()?
                    .demangle_with_options(&options)
                    .ok()
            })
            .unwrap_or_else(|| self.name.clone())
    }
}

impl NativeImage {
    pub fn load(process: &Process, image: &Image) -> Self {
        let loaded = match process.os {
            Os::Windows => pe::load(process, image),
            _ => elf::load(process, image).or_else(|| pe::load(process, image)),
        };
        loaded.unwrap_or_else(|| Self {
            view: CodeView::new(&process.reader(), []),
            unwind: UnwindTable::None,
            code: None,
            symbol_source: SymbolSource::None,
            symbols: OnceCell::new(),
        })
    }

    /// Whether `address` is in an executable section, where that is known.
    pub fn is_code(&self, address: u64) -> Option<bool> {
        Some(
            self.code
                .as_ref()?
                .iter()
                .any(|range| range.contains(&address)),
        )
    }

    /// The last function symbol at or before `address`.
    pub fn symbol_before(&self, address: u64) -> Option<&Symbol> {
        let symbols = self.symbols.get_or_init(|| {
            let mut symbols = match &self.symbol_source {
                SymbolSource::None => None,
                SymbolSource::ElfFile { file, bias } => elf::file_symbols(file, *bias),
                SymbolSource::ElfDynamic { dynamic, bias } => {
                    elf::dynamic_symbols(&self.view, dynamic, *bias)
                }
                SymbolSource::PeExports { base, directory } => {
                    pe::exports(&self.view, *base, *directory)
                }
            }
            .unwrap_or_default();
            symbols.retain(|symbol| self.is_code(symbol.address) != Some(false));
            // Of several names for one function, the shortest is the one that people know.
            symbols.sort_by(|a, b| {
                (a.address, a.name.len(), &a.name).cmp(&(b.address, b.name.len(), &b.name))
            });
            symbols.dedup_by_key(|symbol| symbol.address);
            symbols
        });
        symbols[..symbols.partition_point(|symbol| symbol.address <= address)].last()
    }
}
