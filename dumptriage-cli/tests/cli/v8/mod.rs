//! V8 heap snapshots.
