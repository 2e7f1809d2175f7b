//! Threads and their unwound stacks.
