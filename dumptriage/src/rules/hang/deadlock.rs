use itertools::Itertools;

use crate::activity::{Activities, Cycle, WaitGraph, places};
use crate::rules::{
    Class, Confidence, Draft, Facts, Outcome, Rule, Subject, Thresholds, fired_or_clear,
};
use crate::units::{count, counted};

pub(super) const RULE: Rule = Rule {
    id: "deadlock",
    class: Class::Hang,
    summary: "Threads wait for each other in a cycle",
    signal: "A cycle of threads, each waiting for a monitor, `Lock` or `ReaderWriterLockSlim` that the next \
        holds, for a task that it runs, or for it to end. A monitor's waiters come from the runtime's own \
        records; other waits come from the stack, and make the finding probable.",
    why_it_matters: "None of these threads can ever go on, nor can any that needs what they hold.",
    healthy: "Taking a lock twice, and waits with a timeout. Semaphores, events and mutexes have no owner \
        that a dump shows, so a cycle through one is not found.",
    fix: "Take locks in one fixed order everywhere, and do not wait or call back while holding one.",
    verified: "Real dumps: Linux on .NET Core 2.1 to 10, and Windows on 8. Timed waits as the near miss.",
    thresholds: &[],
    yields_to: &[],
    check,
};

fn check(facts: &Facts, _: &Thresholds) -> Outcome {
    let graph = facts.get::<WaitGraph>()?;
    let activities = facts.get::<Activities>()?;
    if graph.cycles.is_empty() {
        activities.require_names()?;
    }
    let waits = counted(graph.waits as u64, "wait");
    fired_or_clear(
        graph.cycles.iter().map(|cycle| finding(cycle, activities)),
        format!("{waits} of one thread for another, and no cycle among them"),
    )
}

fn finding(cycle: &Cycle, activities: &Activities) -> Draft {
    let methods: Vec<_> = (cycle
        .edges
        .iter()
        .map(|edge| edge.method.as_str())
        .sorted()
        .dedup())
    .collect();
    let named = methods.iter().take(2).join(" and ");
    let members = cycle.edges.len() as u64;
    let mut title = match members {
        1 => format!("A thread waits for itself in {named}"),
        _ => format!("{} threads wait for each other in {named}", count(members)),
    };
    if !cycle.behind.is_empty() {
        title += &format!(
            ", with {} more blocked behind them",
            count(cycle.behind.len() as u64)
        );
    }
    let behind = places(activities.of(&cycle.behind))
        .into_iter()
        .map(|(place, threads)| {
            format!(
                "Behind them: {} in {place}",
                counted(threads.len() as u64, "thread")
            )
        });
    let threads = || cycle.edges.iter().map(|edge| Subject::Thread(edge.waiter));
    let proved = cycle.edges.iter().all(|edge| edge.proved);
    let mut draft = Draft::critical(title)
        .confidence(if proved {
            Confidence::High
        } else {
            Confidence::Medium
        })
        .evidence_lines(cycle.edges.iter().map(ToString::to_string).chain(behind))
        .number("threads", members)
        .number("threads_behind", cycle.behind.len() as u64)
        .key(methods.join(" "))
        .weight(members + cycle.behind.len() as u64)
        .about(threads())
        .explains(threads().chain(cycle.behind.iter().copied().map(Subject::Thread)))
        .next(&["syncblk"])
        .next(&["clrstack"]);
    if cycle.edges.iter().any(|edge| !edge.is_lock()) {
        draft = draft
            .fix("Release the lock before waiting: the task or thread that is awaited needs it.");
    }
    (cycle.edges.iter()).fold(draft, |draft, edge| draft.address(edge.object.0))
}
