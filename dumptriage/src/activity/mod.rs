//! What the threads are doing: exceptions, waits, locks, queues and await chains.

mod async_stacks;
mod collection;
mod connection_pools;
mod crash;
mod deep_stacks;
mod dictionary_loops;
mod dying;
mod endpoints;
mod exceptions;
mod fault;
mod finalization;
mod heap_damage;
mod locks;
mod memory_failure;
mod monitors;
mod names;
mod posted_calls;
mod regex_runs;
mod search;
mod state;
mod task_waits;
mod thread_pool;
mod threads;
mod wait_graph;

pub use async_stacks::{AsyncStack, AsyncStacks, Bottleneck};
pub use collection::{Collection, Garbage};
pub use connection_pools::{ConnectionPool, ConnectionPools};
pub use crash::{Crash, Death};
pub use deep_stacks::{DeepStack, DeepStacks};
pub use dictionary_loops::{DictionaryLoop, DictionaryLoops};
pub use dying::SentSignal;
pub use endpoints::Endpoints;
pub use exceptions::{
    Exception, ExceptionGroup, ExceptionOutline, HeapExceptions, ThreadException, ThreadExceptions,
};
pub use fault::NativeFault;
pub use finalization::{FinalizableType, Finalization};
pub use heap_damage::HeapDamage;
pub use locks::{Lock, LockKind, Locks};
pub use memory_failure::{MemoryFailure, Shortage};
pub(crate) use names::{is_application, source_name, written_name};
pub use posted_calls::PostedCalls;
pub use regex_runs::{RegexRun, RegexRuns};
pub use state::{Device, State};
pub use task_waits::{ContextWaits, TaskWaits};
pub use thread_pool::{CpuLoad, Tally, ThreadPool, TimerGroup};
pub use threads::{Activities, Activity, all_doing, places};
pub use wait_graph::{Awaited, Cycle, Edge, WaitGraph};

pub use crate::stacks::Role;

const PASS_BINARIES: &str = "Pass the folders of the program and of its runtime with --binaries.";
