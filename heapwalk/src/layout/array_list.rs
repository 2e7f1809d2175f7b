//! The runtime's `ArrayList`: a count, then a chain of blocks of which the first is inline.
//! A block is the next block, its own length, and the items.

use crate::memory::Reader;

const FIRST_BLOCK_LEN: u32 = 5;
const MAX_ITEMS: usize = 1 << 20;

/// The address of each list that `words` may hold.
pub(super) fn among(
    reader: &Reader,
    words: impl Iterator<Item = (u64, u64)>,
) -> impl Iterator<Item = u64> {
    let p = reader.pointer_size();
    words
        .filter(|&(_, len)| len as u32 == FIRST_BLOCK_LEN)
        .filter_map(move |(at, _)| at.checked_sub(2 * p))
}

/// The items, and whether all could be read.
pub(super) fn items(reader: &Reader, list: u64) -> (Vec<u64>, bool) {
    let p = reader.pointer_size();
    let count = reader.u32(list).map_or(0, |count| count as usize);
    if count > MAX_ITEMS {
        return (Vec::new(), false);
    }
    // Each block is twice as long as the one before.
    let items: Vec<u64> = std::iter::successors(Some(list + p), |&block| reader.follow(block, 0))
        .zip(0..20)
        .take_while(|&(block, index)| reader.u32(block + p) == Some(FIRST_BLOCK_LEN << index))
        .flat_map(|(block, index)| {
            (0..u64::from(FIRST_BLOCK_LEN << index))
                .map_while(move |item| reader.slot(block, 2 + item))
        })
        .take(count)
        .collect();
    let whole = items.len() == count;
    (items, whole)
}
