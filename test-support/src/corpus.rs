//! Stored dumps and their expected values.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::environment::{configured, entries, file_name, required_folder, skip, workspace_root};
use crate::{Dotnet, cache};

const SUFFIX: &str = ".dmp.zst";

/// A real .NET dump, named `OS-ARCH-netVERSION-GC-KIND-SCENARIO`.
#[derive(Clone, Debug)]
pub struct TestDump {
    pub name: String,
    pub compressed: PathBuf,
}

/// A dump from `testdata/`, or else from the corpus.
pub fn dump(name: &str) -> Option<TestDump> {
    let file = format!("{name}{SUFFIX}");
    let compressed = Some(workspace_root().join("testdata").join(&file))
        .filter(|path| path.exists())
        .or_else(|| corpus_file(&format!("dumps/{file}")))?;
    let name = name.to_owned();
    Some(TestDump { name, compressed })
}

/// Every dump of `testdata/` and of the corpus, in name order.
pub fn all_dumps() -> Vec<TestDump> {
    let folders = [
        corpus_file("dumps"),
        Some(workspace_root().join("testdata")),
    ];
    let by_name: BTreeMap<_, _> = (folders.iter().flatten())
        .flat_map(|folder| entries(folder))
        .filter_map(|path| Some((file_name(&path).strip_suffix(SUFFIX)?.to_owned(), path)))
        .collect();
    let dumps = by_name.into_iter();
    dumps
        .map(|(name, compressed)| TestDump { name, compressed })
        .collect()
}

/// A file or folder of the corpus, such as `public/README.md`.
pub fn corpus_file(relative: &str) -> Option<PathBuf> {
    let path = required_folder("DUMPTRIAGE_CORPUS")?.join(relative);
    assert!(path.exists(), "the corpus has no {relative}");
    Some(path)
}

/// The unpacked copy of a `.zst` file; any other file as it is. Tests must not change it.
pub fn unpacked(path: &Path) -> PathBuf {
    let Some(name) = file_name(path).strip_suffix(".zst") else {
        return path.to_owned();
    };
    let folder =
        configured("DUMPTRIAGE_UNPACKED").unwrap_or_else(|| cache::root().join("unpacked"));
    let length = fs::metadata(path).unwrap().len();
    cache::once(folder.join(length.to_string()).join(name), |out| {
        let decoder = zstd::Decoder::new(File::open(path).unwrap()).unwrap();
        cache::write_sparse(decoder, out).unwrap();
    })
}

impl TestDump {
    /// The unpacked dump.
    pub fn path(&self) -> PathBuf {
        unpacked(&self.compressed)
    }

    /// What Microsoft's DAC reports for this dump.
    pub fn expected(&self) -> Value {
        let path = (self.compressed).with_file_name(format!("{}.expected.json", self.name));
        serde_json::from_slice(&fs::read(path).unwrap()).unwrap()
    }

    fn part(&self, index: usize) -> &str {
        self.name.splitn(6, '-').nth(index).unwrap()
    }

    pub fn is_windows(&self) -> bool {
        self.part(0) == "win"
    }

    /// The runtime's major version.
    pub fn major(&self) -> u32 {
        self.part(2).trim_start_matches("net").parse().unwrap()
    }

    /// `heap`, `full`, `mini`, `triage` or `gcore`.
    pub fn kind(&self) -> &str {
        self.part(4)
    }

    pub fn scenario(&self) -> &str {
        self.part(5)
    }

    /// Linux heap dumps hold their assemblies' metadata only from .NET 7.
    pub fn holds_metadata(&self) -> bool {
        self.kind() == "full" || (self.kind() == "heap" && self.major() >= 7)
    }

    /// `--binaries DIR` arguments for the lab program and its runtime.
    pub fn binaries_args(&self) -> Option<Vec<String>> {
        if self.is_windows() {
            return skip("no Windows runtime is at hand");
        }
        let runtime = Dotnet::runtime(self.major())?;
        Some(binaries_args([&corpus_file("lab")?, &runtime.framework]))
    }

    /// The arguments that give this dump its names: none if it holds them itself.
    pub fn name_args(&self) -> Option<Vec<String>> {
        if self.holds_metadata() {
            return Some(Vec::new());
        }
        self.binaries_args()
    }
}

pub(crate) fn binaries_args(folders: [&Path; 2]) -> Vec<String> {
    let arguments = folders.map(|folder| ["--binaries".to_owned(), folder.display().to_string()]);
    arguments.concat()
}
