//! Managed code: which method an address belongs to, and what that method is called.

mod method;

pub use method::{Method, MethodKind};
