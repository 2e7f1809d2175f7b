//! One open dump, and everything computed from it so far.

use std::collections::BTreeSet;
use std::panic::resume_unwind;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use crate::Error;
use crate::dump::{Dump, Process};
use crate::fact::{Fact, FactCache, Unavailable};
use crate::gap::Gap;

/// How to open a dump.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Options {
    /// Folders of assemblies, PDBs or executables, for metadata and symbols that the dump lacks.
    pub binaries: Vec<PathBuf>,
}

/// An open dump. Each analysis runs on demand, at most once.
pub struct Session {
    path: PathBuf,
    options: Options,
    dump: Dump,
    facts: FactCache,
    gaps: Mutex<BTreeSet<Gap>>,
}

impl Session {
    /// Opens a dump, recognised by its content and unpacked first if it is compressed.
    pub fn open(path: impl AsRef<Path>, options: &Options) -> Result<Self, Error> {
        let path = path.as_ref();
        Ok(Self::of(path, options, Dump::open(path, options)?))
    }

    /// The path that was opened.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// What the analyses so far could not read.
    pub fn gaps(&self) -> Vec<Gap> {
        let gaps = self.gaps.lock().unwrap_or_else(PoisonError::into_inner);
        gaps.iter().cloned().collect()
    }
}

#[doc(hidden)]
impl Session {
    pub fn of(path: &Path, options: &Options, dump: Dump) -> Self {
        Self {
            path: path.to_owned(),
            options: options.clone(),
            gaps: Mutex::new(dump.gaps().iter().cloned().collect()),
            dump,
            facts: FactCache::default(),
        }
    }

    pub fn options(&self) -> &Options {
        &self.options
    }

    pub fn dump(&self) -> &Dump {
        &self.dump
    }

    pub fn process(&self) -> Result<&Process, Unavailable> {
        self.dump.process()
    }

    pub fn get<F: Fact>(&self) -> Result<&F, Unavailable> {
        self.facts.get_or(|| F::compute(self))
    }

    /// As [`Self::get`], while another thread computes `Other`: for two facts that use one core each.
    pub fn get_beside<F: Fact, Other: Fact>(&self) -> Result<&F, Unavailable> {
        // A snapshot is to be read in less memory than its size, which leaves no room for both.
        if rayon::current_num_threads() == 1 || self.dump.snapshot().is_some() {
            return self.get();
        }
        // Not a task of rayon's, which must not wait for a fact.
        std::thread::scope(|scope| {
            let other = scope.spawn(|| _ = self.get::<Other>());
            let fact = self.get();
            other
                .join()
                .unwrap_or_else(|payload| resume_unwind(payload));
            fact
        })
    }

    pub fn note_gap(&self, gap: Gap) {
        let mut gaps = self.gaps.lock().unwrap_or_else(PoisonError::into_inner);
        gaps.insert(gap);
    }
}
