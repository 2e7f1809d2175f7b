//! The heap walk, handles and fragmentation.
