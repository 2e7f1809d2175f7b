//! Finding the runtime's structures, and every rule on what was found.
#![no_main]

use bytes::Bytes;
use dump_builder::scenario;
use dumptriage::Config;
use dumptriage_fuzz::{Seed, edited_target, open, seeds};

fn dumps() -> Vec<Seed> {
    let built = [scenario::zoo, scenario::deadlock, scenario::crash]
        .into_iter()
        .flat_map(seeds::built);
    built
        .map(|dump| Seed::of_dump(dump, seeds::words_in_use))
        .collect()
}

fn read(file: Bytes) {
    if let Some(session) = open(file) {
        session.triage(&Config::default());
    }
}

edited_target!(dumps(), read);
