//! The thread list, proved against the threads that the dump itself lists.

use std::ops::Range;

use rustc_hash::{FxHashMap, FxHashSet};

use super::{Globals, Unproved, offsets};
use crate::memory::Reader;
use crate::target::{Image, Target};
use crate::threads::Thread;

/// The list's head lies within this many bytes of the thread store's start.
const STORE_SPAN: u64 = 0x100;
/// The fields read here lie within this many bytes of a Thread's start.
const THREAD_SPAN: u64 = 0x300;
const MAX_THREADS: usize = 1 << 20;
/// Enough threads to tell one field from another.
const SAMPLE: usize = 32;

/// Offsets in the runtime's `Thread`.
#[derive(Clone, Debug)]
pub struct ThreadLayout {
    /// The address of the pointer to the first thread's link.
    pub(crate) head: u64,
    /// The address of the finalizer's Thread.
    pub(crate) finalizer: u64,
    pub link: u64,
    pub state: u64,
    /// Nonzero while the thread runs managed code, or runtime code that a GC must wait for.
    pub cooperative: u64,
    /// The innermost of the thread's chain of transition frames.
    pub frame: u64,
    pub managed_id: u64,
    pub os_id: Option<u64>,
    /// The stack's base; its limit follows.
    pub stack_base: Option<u64>,
}

impl ThreadLayout {
    pub(crate) fn discover(
        target: &Target,
        image: &Image,
        globals: &Globals,
    ) -> Result<Self, Unproved> {
        let reader = &target.reader;
        globals
            .outward_pointers()
            .flat_map(|store| reader.words(store, store + STORE_SPAN))
            .filter(|&(_, first)| first != 0)
            .find_map(|(head, _)| {
                // The finalizer is second in the list, or first: on Windows .NET 10 starts it first,
                // and in a host the thread that started the runtime may be gone.
                let first = reader.follow(head, 0)?;
                (reader.follow(first, 0).into_iter().chain([first]))
                    .find_map(|finalizer| Self::from_list(target, image, globals, head, finalizer))
            })
            .ok_or(Unproved::new("thread list", "no global leads to a counted list whose members have the dump's thread ids or stacks"))
    }

    /// Whether a thread holds the list's lock, as one does for as long as it has the others stopped.
    /// On Windows that is a critical section just before the list: a count of 1, then the owner's id.
    pub(crate) fn is_locked(&self, target: &Target) -> bool {
        let reader = &target.reader;
        let mut words = reader.words(
            self.head.saturating_sub(8 * reader.pointer_size()),
            self.head,
        );
        words.any(|(at, owner)| {
            reader.u32(at.wrapping_sub(4)) == Some(1)
                && target.threads.iter().any(|thread| thread.id == owner)
        })
    }

    /// The address of each Thread, and whether the list ended as it should.
    pub(crate) fn threads(&self, reader: &Reader) -> (Vec<u64>, bool) {
        let (links, whole) = links(reader, self.head, MAX_THREADS);
        (
            links
                .into_iter()
                .filter_map(|link| link.checked_sub(self.link))
                .collect(),
            whole,
        )
    }

    /// `member` is the link in the finalizer's Thread, at whose start a global points.
    fn from_list(
        target: &Target,
        image: &Image,
        globals: &Globals,
        head: u64,
        member: u64,
    ) -> Option<Self> {
        let reader = &target.reader;
        let p = reader.pointer_size();
        let pointers = globals.pointers();
        let finalizer =
            *pointers[..pointers.partition_point(|&pointer| pointer < member)].last()?;
        let link = member - finalizer;
        if link >= THREAD_SPAN {
            return None;
        }
        // The count may be one off while a thread is being added, and the list may be cut short.
        let (links, whole) = links(reader, head, SAMPLE);
        let counts = (1..=3).filter_map(|index| reader.u32(head + index * p));
        let fits = |count: u32| {
            if whole {
                (count as usize).abs_diff(links.len()) <= 1
            } else {
                (links.len()..MAX_THREADS).contains(&(count as usize))
            }
        };
        if !counts.into_iter().any(fits) {
            return None;
        }
        let threads: Vec<u64> = links
            .iter()
            .map(|at| at.checked_sub(link))
            .collect::<Option<_>>()?;

        // Up to .NET 8 the first word is a vtable pointer or unused.
        let first_word = reader.ptr(finalizer)?;
        let state = if first_word == 0 || image.contains(first_word) {
            p
        } else {
            0
        };
        // A global may point at the main thread too.
        if reader.u32(finalizer + state)? & Thread::BACKGROUND == 0 {
            return None;
        }
        let frame = state + 8;
        let managed_id = (frame + p..frame + p + 0x28)
            .step_by(4)
            .find(|&offset| distinct_small_ids(reader, &threads, offset))?;
        let stack_base = stack_base(target, &threads);
        let os_id = os_id(target, &threads, link);
        (os_id.is_some() || stack_base.is_some()).then_some(Self {
            head,
            finalizer,
            link,
            state,
            cooperative: state + 4,
            frame,
            managed_id,
            os_id,
            stack_base,
        })
    }
}

