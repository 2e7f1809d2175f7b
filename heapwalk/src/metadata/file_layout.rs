//! Putting an image back into the layout of its file.

use std::ops::Range;

use bytes::Bytes;

use super::pe::u32_at;
use super::sparse::Sparse;
use super::{ImageLayout, Metadata, PeHeaders, PeImage, Table};
use crate::memory::Reader;

/// A file rebuilt from what a dump holds of its image.
pub struct RebuiltFile {
    pub len: u64,
    /// Each piece with its offset in the file, in order. The rest is zero.
    pub pieces: Vec<(u64, Bytes)>,
    /// Each section that is not whole, with the number of bytes that it lacks.
    pub lacking: Vec<(String, u64)>,
    pub metadata_is_whole: bool,
    /// Methods whose IL is not whole. Those whose rows are missing too are not counted.
    pub methods_lacking_il: u64,
}

impl RebuiltFile {
    /// `copies` are images of one file, as when it is loaded both flat and mapped;
    /// each fills in for what those before it lack. `None` if the headers make no sense.
    pub fn of(reader: &Reader, copies: &[PeImage]) -> Option<Self> {
        /// A file is smaller than its image, but for padding to this alignment at most.
        const PADDING: u64 = 64 << 10;
        let headers = copies.first()?.headers();
        let ends = headers
            .sections
            .iter()
            .map(|section| u64::from(section.file_offset) + u64::from(section.file_size));
        let len = ends
            .max()
            .filter(|&len| len <= u64::from(headers.size_of_image) + PADDING)?;

        let mut parts = vec![(
            "headers".to_owned(),
            0,
            0..u64::from(headers.size_of_headers).min(len),
        )];
        parts.extend(headers.sections.iter().map(|section| {
            let name = String::from_utf8_lossy(&section.name)
                .trim_end_matches('\0')
                .to_owned();
            let start = u64::from(section.file_offset);
            (
                name,
                section.rva,
                start..start + u64::from(section.file_size.min(section.virtual_size)),
            )
        }));
        parts.sort_by_key(|(.., span)| span.start);

        let (mut pieces, mut lacking, mut covered) = (Vec::new(), Vec::new(), 0);
        for (name, rva, span) in parts.into_iter().filter(|(.., span)| !span.is_empty()) {
            if span.start < std::mem::replace(&mut covered, span.end) {
                return None;
            }
            let mut holes = vec![span.clone()];
            for copy in copies {
                let offset = if copy.layout() == ImageLayout::Flat {
                    span.start
                } else {
                    rva.into()
                };
                let shift = copy.base()?.checked_add(offset)?.wrapping_sub(span.start);
                holes = holes
                    .into_iter()
                    .flat_map(|hole| fill(reader, hole, shift, &mut pieces))
                    .collect();
            }
            let missing: u64 = holes.iter().map(|hole| hole.end - hole.start).sum();
            lacking.extend((missing > 0).then_some((name, missing)));
        }
        pieces.sort_by_key(|&(offset, _)| offset);
        if let Some((0, first)) = pieces.first_mut()
            && let Some(narrowed) = narrow_headers(first, headers)
        {
            *first = narrowed.into();
        }

        let file = Sparse::joining(pieces.clone());
        let location = copies
            .iter()
            .find_map(PeImage::cli_header)
            .map(|cli| cli.metadata);
        let metadata = location.and_then(|(rva, size)| {
            Metadata::from_sparse(file.slice(headers.file_offset(rva)?, size.into())).ok()
        });
        Some(Self {
            len,
            pieces,
            lacking,
            metadata_is_whole: metadata.as_ref().is_some_and(Metadata::is_complete),
            methods_lacking_il: metadata
                .map_or(0, |metadata| methods_lacking_il(&metadata, headers, &file)),
        })
    }
}

/// 64-bit Windows widens the headers of an any-CPU assembly as it loads it. This undoes that.
fn narrow_headers(bytes: &[u8], headers: &PeHeaders) -> Option<Vec<u8>> {
    const I386: u16 = 0x14c;
    const SAVED: usize = 16;
    let start = usize::try_from(u32_at(bytes, 60)?).ok()?.checked_add(24)?;
    let wide = bytes.get(start..).filter(|wide| {
        headers.machine == I386 && wide.starts_with(&[0x0b, 0x02]) && wide.len() >= 104
    })?;
    let size =
        u16::from_le_bytes([bytes[start - 4], bytes[start - 3]]).checked_sub(SAVED as u16)?;
    let base_of_data = headers
        .sections
        .get(1)
        .map_or(0, |section| section.rva)
        .to_le_bytes();
    // The image base and the four sizes of stack and heap lose their upper halves.
    let low = |at: usize| &wide[at..at + 4];
    let before = [
        &bytes[..start - 4],
        &size.to_le_bytes(),
        &bytes[start - 2..start],
        &[0x0b, 0x01],
        &wide[2..24],
        &base_of_data,
    ];
    let after = [
        low(24),
        &wide[32..72],
        low(72),
        low(80),
        low(88),
        low(96),
        &wide[104..],
        &[0; SAVED],
    ];
    Some([before.concat(), after.concat()].concat())
}

/// Adds what memory has of `hole`, which lies `shift` further on there, and returns what is left.
fn fill(
    reader: &Reader,
    hole: Range<u64>,
    shift: u64,
    pieces: &mut Vec<(u64, Bytes)>,
) -> Vec<Range<u64>> {
    let (mut left, mut at) = (Vec::new(), hole.start);
    for (address, bytes) in
        reader.captured(hole.start.wrapping_add(shift), hole.end.wrapping_add(shift))
    {
        let offset = address.wrapping_sub(shift);
        left.push(at..offset);
        pieces.push((
            offset,
            reader.memory().shared_run(address).slice(..bytes.len()),
        ));
        at = offset + bytes.len() as u64;
    }
    left.push(at..hole.end);
    left.retain(|hole| !hole.is_empty());
    left
}

fn methods_lacking_il(metadata: &Metadata, headers: &PeHeaders, file: &Sparse) -> u64 {
    const TINY_HEADER: u8 = 2;
    let is_whole = |rva: u32| {
        let body = file.run(headers.file_offset(rva)?);
        let len = match *body {
            [first, ..] if first & 3 == TINY_HEADER => 1 + u64::from(first >> 2),
            [_, _, _, _, a, b, c, d, ..] => 12 + u64::from(u32::from_le_bytes([a, b, c, d])),
            _ => return None,
        };
        Some(len <= body.len() as u64)
    };
    let bodies = metadata
        .rids(Table::MethodDef)
        .filter_map(|rid| metadata.cell(Table::MethodDef, rid, 0));
    bodies
        .filter(|&rva| rva != 0 && is_whole(rva) != Some(true))
        .count() as u64
}
