//! Names the cause of a leak, hang or crash from a dump.

// The hidden modules serve `dumptriage-cli`, which pins this crate's exact version.
// They are not part of the supported API.
#[doc(hidden)]
pub mod activity;
#[doc(hidden)]
pub mod address_map;
#[doc(hidden)]
pub mod config;
#[doc(hidden)]
pub mod diff;
#[doc(hidden)]
pub mod dump;
#[doc(hidden)]
pub mod fact;
#[doc(hidden)]
pub mod flame;
#[doc(hidden)]
pub mod gap;
#[doc(hidden)]
pub mod graph;
#[doc(hidden)]
pub mod heap;
#[doc(hidden)]
pub mod holders;
#[doc(hidden)]
pub mod inspect;
#[doc(hidden)]
pub mod malloc;
#[doc(hidden)]
pub mod progress;
#[doc(hidden)]
pub mod report;
#[doc(hidden)]
pub mod retention;
#[doc(hidden)]
pub mod rules;
#[doc(hidden)]
pub mod savemodule;
#[doc(hidden)]
pub mod scan;
#[doc(hidden)]
pub mod session;
#[doc(hidden)]
pub mod stacks;
#[doc(hidden)]
pub mod units;
#[doc(hidden)]
pub mod v8;

mod api;
mod error;

#[doc(hidden)]
pub use heapwalk;

pub use api::*;
pub use error::Error;