fn links(reader: &Reader, head: u64, most: usize) -> (Vec<u64>, bool) {
    let mut seen = FxHashSet::default();
    let links: Vec<u64> =
        std::iter::successors(reader.follow(head, 0), |&link| reader.follow(link, 0))
            .take_while(|&link| seen.insert(link))
            .take(most)
            .collect();
    let whole = links
        .last()
        .is_some_and(|&last| reader.ptr(last) == Some(0));
    (links, whole)
}

fn distinct_small_ids(reader: &Reader, threads: &[u64], offset: u64) -> bool {
    let mut seen = FxHashSet::default();
    threads.iter().all(|thread| {
        reader
            .u32(thread + offset)
            .is_some_and(|id| (1..1 << 22).contains(&id) && seen.insert(id))
    })
}

/// The candidate offset at which most threads, and at least two, name different threads of the dump.
fn best_offset(
    candidates: impl Iterator<Item = u64>,
    threads: &[u64],
    named: impl Fn(u64) -> Option<u64>,
) -> Option<u64> {
    candidates
        .map(|offset| {
            let distinct: FxHashSet<u64> = threads
                .iter()
                .filter_map(|thread| named(thread + offset))
                .collect();
            (distinct.len(), offset)
        })
        .filter(|&(matches, _)| matches >= 2)
        .max()
        .map(|(_, offset)| offset)
}

/// Windows handles are small numbers like its thread ids, but they come earlier in a Thread.
fn os_id(target: &Target, threads: &[u64], link: u64) -> Option<u64> {
    let known: FxHashMap<u32, u64> = target
        .threads
        .iter()
        .map(|thread| (thread.id as u32, thread.id))
        .collect();
    let reader = &target.reader;
    // Two handles follow the id: to the managed Thread object, weak and strong.
    let p = reader.pointer_size();
    let before_handles = |at: u64| {
        (0..2).all(|index| {
            reader
                .slot((at + 4).next_multiple_of(p), index)
                .is_some_and(|handle| handle > 0xffff)
        })
    };
    best_offset((link..THREAD_SPAN).step_by(4), threads, |at| {
        known
            .get(&reader.u32(at)?)
            .copied()
            .filter(|_| before_handles(at))
    })
    .or_else(|| {
        best_offset((link..THREAD_SPAN).step_by(4), threads, |at| {
            known.get(&reader.u32(at)?).copied()
        })
    })
}

fn stack_base(target: &Target, threads: &[u64]) -> Option<u64> {
    const MAX_STACK: u64 = 1 << 32;
    let reader = &target.reader;
    let mut stack_pointers: Vec<u64> = target
        .threads
        .iter()
        .map(|thread| thread.stack_pointer)
        .collect();
    stack_pointers.sort_unstable();
    let holds = |stack: Range<u64>| {
        let first = *stack_pointers.get(stack_pointers.partition_point(|&sp| sp < stack.start))?;
        let page_aligned = (stack.start | stack.end).is_multiple_of(0x1000);
        (page_aligned
            && stack.start != 0
            && stack.contains(&first)
            && stack.end - stack.start <= MAX_STACK)
            .then_some(first)
    };
    best_offset(offsets(reader, THREAD_SPAN), threads, |at| {
        holds(reader.slot(at, 1)?..reader.ptr(at)?)
    })
}
