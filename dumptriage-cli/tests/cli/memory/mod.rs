//! `dumpobj` and the memory rules.
