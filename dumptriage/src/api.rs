//! The supported API.

pub use crate::session::{Options, Session};
