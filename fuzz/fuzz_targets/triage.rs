//! Every rule, on whatever was found.
#![no_main]

use bytes::Bytes;
use dump_builder::scenario;
use dumptriage::{Config, Session};
use dumptriage_fuzz::{Seed, discovery, edited_target, open, seeds};

/// What discovery reads, and the words of the heap's objects.
fn places(session: &Session) -> Vec<Vec<u64>> {
    let heap = session.managed_heap().unwrap();
    let words = (heap.gc.segments.iter())
        .flat_map(|segment| heap.runtime.reader().words(segment.start, segment.end));
    let objects: Vec<_> = words
        .filter(|&(_, word)| word != 0)
        .map(|(at, _)| at)
        .collect();
    let read = discovery::addresses_read(session, &discovery::STEPS);
    let as_often = vec![objects; read.len()];
    [read, as_often].concat()
}

fn dumps() -> Vec<Seed> {
    let built = [scenario::zoo, scenario::deadlock, scenario::crash]
        .into_iter()
        .flat_map(seeds::built);
    let dumps = built
        .chain(seeds::signalled())
        .chain(seeds::stored())
        .chain(seeds::lab());
    dumps.map(|dump| Seed::of_dump(dump, places)).collect()
}

fn read(file: Bytes) {
    if let Some(session) = open(file) {
        session.triage(&Config::default());
    }
}

edited_target!(dumps(), read);
