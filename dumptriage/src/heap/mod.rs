//! Measurements of the managed heap.

mod census;
mod clr;
mod doctor;
mod edges;
mod fragmentation;
mod free_space_summary;
mod handle_summary;
mod index;
mod listing;
mod naming;
mod pins;
mod roots;
mod segment_summary;

pub use census::{HeapStats, Tally, Totals, TypeStats};
pub use clr::ManagedHeap;
pub use doctor::{Check, Diagnosis};
pub use edges::{DanglingReference, ManagedGraph, References};
pub use fragmentation::{Cell, Fragmentation, FreeSpace, HoleSizes, Neighbour, SegmentUse};
pub use free_space_summary::{FreeSpaceSummary, SegmentFreeSpace};
pub use handle_summary::{HandleRow, HandleSummary, kind_name};
pub use index::ObjectIndex;
pub use listing::{Filter, Listing, Place};
pub use naming::object_graph;
pub use pins::{Pin, Pins};
pub use segment_summary::{SegmentRow, SegmentSummary, segment_kind_name};
