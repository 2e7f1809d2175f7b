//! Finds the test corpus and dumps real processes.
