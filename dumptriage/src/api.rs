//! The supported API.

pub use crate::config::{Config, ConfigError};
pub use crate::fact::Unavailable;
pub use crate::gap::Gap;
pub use crate::report::{
    Check, CheckOutcome, Completeness, Confidence, Finding, Report, Role, SCHEMA_VERSION, Severity,
    Status, Verdict,
};
pub use crate::session::{Options, Session};
pub use crate::units::Address;

impl Session {
    /// The names of the heap's types; none without a heap.
    #[doc(hidden)]
    pub fn type_names(&self) -> std::collections::BTreeSet<String> {
        let Ok(heap) = self.heap_graph() else {
            return Default::default();
        };
        (0..heap.graph.type_count() as u32)
            .map(|id| heap.source.type_name(id))
            .collect()
    }
}
