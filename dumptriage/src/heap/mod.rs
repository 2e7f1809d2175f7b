//! Measurements of the managed heap.
