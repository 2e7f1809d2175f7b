//! Readers of base class library structures, by field name, with aliases across versions.
