//! Threads, stacks and saved modules.
