//! Stacks, code headers and unwind data.
#![no_main]

use bytes::Bytes;
use dump_builder::scenario;
use dumptriage::Session;
use dumptriage::stacks::Stacks;
use dumptriage_fuzz::{Seed, edited_target, open, seeds};

/// Each frame's stack words, and the bytes around its code, where a jitted method's unwind data is.
fn frames(session: &Session) -> Vec<u64> {
    let frames = session
        .get::<Stacks>()
        .unwrap()
        .threads
        .iter()
        .flat_map(|thread| &thread.frames);
    let mut addresses: Vec<_> = frames
        .flat_map(|frame| {
            (frame.sp - 0x20..frame.sp + 0x60)
                .step_by(4)
                .chain(frame.ip - 0x30..frame.ip + 0x30)
        })
        .collect();
    addresses.sort();
    addresses.dedup();
    addresses
}

fn dumps() -> Vec<Seed> {
    let real = seeds::stored("linux-x64-net10-wks-heap-deadlock");
    seeds::built(scenario::deadlock)
        .chain([real])
        .map(|dump| Seed::of_dump(dump, frames))
        .collect()
}

fn read(file: Bytes) {
    if let Some(session) = open(file) {
        let _ = session.get::<Stacks>();
    }
}

edited_target!(dumps(), read);
