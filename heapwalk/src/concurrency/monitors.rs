//! Monitors: the locks behind `lock` statements, in sync blocks or in object headers.

use rustc_hash::FxHashMap;

use super::layout::{AwareLock, BlockingItem, sync_index, thin_lock};
use crate::threads::Thread;
use crate::{Object, Runtime};

/// Entries in a row that cannot be proved, as in a torn or partly captured table, before it ends.
const MAX_UNPROVED: usize = 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Owner {
    Nobody,
    Thread {
        os_id: u64,
        managed_id: u32,
    },
    /// It ended without releasing the lock.
    Exited,
    /// The lock is held, but the dump lacks some of the threads.
    Unknown,
}

#[derive(Clone, Copy, Debug)]
pub struct Monitor {
    pub object: u64,
    /// `None` for a thin lock, which no thread has had to wait for.
    pub sync_block: Option<u64>,
    pub owner: Owner,
    pub recursion: u32,
    /// Threads that want to enter. Those in `Monitor.Wait` are not among them.
    pub waiters: u32,
}

/// What a thread itself has recorded of its wait at a monitor.
#[derive(Clone, Copy, Debug)]
pub struct MonitorWait {
    pub object: u64,
    /// It wants the lock; otherwise it is in `Monitor.Wait`.
    pub entering: bool,
    pub timed: bool,
}

/// The live threads, by what a lock may know its owner as.
pub struct Owners<'r> {
    runtime: &'r Runtime,
    by_address: FxHashMap<u64, &'r Thread>,
    by_managed_id: FxHashMap<u32, &'r Thread>,
    by_os_id: FxHashMap<u64, &'r Thread>,
}

impl<'r> Owners<'r> {
    pub fn of(runtime: &'r Runtime) -> Self {
        let live = || {
            runtime
                .threads()
                .unwrap_or_default()
                .iter()
                .filter(|thread| thread.is_alive())
        };
        Self {
            runtime,
            by_address: live().map(|thread| (thread.address, thread)).collect(),
            by_managed_id: live().map(|thread| (thread.managed_id, thread)).collect(),
            by_os_id: live()
                .filter_map(|thread| Some((thread.os_id?, thread)))
                .collect(),
        }
    }

    pub fn thread(&self, os_id: u64) -> Option<&'r Thread> {
        self.by_os_id.get(&os_id).copied()
    }

    pub(super) fn with_managed_id(&self, id: u32) -> Owner {
        self.owner(self.by_managed_id.get(&id).copied())
    }

    pub(super) fn with_os_id(&self, id: u64) -> Owner {
        self.owner(self.thread(id)).unless(self.ids_differ())
    }

    /// A dump taken from outside a container has other ids than the runtime saw.
    fn ids_differ(&self) -> bool {
        self.runtime
            .thread_layout()
            .is_ok_and(|layout| layout.os_id.is_none())
    }

    fn owner(&self, thread: Option<&Thread>) -> Owner {
        match thread {
            Some(&Thread {
                os_id: Some(os_id),
                managed_id,
                ..
            }) => Owner::Thread { os_id, managed_id },
            _ => Owner::Exited.unless(!self.runtime.has_all_threads()),
        }
    }

    fn of_lock(&self, lock: &AwareLock) -> Owner {
        // Taking or leaving a lock sets its bit and its owner in two steps.
        if !lock.held || lock.owner as u32 == 0 {
            return Owner::Nobody;
        }
        let thread = self
            .by_address
            .get(&lock.owner)
            .or_else(|| self.by_managed_id.get(&(lock.owner as u32)));
        // A later thread can be given the same address or managed id.
        let same = |thread: &&Thread| {
            lock.owner_os_id.is_none() || self.ids_differ() || thread.os_id == lock.owner_os_id
        };
        self.owner(thread.copied().filter(same))
    }

    /// The monitor in an object's header, if a thread holds it.
    pub fn thin_lock(&self, object: Object) -> Option<Monitor> {
        let (id, recursion) = thin_lock(self.runtime, object.header()?, |id| {
            self.by_managed_id.contains_key(&id)
        })?;
        Some(Monitor {
            object: object.address,
            sync_block: None,
            owner: self.with_managed_id(id),
            recursion,
            waiters: 0,
        })
    }
}

impl Owner {
    fn unless(self, unknown: bool) -> Self {
        if unknown { Self::Unknown } else { self }
    }
}

impl Runtime {
    /// Every sync block, held or not, in the order of the sync table. It does not walk the heap.
    pub fn monitors(&self, owners: &Owners) -> Vec<Monitor> {
        // A table that has grown leaves its shorter predecessors behind until the next collection.
        let tables = self
            .globals()
            .outward_pointers()
            .map(|table| self.sync_entries(table));
        let entries = tables.max_by_key(Vec::len).unwrap_or_default();
        let monitors = entries.into_iter().map(|(lock, block, object)| Monitor {
            object,
            sync_block: Some(block),
            owner: owners.of_lock(&lock),
            recursion: lock.recursion,
            waiters: lock.waiters,
        });
        monitors.collect()
    }

    /// The lock, block and object of each entry that both its block and its object's header confirm.
    fn sync_entries(&self, table: u64) -> Vec<(AwareLock, u64, u64)> {
        let reader = self.reader();
        let mut entries = Vec::new();
        let mut unproved = 0;
        for index in 1..1u32 << 26 {
            let entry = |half| reader.slot(table, 2 * u64::from(index) + half);
            match entry(0).zip(entry(1)) {
                None | Some((0, 0)) => break,
                // A free entry holds the index of the next, shifted and marked.
                Some((0, link)) if link & 1 != 0 && link < 1 << 27 => {}
                Some((block, object))
                    if reader.u32(object.wrapping_sub(4)).and_then(sync_index) == Some(index) =>
                {
                    unproved = 0;
                    entries.extend(
                        AwareLock::read(self, block, index).map(|lock| (lock, block, object)),
                    );
                }
                _ if unproved == MAX_UNPROVED => break,
                _ => unproved += 1,
            }
        }
        entries
    }

    /// The wait that a thread has recorded, given its stack pointer and the object of each sync block.
    pub fn monitor_wait(
        &self,
        thread: &Thread,
        stack_pointer: u64,
        objects: &FxHashMap<u64, u64>,
    ) -> Option<MonitorWait> {
        /// The runtime's own frames between the wait and the kernel are far smaller.
        const NATIVE_FRAMES: u64 = 0x8000;
        let top = stack_pointer
            ..stack_pointer
                .saturating_add(NATIVE_FRAMES)
                .min(thread.stack.as_ref().map_or(u64::MAX, |stack| stack.end));
        let fields = self
            .reader()
            .words(thread.address, thread.address + BlockingItem::THREAD_SPAN);
        fields
            .filter(|(_, pointer)| top.contains(pointer))
            .find_map(|(_, pointer)| {
                let item = BlockingItem::read(self, pointer)?;
                Some(MonitorWait {
                    object: *objects.get(&item.block)?,
                    entering: item.entering,
                    timed: item.timed,
                })
            })
    }
}
