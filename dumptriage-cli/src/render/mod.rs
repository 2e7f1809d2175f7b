//! Renderings that more than one command uses.
