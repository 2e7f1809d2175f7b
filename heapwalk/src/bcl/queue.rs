//! Queues in one array.

use super::walk::{natural, ring};
use super::{Collection, Item};
use crate::Object;

/// `Queue<T>`, `Queue` and a bounded channel's `Deque<T>`.
pub(super) fn queue(queue: Object<'_>) -> Option<Collection<'_>> {
    let array = queue.object(&["_array"])?;
    let count = natural(queue, &["_size"])?.min(array.len()?);
    let values = ring(array, natural(queue, &["_head"])?, count);
    Some(Collection::of_values(count, values))
}

/// `PriorityQueue<TElement, TPriority>`, in the order of its heap. The keys are the priorities.
pub(super) fn priority_queue(queue: Object<'_>) -> Option<Collection<'_>> {
    let array = queue.object(&["_nodes"])?;
    let count = natural(queue, &["_size"])?.min(array.len()?);
    Some(Collection::new(
        count,
        array
            .elements()
            .map_while(|node| Item::pair(node.object()?, &["Item2"], &["Item1"])),
    ))
}
