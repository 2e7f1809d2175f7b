//! Scanning a share.
