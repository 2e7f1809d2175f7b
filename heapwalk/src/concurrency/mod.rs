//! Exceptions, locks, tasks, the thread pool and timers.

mod exceptions;
mod layout;
mod locks;
mod monitors;
mod tasks;
mod thread_pool;
mod timers;

pub use exceptions::{ExceptionObject, Thrown, TraceEntry};
pub use locks::{ManagedLock, ManagedLockKind};
pub use monitors::{Monitor, MonitorWait, Owner, Owners};
pub use tasks::{AsyncCall, Task};
pub use thread_pool::{PoolCounters, WORK_QUEUES, queued_work};
pub use timers::Timer;
