//! One object's fields and items.
