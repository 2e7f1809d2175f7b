//! The report: plain data with a versioned schema.
