//! NGEN images, which .NET Framework uses throughout and .NET Core 2 for its core library.

use std::ops::Range;

use super::{Code, CodeView, DebugData, Function, FunctionTable};
use crate::memory::Reader;
use crate::target::Arch;

/// Code is in three sections: hot, unprofiled, and the cold parts of methods in the other two.
const COLD: usize = 2;
const MAX_FUNCLETS: u32 = 4096;

/// What `NGenLayoutInfo` says of an image.
pub(super) struct NgenImage {
    span: Range<u64>,
    sections: [(Range<u64>, FunctionTable); 3],
    /// For each of the first two sections, a MethodDesc's RVA per function; 0 for a funclet.
    method_descs: [u64; 2],
    cold_map: u64,
}

impl NgenImage {
    pub fn read(reader: &Reader, arch: Arch, span: &Range<u64>, info: u64) -> Option<Self> {
        let slot = |index| reader.slot(info, index);
        let size = reader.pointer_size();
        let counts = info.checked_add(9 * size)?;
        let section = |index: u64| {
            let start = slot(2 * index)?;
            let code = start..start.checked_add(slot(2 * index + 1)?)?;
            let count = reader.u32(counts.checked_add(4 * index)?)?;
            let table = FunctionTable {
                arch,
                base: span.start,
                address: slot(6 + index)?,
                count,
            };
            let within =
                span.contains(&code.start) && code.end <= span.end && span.contains(&table.address);
            (code.is_empty() && count == 0 || within && u64::from(count) < code.end - code.start)
                .then_some((code, table))
        };
        let sections = [section(0)?, section(1)?, section(2)?];
        let after_counts = counts.checked_add(12_u64.next_multiple_of(size))?;
        let method_descs = [reader.slot(after_counts, 0)?, reader.slot(after_counts, 1)?];
        let described =
            |index: usize| sections[index].1.count > 0 && span.contains(&method_descs[index]);
        let cold_map = reader.slot(after_counts.checked_add(8)?, 4)?;
        (described(0) || described(1)).then(|| Self {
            span: span.clone(),
            sections,
            method_descs,
            cold_map,
        })
    }

    pub fn locate(&self, reader: &Reader, address: u64) -> Option<Code> {
        let view = CodeView::new(reader, []);
        let section = self
            .sections
            .iter()
            .position(|(code, _)| code.contains(&address))?;
        let function = self.sections[section].1.find(&view, address)?;
        let (section, index) = match section {
            COLD => self.hot_part(&view, &function)?,
            _ => (section, function.index),
        };
        let (first, rva) = nonzero_at_or_before(&view, self.method_descs[section], 4, index)?;
        Some(Code {
            // The lowest bit says whether the method has exception handlers.
            method_desc: self.span.start.checked_add((rva & !1).into()),
            start: self.sections[section].1.get(&view, first)?.start,
            function: Some(function),
            view,
            debug: DebugData::None,
        })
    }

    /// The section and index of the function that a cold one was split from.
    fn hot_part(&self, view: &CodeView, cold: &Function) -> Option<(usize, u32)> {
        let arch = self.sections[COLD].1.arch;
        let rva = match arch {
            Arch::X86 => cold.unwind & !1,
            _ => nonzero_at_or_before(view, self.cold_map, 8, cold.index)?.1,
        };
        let entry = self.span.start.checked_add(rva.into())?;
        self.sections[..COLD]
            .iter()
            .enumerate()
            .find_map(|(section, (_, table))| {
                let index = entry.checked_sub(table.address)? / FunctionTable::entry_size(arch);
                (index < table.count.into()).then_some((section, index as u32))
            })
    }
}

/// Funclets have zeros in these tables, and belong to the last method before them.
fn nonzero_at_or_before(
    view: &CodeView,
    table: u64,
    stride: u64,
    index: u32,
) -> Option<(u32, u32)> {
    (index.saturating_sub(MAX_FUNCLETS)..=index)
        .rev()
        .map_while(|index| {
            Some((
                index,
                view.u32(table.checked_add(u64::from(index) * stride)?)?,
            ))
        })
        .find(|&(_, value)| value != 0)
}
