//! Why a command stopped, and the exit code that says so.

use dumptriage::fact::Unavailable;

#[derive(Debug, thiserror::Error)]
pub enum Failure {
    #[error("{0}")]
    Usage(String),
    #[error(transparent)]
    Open(#[from] dumptriage::Error),
    /// The dump opened, but does not hold what this command reads.
    #[error(transparent)]
    Unavailable(#[from] Unavailable),
    #[error("cannot write the result: {0}")]
    Write(#[from] std::io::Error),
    #[error("{0}")]
    Internal(String),
}

impl Failure {
    pub fn exit_code(&self) -> u8 {
        match self {
            Self::Usage(_) => 2,
            Self::Open(_) | Self::Unavailable(_) => 4,
            Self::Write(_) | Self::Internal(_) => 5,
        }
    }
}
