//! The collections, events, timers and strings that hold memory.
