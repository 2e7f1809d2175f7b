//! The address space by usage, type, state and protection.
