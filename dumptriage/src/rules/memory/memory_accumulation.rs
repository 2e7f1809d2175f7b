use super::findings::{held, items, largest};
use crate::graph::HeapKind;
use crate::holders::{LargePile, LargePiles};
use crate::rules::{
    Class, Confidence, Draft, Facts, Outcome, Rule, Severity, Threshold, Thresholds, fired_or_clear,
};
use crate::units::{MB, size};

const BYTES: Threshold = Threshold::bytes("bytes", 16 * MB, "What one holder keeps");
const SHARE: Threshold = Threshold::percent("share", 30, "Its share of the live bytes");
const LIBRARY_BYTES: Threshold = Threshold::bytes(
    "library_bytes",
    128 * MB,
    "In place of `bytes`, where neither the holder nor what it holds is the application's",
);

pub(super) const RULE: Rule = Rule {
    id: "memory-accumulation",
    class: Class::Memory,
    summary: "Memory that piles up in one place, in a shape that no other rule names",
    signal: "Each live object is credited to its best path from a root. The rule fires where those \
             paths fan out into a large share of the heap: a hand-made list or tree, a few huge \
             items, arrays that share their items, objects with a handle each. In a V8 snapshot, a \
             pile of the application's that is large only by its share is reported as information.",
    why_it_matters: "Whatever its shape, this is where the memory is, and its holder is what to change.",
    healthy: "Garbage that awaits a collection. The pools and caches of .NET itself. Data that the \
              program is meant to keep.",
    fix: "Check whether the program still needs all of it. Bound it, or let go of what is done with.",
    verified: "A real out-of-memory dump, lab dumps of each shape, and real V8 snapshots.",
    thresholds: &[BYTES, SHARE, LIBRARY_BYTES],
    yields_to: &[
        "unbounded-collection",
        "static-cache-growth",
        "queue-backlog",
        "event-handler-leak",
        "cancellation-registration-leak",
        "oversized-result",
        "timer-leak",
        "pinned-handles",
        "async-pinned-overlapped",
        "finalizer-blocked",
    ],
    check,
};

fn check(facts: &Facts, limits: &Thresholds) -> Outcome {
    let heap = facts.get::<LargePiles>()?;
    let unexplained = heap.piles.iter().filter(|pile| {
        !pile.is_bounded
            && !pile.holding.place.self_limiting
            && !pile.holding.place.awaits_finalizer
    });
    let findings = unexplained.clone().filter_map(|pile| {
        let holding = &pile.holding;
        let is_applications =
            holding.place.application || holding.has_application_items || pile.is_rooted_directly;
        if !limits.share_reached(SHARE, holding.bytes, holding.live_bytes) {
            None
        } else if limits.reached(
            if is_applications {
                BYTES
            } else {
                LIBRARY_BYTES
            },
            holding.bytes,
        ) {
            Some(finding(pile, heap))
        } else {
            let remark = || Draft {
                severity: Severity::Info,
                ..finding(pile, heap)
            };
            (heap.heap == HeapKind::V8 && holding.place.application).then(remark)
        }
    });
    let reason = format!(
        "{} is live and {} is garbage; {}; fires at {} and {}",
        size(heap.live_bytes),
        size(heap.dead_bytes),
        largest("pile", unexplained.clone().next().map(|pile| &pile.holding)),
        limits.show(BYTES),
        limits.show(SHARE)
    );
    fired_or_clear(findings, reason)
}

fn finding(pile: &LargePile, heap: &LargePiles) -> Draft {
    let holding = &pile.holding;
    let shape = if pile.is_linked {
        ", linked to each other"
    } else {
        ""
    };
    let title = format!(
        "{} holds {} in {}{shape}",
        holding.place.subject,
        size(holding.bytes),
        items(holding)
    );
    let draft = held(holding, title, None)
        .confidence(Confidence::Medium)
        .evidence(format!(
            "No root reaches another {}, which is not counted.",
            size(heap.dead_bytes)
        ))
        .number("dead_bytes", heap.dead_bytes)
        .key(&holding.place.holder);
    // A root such as `strong handle` is the same for many problems.
    match &holding.item_type {
        Some(name) if !holding.place.application => draft.key(name),
        _ => draft,
    }
}
