//! Opens a dump of any format.

use std::path::Path;

use crate::Error;

pub struct Dump;

impl Dump {
    pub fn open(path: &Path) -> Result<Self, Error> {
        std::fs::File::open(path)?;
        Ok(Self)
    }
}
