//! What grew between dumps, and who holds it.
