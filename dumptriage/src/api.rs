//! The supported API.

mod heap;

pub use self::heap::{Heap, HeapType, Object};
pub use crate::config::{Config, ConfigError};
pub use crate::dump::{DumpInfo, Format, Kind};
pub use crate::fact::Unavailable;
pub use crate::gap::Gap;
pub use crate::report::{
    Check, CheckOutcome, Completeness, Confidence, Finding, Report, Role, SCHEMA_VERSION, Severity,
    Status, Verdict,
};
pub use crate::session::{Options, Session};
pub use crate::units::Address;
