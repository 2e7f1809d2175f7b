//! ELF images as they lie in the process's memory.

use goblin::elf::dynamic::{DT_SONAME, DT_STRTAB};
use goblin::elf::program_header::{PT_DYNAMIC, PT_LOAD};
use heapwalk::memory::{PointerWidth, Reader};
use heapwalk::target::Image;
use itertools::Itertools;

use crate::dump::Process;
use crate::dump::fields::Fields;

pub(in crate::dump) struct Loaded {
    /// It includes the zero-filled data, which no file backs.
    pub size: u64,
    /// What was added to the addresses in its headers.
    bias: u64,
    dynamic_section: Option<u64>,
}

impl Loaded {
    pub fn at(reader: &Reader, base: u64, page: u64) -> Option<Self> {
        let header = reader.up_to(base, 4096);
        if !header.starts_with(b"\x7fELF") {
            return None;
        }
        let width = reader.width();
        let (table, count, entry_size, address, size) = match width {
            PointerWidth::Four => (28, 44, 32, 8, 20),
            PointerWidth::Eight => (32, 56, 56, 16, 40),
        };
        let len = u64::from(header.u16_at(count)?) * entry_size as u64;
        let entries = header.clamped(width.read(&header, table)?, len);
        let (mut low, mut high, mut dynamic_section) = (u64::MAX, 0, None);
        for entry in entries.chunks_exact(entry_size) {
            let start = width.read(entry, address)?;
            match entry.u32_at(0)? {
                PT_LOAD => {
                    low = low.min(start - start % page);
                    high = high.max(start.checked_add(width.read(entry, size)?)?);
                }
                PT_DYNAMIC => dynamic_section = Some(start),
                _ => {}
            }
        }
        let size = high.checked_sub(low)?.checked_next_multiple_of(page)?;
        (size <= 1 << 36).then_some(Self {
            size,
            bias: base.wrapping_sub(low),
            dynamic_section,
        })
    }

    fn library_name(&self, reader: &Reader) -> Option<String> {
        let section = reader.up_to(self.dynamic_section?.wrapping_add(self.bias), 2048);
        let value = |wanted| {
            reader
                .width()
                .words(&section)
                .tuples()
                .find_map(|(tag, value)| (tag == wanted).then_some(value))
        };
        let strings = value(DT_STRTAB)?;
        // glibc relocates this entry; musl does not.
        let strings = if strings < self.bias {
            strings.wrapping_add(self.bias)
        } else {
            strings
        };
        let name = reader
            .up_to(strings.checked_add(value(DT_SONAME)?)?, 256)
            .text_at(0, 256);
        Some(name).filter(|name| !name.is_empty())
    }
}

/// The native modules of a core that has lost its list of files, by the headers that begin its segments.
pub(super) fn found_in_memory(process: &Process) -> Vec<Image> {
    let reader = process.reader();
    let read_only = process
        .regions
        .iter()
        .filter(|region| !region.protection.write);
    let images = read_only.filter_map(|region| {
        let loaded = Loaded::at(&reader, region.start, 4096)?;
        Some(Image {
            path: loaded
                .library_name(&reader)
                .unwrap_or_else(|| "unnamed module".into()),
            base: region.start,
            size: loaded.size,
            file_version: None,
        })
    });
    // A small library's first page is mapped again as the start of its later segments.
    let same_file = |first: Image, next: Image| {
        if first.contains(next.base) {
            Ok(first)
        } else {
            Err((first, next))
        }
    };
    images.coalesce(same_file).collect()
}
