//! Prints a heap's largest types, each with the holder of one of its objects.
//!
//! `cargo run --example query_heap -- DUMP`

use dumptriage::{Options, Session};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let path = std::env::args_os().nth(1).ok_or("usage: query_heap DUMP")?;
    let session = Session::open(path, &Options::default())?;
    let heap = session.heap()?;

    for of_type in heap.types().iter().take(5) {
        println!(
            "{}: {} objects, {} bytes",
            of_type.name, of_type.count, of_type.bytes
        );
        let live = heap
            .objects_of(&of_type.name)
            .filter(|object| object.is_live());
        if let Some(largest) = live.max_by_key(|object| object.size()) {
            let holder = largest.holder()?.unwrap_or_default();
            let (address, retained) = (largest.address(), largest.retained()?);
            println!("  {address} retains {retained} bytes and is held by {holder}");
        }
    }
    Ok(())
}
