//! Threads with equal stacks, and recursion folded to its cycle.

use std::cmp::Reverse;
use std::ops::Range;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::{Frame, ThreadStack};

const LONGEST_CYCLE: usize = 64;
const LEAST_REPEATS: usize = 3;

pub struct Group<'s> {
    pub threads: Vec<&'s ThreadStack>,
    /// Of the first thread's frames.
    pub runs: Vec<Run>,
}

/// Frames that follow one another this many times over.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Run {
    pub frames: Range<usize>,
    pub times: usize,
}

/// Largest group first; of equal ones, those with managed frames, then the earlier thread's.
pub fn group<'s>(threads: impl IntoIterator<Item = &'s ThreadStack>) -> Vec<Group<'s>> {
    let mut labels = Labels::default();
    let mut index_of = FxHashMap::default();
    let mut groups: Vec<Group> = Vec::new();
    for thread in threads {
        let stack: Vec<usize> = thread.frames.iter().map(|frame| labels.of(frame)).collect();
        let index = *index_of
            .entry((stack, &thread.note))
            .or_insert_with_key(|(stack, _)| {
                groups.push(Group {
                    threads: Vec::new(),
                    runs: fold(stack),
                });
                groups.len() - 1
            });
        groups[index].threads.push(thread);
    }
    groups.sort_by_key(|group| {
        (
            Reverse(group.threads.len()),
            group.threads[0].methods().next().is_none(),
        )
    });
    groups
}

/// Numbers frames by how they read, so that one method at two tiers is the same frame.
#[derive(Default)]
struct Labels {
    by_site: FxHashMap<usize, usize>,
    by_text: FxHashMap<(String, Option<u32>), usize>,
}

impl Labels {
    fn of(&mut self, Frame { site, .. }: &Frame) -> usize {
        *self
            .by_site
            .entry(Arc::as_ptr(site).addr())
            .or_insert_with(|| {
                let next = self.by_text.len();
                let line = site.source.as_ref().map(|source| source.line);
                *self.by_text.entry((site.to_string(), line)).or_insert(next)
            })
    }
}

fn fold(stack: &[usize]) -> Vec<Run> {
    let mut runs: Vec<Run> = Vec::new();
    let mut at = 0;
    while at < stack.len() {
        let rest = &stack[at..];
        let cycles = (1..=LONGEST_CYCLE.min(rest.len() / LEAST_REPEATS)).map(|len| {
            let repeated = rest
                .iter()
                .zip(&rest[len..])
                .take_while(|(a, b)| a == b)
                .count();
            (len, repeated / len + 1)
        });
        let best = cycles
            .filter(|&(_, times)| times >= LEAST_REPEATS)
            .min_by_key(|&(len, times)| Reverse(len * times));
        let (len, times) = best.unwrap_or((1, 1));
        match runs.last_mut() {
            Some(last) if last.times == 1 && times == 1 => last.frames.end += 1,
            _ => runs.push(Run {
                frames: at..at + len,
                times,
            }),
        }
        at += len * times;
    }
    runs
}

#[cfg(test)]
mod tests {
    use super::*;

    fn run(frames: Range<usize>, times: usize) -> Run {
        Run { frames, times }
    }

    #[test]
    fn a_cycle_folds_to_its_shortest_form() {
        let stack = [vec![7, 8], [1, 2].repeat(500), vec![1, 9]].concat();
        assert_eq!(
            fold(&stack),
            [run(0..2, 1), run(2..4, 500), run(1002..1004, 1)]
        );
    }

    #[test]
    fn a_cycle_that_holds_a_smaller_one_is_folded_whole() {
        assert_eq!(fold(&[1, 1, 1, 2].repeat(10)), [run(0..4, 10)]);
    }

    #[test]
    fn folding_loses_no_frame() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..200 {
            let stack: Vec<usize> = (0..random.usize(..80)).map(|_| random.usize(..2)).collect();
            let unfolded = fold(&stack)
                .into_iter()
                .flat_map(|run| stack[run.frames].repeat(run.times));
            assert_eq!(unfolded.collect::<Vec<_>>(), stack);
        }
    }
}
