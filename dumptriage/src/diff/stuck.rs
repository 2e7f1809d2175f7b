//! Threads that sit in the same place in every dump of one process.

use serde::Serialize;

use super::sample::Sample;
use crate::Session;
use crate::fact::Unavailable;

pub(super) struct Place;

#[derive(Clone, Debug, Serialize)]
pub struct StuckThreads {
    pub os_ids: Vec<u64>,
    pub doing: String,
    pub place: String,
    pub overdue: bool,
}

pub(super) fn places(_: &Session) -> Result<Vec<Place>, Unavailable> {
    Err(Unavailable::missing(
        "threads are not compared yet",
        "None.",
    ))
}

pub(super) fn stuck_threads(samples: &[Sample], _: bool) -> Result<Vec<StuckThreads>, Unavailable> {
    samples[0]
        .places
        .as_ref()
        .map(|_| Vec::new())
        .map_err(Clone::clone)
}
