//! A copy of a dump that a test can cut or overwrite.

use std::fs::{self, File};
use std::io::{Read, Seek, SeekFrom, Write};
use std::ops::Range;
use std::path::{Path, PathBuf};

use dumptriage::heapwalk::memory::Memory;
use dumptriage::{Options, Session};

pub struct DumpCopy {
    pub path: PathBuf,
    original: Session,
    file: File,
    _folder: tempfile::TempDir,
}

impl DumpCopy {
    pub fn of(dump: &Path) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join(dump.file_name().unwrap());
        let original = Session::open(dump, &Options::default()).unwrap();
        fs::write(&path, original.dump().bytes()).unwrap();
        let file = File::options().read(true).write(true).open(&path).unwrap();
        Self {
            path,
            original,
            file,
            _folder: folder,
        }
    }

    pub fn original(&self) -> &[u8] {
        self.original.dump().bytes()
    }

    pub fn cut_to(&self, length: u64) {
        self.file.set_len(length).unwrap();
    }

    /// Where the byte at `address` is in the file.
    pub fn offset_of(&self, address: u64) -> u64 {
        let memory = self.original.process().unwrap().memory.run(address);
        assert!(!memory.is_empty(), "{address:#x} is not in the dump");
        (memory.as_ptr().addr() - self.original().as_ptr().addr()) as u64
    }

    /// The parts of the file that hold writable memory: the heap and the runtime's structures.
    pub fn writable_parts(&self) -> Vec<Range<u64>> {
        let ranges = self.original.process().unwrap().memory.ranges();
        let writable = ranges.iter().filter(|range| range.writable);
        writable
            .map(|range| {
                self.offset_of(range.start)..self.offset_of(range.start) + range.end - range.start
            })
            .collect()
    }

    /// The offset of every aligned 8-byte word that holds `value`.
    pub fn find(&self, value: u64) -> impl Iterator<Item = u64> {
        let words = self.original().as_chunks().0.iter();
        (0..)
            .step_by(8)
            .zip(words)
            .filter(move |(_, word)| u64::from_le_bytes(**word) == value)
            .map(|(at, _)| at)
    }

    /// Zeroes all that the dump holds of a range of addresses.
    pub fn erase(&self, addresses: Range<u64>) {
        for (address, bytes) in self
            .original
            .process()
            .unwrap()
            .reader()
            .captured(addresses.start, addresses.end)
        {
            self.overwrite(self.offset_of(address), &vec![0; bytes.len()]);
        }
    }

    /// Overwrites bytes of the file, and returns those that were there.
    pub fn overwrite(&self, offset: u64, bytes: &[u8]) -> Vec<u8> {
        let (mut file, mut before) = (&self.file, vec![0; bytes.len()]);
        file.seek(SeekFrom::Start(offset))
            .and_then(|_| file.read_exact(&mut before))
            .unwrap();
        file.seek(SeekFrom::Start(offset))
            .and_then(|_| file.write_all(bytes))
            .unwrap();
        before
    }
}
