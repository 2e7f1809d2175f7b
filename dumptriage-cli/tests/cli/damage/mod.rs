//! Truncated, corrupt and unusual dumps.
