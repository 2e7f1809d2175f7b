//! Builds dumps of runtimes for which no real dump is at hand.
