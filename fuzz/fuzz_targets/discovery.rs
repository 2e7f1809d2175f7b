//! Finding the runtime's structures.
#![no_main]

use bytes::Bytes;
use dump_builder::scenario;
use dumptriage_fuzz::discovery::{STEPS, addresses_read};
use dumptriage_fuzz::{Seed, edited_target, open, seeds};

fn dumps() -> Vec<Seed> {
    let built = [scenario::zoo, scenario::deadlock, scenario::crash]
        .into_iter()
        .flat_map(seeds::built);
    (built.chain(seeds::stored()))
        .map(|dump| Seed::of_dump(dump, |session| addresses_read(session, &STEPS)))
        .collect()
}

fn read(file: Bytes) {
    let Some(session) = open(file) else { return };
    if let Ok(runtime) = session.runtime() {
        STEPS.iter().for_each(|step| step(runtime));
    }
}

edited_target!(dumps(), read);
