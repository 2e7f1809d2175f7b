//! Dump formats, `info` and `address`.
