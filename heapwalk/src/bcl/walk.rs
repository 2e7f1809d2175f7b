//! Bounded walks over links and arrays.

use crate::{Object, Value};

/// The most cells of one collection that are visited, empty ones included.
pub(super) const MAX_CELLS: usize = 1 << 26;

/// `first`, then the objects that its `next` field leads to. It ends at null, at memory that the
/// dump lacks, or within two turns of a cycle.
pub fn chain<'r>(
    first: Option<Object<'r>>,
    next: &'static [&'static str],
) -> impl Iterator<Item = Object<'r>> + Clone {
    // Brent's method: the marker moves up at every power of two.
    let (mut marker, mut steps) = (0, 0_usize);
    std::iter::successors(first, move |link| {
        steps += 1;
        if steps.is_power_of_two() {
            marker = link.address;
        }
        link.object(next).filter(|next| next.address != marker)
    })
    .take(MAX_CELLS)
}

/// `count` elements of a circular buffer, from `head` on.
pub(super) fn ring(array: Object<'_>, head: u64, count: u64) -> impl Iterator<Item = Value<'_>> {
    let len = array.len().unwrap_or(0);
    (0..count.min(len)).map_while(move |step| array.element((head % len + step) % len))
}

/// A field that holds a count or an index; `None` also if it is negative.
pub(super) fn natural(object: Object, aliases: &[&str]) -> Option<u64> {
    u64::try_from(object.int(aliases)?).ok()
}

/// The count of a collection that is kept in parts, if each part gives its own.
pub(super) fn total(mut counts: impl Iterator<Item = Option<u64>>) -> Option<u64> {
    counts.try_fold(0_u64, |sum, count| sum.checked_add(count?))
}
