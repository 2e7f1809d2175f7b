//! Objects that have finalizers.

use crate::Runtime;
use crate::layout::{FinalizerLayout, Unproved};

#[derive(Clone, Debug, Default)]
pub struct FinalizerQueue {
    /// Will be finalized once they die. They are not roots.
    pub registered: Vec<u64>,
    /// Dead, and kept alive until the finalizer thread gets to them.
    pub ready: Vec<u64>,
}

impl Runtime {
    pub fn finalizer_queue(&self) -> Result<FinalizerQueue, Unproved> {
        const NO_QUEUE: Unproved = Unproved::new(
            "finalizer queue",
            "a heap has no ascending fill pointers within the bounds of an array",
        );
        let reader = self.reader();
        let objects = |start, end| {
            reader
                .words(start, end)
                .map(|(_, object)| object)
                .filter(|&object| object != 0)
        };
        let mut queue = FinalizerQueue::default();
        for heap in &self.gc_layout()?.heaps {
            let parts = heap
                .finalizer_queue
                .and_then(|at| FinalizerLayout::of(reader, at, heap.table.entries))
                .ok_or(NO_QUEUE)?;
            queue.registered.extend(objects(parts.start, parts.ready));
            queue.ready.extend(objects(parts.ready, parts.end));
        }
        Ok(queue)
    }
}
