//! Assemblies from a dump, in file layout.
