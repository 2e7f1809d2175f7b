//! Little-endian fields of a record that may be cut short.

pub(super) trait Fields {
    fn array_at<const N: usize>(&self, offset: usize) -> Option<[u8; N]>;

    /// As much of `offset..offset + len` as is there.
    fn clamped(&self, offset: u64, len: u64) -> &[u8];

    fn u16_at(&self, offset: usize) -> Option<u16> {
        self.array_at(offset).map(u16::from_le_bytes)
    }

    fn u32_at(&self, offset: usize) -> Option<u32> {
        self.array_at(offset).map(u32::from_le_bytes)
    }

    fn u64_at(&self, offset: usize) -> Option<u64> {
        self.array_at(offset).map(u64::from_le_bytes)
    }

    /// The text up to the first NUL within `len` bytes.
    fn text_at(&self, offset: u64, len: u64) -> String {
        let bytes = self.clamped(offset, len);
        let end = memchr::memchr(0, bytes).unwrap_or(bytes.len());
        String::from_utf8_lossy(&bytes[..end]).into_owned()
    }
}

impl Fields for [u8] {
    fn array_at<const N: usize>(&self, offset: usize) -> Option<[u8; N]> {
        self.get(offset..)?.first_chunk().copied()
    }

    fn clamped(&self, offset: u64, len: u64) -> &[u8] {
        let rest = &self[offset.min(self.len() as u64) as usize..];
        &rest[..len.min(rest.len() as u64) as usize]
    }
}
