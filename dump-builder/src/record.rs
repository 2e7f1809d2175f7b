//! Little-endian structures, written field by field.

/// The bytes of a structure whose pointers are `width` bytes wide.
#[derive(Clone)]
pub(crate) struct Record {
    pub bytes: Vec<u8>,
    width: usize,
}

impl Record {
    pub fn new(width: u64) -> Self {
        Self {
            bytes: Vec::new(),
            width: width as usize,
        }
    }

    pub fn len(&self) -> u64 {
        self.bytes.len() as u64
    }

    pub fn raw(&mut self, bytes: &[u8]) -> &mut Self {
        self.bytes.extend_from_slice(bytes);
        self
    }

    fn sized(&mut self, size: usize, values: &[u64]) -> &mut Self {
        for value in values {
            self.raw(&value.to_le_bytes()[..size]);
        }
        self
    }

    pub fn u16s(&mut self, values: &[u64]) -> &mut Self {
        self.sized(2, values)
    }

    pub fn u32s(&mut self, values: &[u64]) -> &mut Self {
        self.sized(4, values)
    }

    pub fn u64s(&mut self, values: &[u64]) -> &mut Self {
        self.sized(8, values)
    }

    /// Pointer-sized values, after the padding that a compiler would insert.
    pub fn pointers(&mut self, values: &[u64]) -> &mut Self {
        let width = self.width;
        self.align(width as u64).sized(width, values)
    }

    /// `text` in a zero-filled field of `size` bytes.
    pub fn text(&mut self, text: &str, size: u64) -> &mut Self {
        let end = self.len() + size;
        self.raw(text.as_bytes()).skip_to(end)
    }

    pub fn skip_to(&mut self, offset: u64) -> &mut Self {
        assert!(
            offset >= self.len(),
            "a field at {offset:#x} overlaps the one before it"
        );
        self.bytes.resize(offset as usize, 0);
        self
    }

    pub fn align(&mut self, alignment: u64) -> &mut Self {
        self.skip_to(self.len().next_multiple_of(alignment))
    }
}

pub(crate) fn utf16(text: &str) -> Vec<u8> {
    text.encode_utf16().flat_map(u16::to_le_bytes).collect()
}
