//! An object graph that knows no runtime.
