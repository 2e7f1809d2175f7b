//! Queues between producers and consumers.

use super::concurrent_queue::{Filled, of_segments};
use super::walk::natural;
use super::{Collection, chain};
use crate::Object;

/// Any of the channels.
pub(super) fn channel(channel: Object<'_>) -> Option<Collection<'_>> {
    Some(Collection {
        bound: natural(channel, &["_bufferedCapacity"]),
        ..Collection::within(channel, &["_items"])?
    })
}

/// `BlockingCollection<T>`, whose capacity is -1 if it has no bound.
pub(super) fn blocking_collection(collection: Object<'_>) -> Option<Collection<'_>> {
    Some(Collection {
        bound: natural(collection, &["_boundedCapacity", "m_boundedCapacity"]),
        ..Collection::within(collection, &["_collection", "m_collection"])?
    })
}

/// `SingleProducerSingleConsumerQueue<T>`, behind single-reader channels and dataflow blocks.
pub(super) fn single_consumer(queue: Object<'_>) -> Option<Collection<'_>> {
    let head = queue.object(&["_head", "m_head"])?;
    of_segments(chain(Some(head), &["_next", "m_next"]), filled, Some)
}

fn filled(segment: Object<'_>) -> Option<Filled<'_>> {
    let array = segment.object(&["_array", "m_array"])?;
    let state = segment.structure(&["_state", "m_state"])?;
    let head = natural(state, &["_first", "m_first"])?;
    let span = natural(state, &["_last", "m_last"])?.wrapping_sub(head);
    let count = span.checked_rem(array.len()?)?;
    Some(Filled { array, head, count })
}
