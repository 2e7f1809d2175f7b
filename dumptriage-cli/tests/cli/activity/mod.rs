//! Exceptions, locks, the thread pool, and the hang, crash and CPU rules.
