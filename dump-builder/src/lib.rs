//! Builds dumps of runtimes for which no real dump is at hand, for tests.
//!
//! The structures follow the CoreCLR sources of 2015 (the .NET Framework 4.6 code line), 2.1 and
//! 3.1, and what small dumps of Framework 4.0 to 4.5.1 show. No constant is shared with the
//! reader. Offsets that no source or dump settles move with a seed, so a reader passes only by
//! discovering them. A built dump still proves less than a real one.
//!
//! ```no_run
//! use dump_builder::{Clr, Container, Cpu, Os, Process, Version, scenario};
//!
//! let mut process = Process::new(Os::Windows, Cpu::X86, 7);
//! let mut clr = Clr::start(&mut process, Version::Framework48, dump_builder::Gc::Workstation);
//! scenario::zoo(&mut clr);
//! let truth = clr.finish();
//! process.write(Container::Minidump, "zoo.dmp".as_ref())?;
//! println!("{} references", truth.references);
//! # Ok::<(), std::io::Error>(())
//! ```

mod clr;
mod container;
mod declarations;
mod image;
mod memory;
mod process;
mod record;
pub mod scenario;
mod stack;

pub use clr::{Clr, Gc, Tally, Truth, Version};
pub use container::Container;
pub use process::{Cpu, Os, Process};
