//! Many dumps, grouped by problem.
