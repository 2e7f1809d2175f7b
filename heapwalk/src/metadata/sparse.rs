//! A byte range of which only some pieces may be present.

use bytes::Bytes;

use crate::memory::Reader;

/// Pieces with their offsets, in order. No two touch, so a present value lies within one.
#[derive(Clone)]
pub(super) struct Sparse(Vec<(u64, Bytes)>);

impl Sparse {
    pub fn whole(bytes: Bytes) -> Self {
        Self(vec![(0, bytes)])
    }

    pub fn captured(reader: &Reader, address: u64, size: u64) -> Self {
        let mut spans: Vec<(u64, u64)> = Vec::new();
        for (start, bytes) in reader.captured(address, address.saturating_add(size)) {
            match spans.last_mut() {
                Some((last, len)) if *last + *len == start => *len += bytes.len() as u64,
                _ => spans.push((start, bytes.len() as u64)),
            }
        }
        let piece = |(start, len)| Some((start - address, reader.shared(start, len)?));
        Self(spans.into_iter().filter_map(piece).collect())
    }

    /// The bytes from `offset` up to the next hole.
    pub fn run(&self, offset: u64) -> &[u8] {
        let after = self.0.partition_point(|&(start, _)| start <= offset);
        self.0[..after]
            .last()
            .and_then(|(start, bytes)| bytes.get(usize::try_from(offset - start).ok()?..))
            .unwrap_or_default()
    }

    pub fn array<const N: usize>(&self, offset: u64) -> Option<[u8; N]> {
        self.run(offset).first_chunk().copied()
    }

    pub fn u16(&self, offset: u64) -> Option<u16> {
        self.array(offset).map(u16::from_le_bytes)
    }

    pub fn u32(&self, offset: u64) -> Option<u32> {
        self.array(offset).map(u32::from_le_bytes)
    }

    pub fn u64(&self, offset: u64) -> Option<u64> {
        self.array(offset).map(u64::from_le_bytes)
    }
}
