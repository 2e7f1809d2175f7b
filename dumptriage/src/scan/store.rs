//! The `--out` folder. Every file appears whole or not at all, so scans can be killed or share it.

use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::ScanResult;
use super::record::Record;
use crate::Error;
use crate::report::Report;

const REPORTS: &str = "reports";
pub(super) const SUMMARIES: &str = "summaries";
const UNFINISHED: &str = ".unfinished-";

pub(super) struct Store {
    folder: PathBuf,
}

/// A dump's report, as `triage --json` prints it, with one more key. One file keeps the two in step.
#[derive(Serialize)]
struct Stored<'a> {
    #[serde(flatten)]
    report: Option<&'a Report>,
    scan: &'a Record,
}

#[derive(Deserialize)]
struct OnlyRecord {
    scan: Record,
}

impl Store {
    pub fn open(folder: &Path) -> Result<Self, Error> {
        let open = || {
            for part in [REPORTS, SUMMARIES] {
                fs::create_dir_all(folder.join(part))?;
            }
            for entry in fs::read_dir(folder)?.flatten() {
                if entry.file_name().to_string_lossy().starts_with(UNFINISHED) {
                    // A killed scan left it; if a running one did, that one writes it again.
                    fs::remove_file(entry.path()).ok();
                }
            }
            folder.canonicalize()
        };
        let folder = open().map_err(|error| Error::new(folder, error))?;
        Ok(Self { folder })
    }

    pub fn folder(&self) -> &Path {
        &self.folder
    }

    fn report_path(&self, id: &str) -> PathBuf {
        self.folder.join(REPORTS).join(format!("{id}.json"))
    }

    /// A record that cannot be read is as good as none: the dump is analysed again.
    pub fn load(&self, id: &str) -> Option<Record> {
        let text = fs::read(self.report_path(id)).ok()?;
        let record = serde_json::from_slice::<OnlyRecord>(&text).ok()?.scan;
        (record.row.id == id).then_some(record)
    }

    pub fn save(&self, record: &Record, report: Option<&Report>) -> Result<(), Error> {
        self.write(
            &self.report_path(&record.row.id),
            &Stored {
                report,
                scan: record,
            },
        )
    }

    /// Replaces the record beside a report, unless another scan has since replaced both.
    pub fn update(&self, record: &Record) -> Result<(), Error> {
        let text = fs::read(self.report_path(&record.row.id)).unwrap_or_default();
        match (
            serde_json::from_slice::<OnlyRecord>(&text),
            serde_json::from_slice(&text),
        ) {
            (Ok(stored), Ok(report)) if stored.scan.is_of_same_analysis(record) => {
                self.save(record, Some(&report))
            }
            _ => Ok(()),
        }
    }

    pub fn save_summary(&self, name: &str, result: &ScanResult) -> Result<(), Error> {
        self.write(
            &self.folder.join(SUMMARIES).join(format!("{name}.json")),
            result,
        )
    }

    fn write(&self, path: &Path, value: &impl Serialize) -> Result<(), Error> {
        let mut text = serde_json::to_vec_pretty(value)
            .map_err(|error| Error::new(path, io::Error::from(error)))?;
        text.push(b'\n');
        if fs::read(path).is_ok_and(|stored| stored == text) {
            return Ok(());
        }
        let attempt = || {
            // Made by `File::create_new` so that it gets the user's usual permissions, not a temporary file's.
            let mut file = tempfile::Builder::new()
                .prefix(UNFINISHED)
                .make_in(&self.folder, |name| fs::File::create_new(name))?;
            file.write_all(&text)?;
            file.persist(path).map(drop).map_err(io::Error::from)
        };
        let written = attempt().or_else(|_| attempt()).or_else(|_| attempt());
        written.map_err(|error| Error::new(path, error))
    }
}
