//! ECMA-335 metadata and the PE images that hold it.
