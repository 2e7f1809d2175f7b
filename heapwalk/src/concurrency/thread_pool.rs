//! The thread pool's queues and, where it is managed code (.NET 6), its counters.

use crate::bcl::Collection;
use crate::{Object, Runtime, Value};

#[derive(Clone, Copy, Debug)]
pub struct PoolCounters {
    pub min_workers: u64,
    pub max_workers: u64,
    /// Workers that have work or are looking for it.
    pub working: u64,
    /// How many the pool means to have working.
    pub goal: u64,
    /// In percent of all processors. `None` unless the thread that measures it is running.
    pub cpu: Option<u64>,
}

impl Runtime {
    pub fn pool_counters(&self) -> Option<PoolCounters> {
        const GATE_RUNNING: i64 = 0x4;
        let pool = self
            .static_named(
                "System.Threading.PortableThreadPool",
                &["ThreadPoolInstance"],
            )?
            .object()?;
        let separated = pool.structure(&["_separated"])?;
        let counts = separated.structure(&["counts"])?.int(&["_data"])? as u64;
        let natural = |name| u64::try_from(pool.int(&[name])?).ok();
        let measuring = separated.int(&["gateThreadRunningState"])? & GATE_RUNNING != 0;
        Some(PoolCounters {
            min_workers: natural("_minThreads")?,
            max_workers: natural("_maxThreads")?,
            working: counts & 0x7fff,
            goal: counts >> 32 & 0x7fff,
            cpu: natural("_cpuUtilization").filter(|&cpu| measuring && (1..=100).contains(&cpu)),
        })
    }

    pub fn processor_count(&self) -> Option<u64> {
        let count = self
            .static_named("System.Environment", &["ProcessorCount"])?
            .int()?;
        u64::try_from(count)
            .ok()
            .filter(|count| (1..=1 << 16).contains(count))
    }
}

/// The types whose instances hold queued work: the shared queues, and each worker's own.
pub const WORK_QUEUES: [&str; 2] = [
    "System.Threading.ThreadPoolWorkQueue",
    "System.Threading.ThreadPoolWorkQueue+WorkStealingQueue",
];

/// The items in an instance of one of [`WORK_QUEUES`].
pub fn queued_work(queue: Object<'_>) -> Vec<Object<'_>> {
    let shared = [
        "workItems",
        "highPriorityWorkItems",
        "lowPriorityWorkItems",
        "timeSensitiveWorkQueue",
    ];
    let assignable = queue
        .object(&["_assignableWorkItemQueues"])
        .into_iter()
        .flat_map(|queues| queues.elements());
    let queues = shared
        .iter()
        .filter_map(|name| queue.object(&[name]))
        .chain(assignable.filter_map(Value::object));
    let items = queues
        .filter_map(Collection::of)
        .flat_map(Collection::values);

    // A worker's own queue, and the segments of .NET Framework's shared one, clear the slots that they give out.
    let segments = crate::bcl::chain(queue.object(&["queueTail"]), &["Next"])
        .filter_map(|segment| segment.object(&["nodes"]));
    let slots = queue
        .object(&["m_array"])
        .into_iter()
        .chain(segments)
        .flat_map(|array| array.elements());
    items
        .chain(slots)
        .chain(queue.field(&["_nextWorkItemToProcess"]))
        .filter_map(Value::object)
        .collect()
}
