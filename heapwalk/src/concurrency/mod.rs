//! Locks, exceptions, tasks and the thread pool.
