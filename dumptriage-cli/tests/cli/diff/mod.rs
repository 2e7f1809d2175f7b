//! Growth over a series.
