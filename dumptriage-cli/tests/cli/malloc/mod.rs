//! Native heaps.
