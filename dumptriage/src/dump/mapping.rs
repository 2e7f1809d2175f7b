//! A file mapped into memory, read-only.

use std::fs::File;
use std::io;
use std::sync::Arc;

use bytes::Bytes;
use memmap2::Mmap;

#[derive(Clone)]
pub(super) struct Mapping(Arc<Mmap>);

impl Mapping {
    pub fn of(file: &File) -> io::Result<Self> {
        // SAFETY: the mapping is only read, and all of it is treated as untrusted. Another program
        // that shrinks the file can still end this process, which is why `scan` uses child processes.
        #[allow(unsafe_code)]
        let mapping = unsafe { Mmap::map(file) }?;
        Ok(Self(Arc::new(mapping)))
    }

    pub fn bytes(&self) -> Bytes {
        Bytes::from_owner(self.clone())
    }

    /// Drops the pages of `part` from this process; reading them again fetches them from the file.
    #[cfg(unix)]
    pub fn release(&self, part: &[u8]) {
        let (whole, inner) = (self.0.as_ptr_range(), part.as_ptr_range());
        if whole.start <= inner.start && inner.end <= whole.end {
            let offset = inner.start.addr() - whole.start.addr();
            let advice = memmap2::UncheckedAdvice::DontNeed;
            // SAFETY: the pages are shared with the file and never written, so they read the same afterwards.
            #[allow(unsafe_code)]
            unsafe { self.0.unchecked_advise_range(advice, offset, part.len()) }.ok();
        }
    }

    /// Windows trims mapped pages by itself when memory is short.
    #[cfg(not(unix))]
    pub fn release(&self, _part: &[u8]) {}
}

impl AsRef<[u8]> for Mapping {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}
