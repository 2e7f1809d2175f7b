//! `ConcurrentBag<T>`: one part for each thread that has added to it.

use super::walk::{natural, ring, total};
use super::{Collection, chain};
use crate::Object;

pub(super) fn bag(bag: Object<'_>) -> Option<Collection<'_>> {
    match bag.field(&["_workStealingQueues"]) {
        Some(first) => of_arrays(first.object()),
        None => of_lists(bag.field(&["m_headList"])?.object()),
    }
}

fn of_arrays(first: Option<Object<'_>>) -> Option<Collection<'_>> {
    let queues = chain(first, &["_nextQueue"]);
    let count = |queue: Object| remaining(queue, "_addTakeCount", "_stealCount");
    let values = queues.clone().map_while(move |queue| {
        let head = natural(queue, &["_headIndex"])?;
        Some(ring(queue.object(&["_array"])?, head, count(queue)?))
    });
    Some(Collection::of_values(
        total(queues.map(count))?,
        values.flatten(),
    ))
}

/// On .NET Framework.
fn of_lists(first: Option<Object<'_>>) -> Option<Collection<'_>> {
    let lists = chain(first, &["m_nextList"]);
    let counts = (lists.clone()).map(|list| remaining(list, "m_count", "m_stealCount"));
    let nodes = lists.flat_map(|list| chain(list.object(&["m_head"]), &["m_next"]));
    let values = nodes.map_while(|node| node.field(&["m_value"]));
    Some(Collection::of_values(total(counts)?, values))
}

/// What a part's own thread has added, less what other threads have taken.
fn remaining(part: Object, added: &str, stolen: &str) -> Option<u64> {
    let difference = part.int(&[added])?.wrapping_sub(part.int(&[stolen])?);
    Some((difference as i32).max(0) as u64)
}
