//! Executable images, as the loader maps them.

mod metadata;
mod native;
mod pe;

pub(crate) use metadata::metadata;
pub(crate) use native::Native;
pub(crate) use pe::{Managed, Mapping};
