//! From an instruction address to a managed method.
