//! A configuration's own limits on the live objects of a type.

use itertools::Itertools;
use regex_lite::Regex;

use super::{Draft, Outcome, Severity, fired_or_clear};
use crate::Session;
use crate::graph::{HeapGraph, NodeSet as Liveness, TypeId};
use crate::units::{count, counted, size};

pub(super) const ID: &str = "budget";

#[derive(Clone, Debug)]
pub(crate) struct Budget {
    /// A full type name, in which `*` stands for any text.
    pub type_name: String,
    pub max_count: Option<u64>,
    pub max_bytes: Option<u64>,
    pub severity: Severity,
}

struct LiveType {
    name: String,
    count: u64,
    bytes: u64,
}

pub(super) fn check(budgets: &[Budget], session: &Session) -> Outcome {
    let types = live_types(
        &session.heap_graph()?,
        Err(crate::fact::Unavailable::missing("liveness is unknown", ""))?,
    );
    let (mut exceeded, mut kept) = (Vec::new(), Vec::new());
    for budget in budgets {
        let matching = budget.matching(&types);
        let objects = matching.iter().map(|live| live.count).sum();
        let bytes = matching
            .iter()
            .map(|live| live.bytes)
            .fold(0, u64::saturating_add);
        let measured = format!(
            "{} has {} of {}; its budget is {}",
            budget.type_name,
            counted(objects, "live object"),
            size(bytes),
            budget.limits()
        );
        let over = |limit: Option<u64>, value| limit.is_some_and(|limit| value > limit);
        if over(budget.max_count, objects) || over(budget.max_bytes, bytes) {
            let finding = budget.finding(measured, &matching);
            exceeded.push(
                finding
                    .number("objects", objects)
                    .number("bytes", bytes)
                    .weight(bytes),
            );
        } else if matching.is_empty() {
            kept.push(format!(
                "no type in this dump is named {}",
                budget.type_name
            ));
        } else {
            kept.push(measured);
        }
    }
    fired_or_clear(exceeded, kept.join(". "))
}

impl Budget {
    /// Most bytes first.
    fn matching<'a>(&self, types: &'a [LiveType]) -> Vec<&'a LiveType> {
        let pattern = self.type_name.split('*').map(regex_lite::escape).join(".*");
        let pattern = Regex::new(&format!("^{pattern}$")).ok();
        (types.iter())
            .filter(|live| {
                pattern
                    .as_ref()
                    .is_some_and(|pattern| pattern.is_match(&live.name))
            })
            .sorted_by_key(|live| std::cmp::Reverse(live.bytes))
            .collect()
    }

    fn limits(&self) -> String {
        let objects = self.max_count.map(|limit| counted(limit, "object"));
        objects
            .into_iter()
            .chain(self.max_bytes.map(size))
            .join(" and ")
    }

    fn finding(&self, title: String, matching: &[&LiveType]) -> Draft {
        let largest = matching.first().map_or(&self.type_name, |live| &live.name);
        let line = |live: &&LiveType| {
            format!(
                "{}: {} live, {}",
                live.name,
                count(live.count),
                size(live.bytes)
            )
        };
        Draft::new(self.severity, title)
            .evidence_lines(matching.iter().map(line))
            .held_type(largest)
            .key(&self.type_name)
            .fix("Find what holds these objects and let them go, or raise the budget if the growth is intended.")
            .next(&["gcroot", "--type", largest])
    }
}

fn live_types(heap: &HeapGraph, liveness: &Liveness) -> Vec<LiveType> {
    let graph = heap.graph;
    let mut types: Vec<_> = (0..graph.type_count() as TypeId)
        .map(|id| LiveType {
            name: heap.source.type_name(id),
            count: 0,
            bytes: 0,
        })
        .collect();
    for node in graph.nodes().filter(|&node| liveness.contains(node)) {
        let live = &mut types[graph.type_of(node) as usize];
        live.count += 1;
        live.bytes = live.bytes.saturating_add(graph.size(node));
    }
    types
}
