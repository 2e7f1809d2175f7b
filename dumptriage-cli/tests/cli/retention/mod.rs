//! Root paths and retained sizes.
