//! What a team can tune.

/// How to triage.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Config {
    /// Let the report show heap strings, and exception messages unmasked.
    pub show_strings: bool,
}
