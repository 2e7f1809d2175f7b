//! The GC's own threads, which a core file gives no names.

use std::ops::Range;

use rustc_hash::FxHashSet;

use crate::Runtime;

/// A heap's state lies within this many bytes of its generation table.
const STATE_SPAN: u64 = 0x3000;

/// The memory in which the GC keeps the state of its heaps.
pub struct GcState {
    heaps: Vec<Range<u64>>,
    words: FxHashSet<u64>,
    server: bool,
}

impl GcState {
    pub fn of(runtime: &Runtime) -> Option<Self> {
        let layout = runtime.gc_layout().ok()?;
        let tables = layout.heap_tables();
        let heaps: Vec<_> = tables
            .map(|table| table.saturating_sub(STATE_SPAN)..table.saturating_add(STATE_SPAN))
            .collect();
        let words = heaps
            .iter()
            .flat_map(|heap| runtime.reader().words(heap.start, heap.end))
            .map(|(_, word)| word)
            .collect();
        Some(Self {
            heaps,
            words,
            server: layout.server,
        })
    }

    /// Whether a heap names this native `Thread`, as it does its background collector.
    pub fn names_thread(&self, thread: u64) -> bool {
        self.words.contains(&thread)
    }

    /// Whether `word` may be the address of a server heap, which that heap's thread is started with.
    pub fn is_server_heap(&self, word: u64) -> bool {
        self.server
            && self
                .heaps
                .iter()
                .any(|heap| (heap.start..heap.end - STATE_SPAN).contains(&word))
    }
}
