//! The report, its schema and its configuration.
