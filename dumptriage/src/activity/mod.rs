//! What the threads are doing: exceptions, locks, the thread pool, async chains.
