//! The glibc heap of a core.
