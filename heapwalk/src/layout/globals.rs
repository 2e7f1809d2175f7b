//! The runtime's global variables: the words of its image's writable data.

use std::ops::Range;

use crate::memory::Reader;
use crate::target::{Image, Os, Target};

/// More writable data than any runtime or single-file host has.
const MAX_DATA: u64 = 16 << 20;
/// How far past its last mapped page an image's zero-filled data may reach.
const MAX_TRAILING_DATA: u64 = 1 << 20;

/// The globals of one image. Without symbols, each is recognised by what it points at.
#[derive(Clone, Debug, Default)]
pub struct Globals {
    ranges: Vec<Range<u64>>,
    pointers: Vec<u64>,
}

impl Globals {
    pub(crate) fn of(target: &Target, image: &Image) -> Self {
        let reader = &target.reader;
        let ranges = data_ranges(target, image);
        let mut pointers: Vec<u64> = ranges
            .iter()
            .flat_map(|range| reader.words(range.start, range.end))
            .map(|(_, value)| value)
            .filter(|&value| value != 0 && value.is_multiple_of(4))
            .collect();
        pointers.sort_unstable();
        pointers.dedup();
        pointers.retain(|&value| reader.is_captured(value));
        Self { ranges, pointers }
    }

    /// The captured parts of the writable data.
    pub fn ranges(&self) -> &[Range<u64>] {
        &self.ranges
    }

    /// Every word with its address.
    pub fn words<'a>(&'a self, reader: &'a Reader) -> impl Iterator<Item = (u64, u64)> + 'a {
        self.ranges
            .iter()
            .flat_map(|range| reader.words(range.start, range.end))
    }

    /// Each distinct value that leads into captured memory, ascending.
    pub fn pointers(&self) -> &[u64] {
        &self.pointers
    }

    /// Those of [`Self::pointers`] that lead out of the data itself, as to a heap allocation.
    pub fn outward_pointers(&self) -> impl Iterator<Item = u64> {
        let inside = |value: &u64| self.ranges.iter().any(|range| range.contains(value));
        self.pointers
            .iter()
            .copied()
            .filter(move |value| !inside(value))
    }
}

fn data_ranges(target: &Target, image: &Image) -> Vec<Range<u64>> {
    // A core lists only the file-backed part of an image, and `.bss` follows it.
    let trailing = if target.os == Os::Windows {
        0
    } else {
        MAX_TRAILING_DATA
    };
    let next_image = target
        .images
        .iter()
        .map(|other| other.base)
        .filter(|&base| base >= image.end())
        .min();
    let end = image
        .end()
        .saturating_add(trailing)
        .min(next_image.unwrap_or(u64::MAX));

    let all = target.reader.memory().ranges();
    let mut budget = MAX_DATA;
    all[all.partition_point(|range| range.end <= image.base)..]
        .iter()
        .take_while(|range| range.start < end)
        .filter(|range| range.writable)
        .filter_map(|range| {
            let start = range.start.max(image.base);
            let len = (range.end.min(end).saturating_sub(start)).min(budget);
            budget -= len;
            (len > 0).then_some(start..start + len)
        })
        .collect()
}
