//! The rule catalogue and its engine.
