//! Who holds the memory: paths from roots, merged and named in the application's terms.

mod accumulation;
mod merge;
mod path;
mod runs;

pub use accumulation::{Accumulation, CoHolder, ItemType, Pile};
pub use path::{Holder, Path, RootView, Step};
