//! Dumps made by the dump builder.
