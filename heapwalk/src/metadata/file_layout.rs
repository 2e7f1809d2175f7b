//! Putting an image back into the layout of its file.

use std::ops::Range;

use bytes::Bytes;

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
