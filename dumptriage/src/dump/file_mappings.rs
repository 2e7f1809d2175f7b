//! The modules of a Unix process, worked out from its mapped files.

use heapwalk::memory::Reader;
use heapwalk::target::{Image, file_name};

use super::elf::images::Loaded;
use super::{Backing, FileMapping, Process};

/// More than lies between two sections. A single-file app maps parts of itself again, far away.
const MAX_HOLE: u64 = 16 << 20;

/// Joins each file's neighbouring mappings into one module, and leaves out data files.
pub(super) fn modules(mappings: &[FileMapping], reader: &Reader) -> Vec<Image> {
    let smallest = mappings.iter().map(|file| file.end - file.start).min();
    let page = smallest.unwrap_or(0).clamp(4096, 65536);
    let mut modules: Vec<Image> = Vec::new();
    let mut previous: Option<&FileMapping> = None;
    for mapping in mappings {
        // Sections are mapped in file order, so going back to the start begins another copy.
        let follows = previous.is_some_and(|previous| {
            let mapped = previous
                .file_offset
                .saturating_add(previous.end - previous.start);
            previous.path == mapping.path && (mapping.file_offset > 0 || mapped <= page)
        });
        match modules.last_mut() {
            Some(module)
                if module.path == mapping.path
                    && mapping.start.saturating_sub(module.end()) < MAX_HOLE
                    && (follows || module.contains(mapping.start)) =>
            {
                module.size = module.size.max(mapping.end - module.base);
            }
            _ if is_code(mapping, reader) => modules.push(Image {
                path: mapping.path.clone(),
                base: mapping.start,
                size: (mapping.end - mapping.start)
                    .max(Loaded::at(reader, mapping.start, page).map_or(0, |elf| elf.size)),
                file_version: None,
            }),
            _ => {}
        }
        previous = Some(mapping);
    }
    trim_overlaps(&mut modules);
    modules
}

/// Ends each module no later than the next begins.
pub(super) fn trim_overlaps(modules: &mut [Image]) {
    for index in 1..modules.len() {
        let room = modules[index].base - modules[index - 1].base;
        modules[index - 1].size = modules[index - 1].size.min(room);
    }
}

fn is_code(mapping: &FileMapping, reader: &Reader) -> bool {
    let name = file_name(&mapping.path).to_ascii_lowercase();
    let by_name = [".so", ".dll", ".exe"]
        .iter()
        .any(|ending| name.ends_with(ending));
    let by_content = match reader.array::<4>(mapping.start) {
        Some(magic) => {
            magic == *b"\x7fELF" || (mapping.file_offset == 0 && magic.starts_with(b"MZ"))
        }
        None => false,
    };
    by_name || name.contains(".so.") || by_content
}

/// Tells each region whether a module, another file or nothing backs it.
pub(super) fn set_backing(process: &mut Process) {
    for index in 0..process.regions.len() {
        let start = process.regions[index].start;
        if process.module_at(start).is_some() {
            process.regions[index].backing = Backing::Image;
        } else if process.file_mapping_at(start).is_some() {
            process.regions[index].backing = Backing::Mapped;
        }
    }
}
