//! Folded stacks, from every source that a flame graph can show.
