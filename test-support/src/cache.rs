//! Files that are made once and shared by parallel tests.

use std::fs::{self, File};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{self, Read, Seek, Write};
use std::path::{Path, PathBuf};

use crate::environment::{configured, workspace_root};

pub(crate) fn root() -> PathBuf {
    configured("CARGO_TARGET_DIR")
        .unwrap_or_else(|| workspace_root().join("target"))
        .join("test-cache")
}

pub(crate) fn key(value: impl Hash) -> String {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    format!("{:016x}", hasher.finish())
}

/// Has `make` write the file unless it exists. It appears whole or not at all.
pub(crate) fn once(path: PathBuf, make: impl FnOnce(&Path)) -> PathBuf {
    let folder = path.parent().expect("a file in a folder");
    fs::create_dir_all(folder).unwrap();
    let lock = File::create(path.with_added_extension("lock")).unwrap();
    lock.lock().unwrap();
    if !path.exists() {
        let staging = tempfile::tempdir_in(folder).unwrap();
        let staged = staging.path().join(path.file_name().unwrap());
        make(&staged);
        fs::rename(staged, &path).unwrap();
    }
    path
}

/// Dumps are mostly zero pages, which need take no disk space.
pub(crate) fn write_sparse(mut source: impl Read, path: &Path) -> io::Result<()> {
    static ZEROS: [u8; 1 << 16] = [0; _];
    let mut file = File::create(path)?;
    let mut block = Vec::with_capacity(ZEROS.len());
    let mut length = 0;
    loop {
        block.clear();
        match (&mut source)
            .take(ZEROS.len() as u64)
            .read_to_end(&mut block)?
        {
            0 => return file.set_len(length),
            read => length += read as u64,
        }
        if ZEROS.starts_with(&block) {
            file.seek_relative(block.len() as i64)?;
        } else {
            file.write_all(&block)?;
        }
    }
}
