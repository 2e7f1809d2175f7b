//! A minidump's threads and their saved contexts.

use std::collections::HashMap;
use std::ops::Range;
use std::time::Duration;

use heapwalk::memory::Reader;
use heapwalk::target::{Arch, Os};
use minidump_common::format::{
    MINIDUMP_STREAM_TYPE as Stream, MINIDUMP_THREAD, MINIDUMP_THREAD_INFO, MINIDUMP_THREAD_NAME,
};

use super::streams::Streams;
use super::wow64;
use crate::dump::fields::Fields;
use crate::dump::{Cause, CpuTime, Process, Registers, Thread, limits};

pub(super) fn read(streams: &Streams, process: &Process) -> Result<Vec<Thread>, Cause> {
    let names =
        streams.list::<MINIDUMP_THREAD_NAME>(Stream::ThreadNamesStream, &limits::THREADS)?;
    let names: HashMap<_, _> = names
        .map(|name| (name.thread_id, name.thread_name_rva))
        .collect();
    let details = streams
        .sized_list::<MINIDUMP_THREAD_INFO>(Stream::ThreadInfoListStream, &limits::THREADS)?;
    let details: HashMap<_, _> = details.map(|info| (info.thread_id, info)).collect();
    let reader = process.reader();

    let thread = |raw: MINIDUMP_THREAD| {
        let info = details
            .get(&raw.thread_id)
            .filter(|info| info.create_time != 0);
        let name = names.get(&raw.thread_id).and_then(|&at| streams.string(at));
        let mut teb = Some(streams.address(raw.teb)).filter(|&teb| teb != 0);
        let context = streams.at(raw.thread_context, "thread registers");
        let start = streams.address(raw.stack.start_of_memory_range);
        let mut saved = start..start.saturating_add(raw.stack.memory.data_size.into());
        let registers = if process.wow64 {
            teb = teb.and_then(|teb| wow64::narrow_teb(&reader, teb));
            wow64::running_registers(context).or_else(|| {
                // What the dump calls the stack is then the emulation layer's.
                saved = 0..0;
                wow64::saved_registers(&reader, raw.teb)
            })
        } else {
            registers(process.arch, context)
        };
        let whole = teb
            .filter(|_| process.os == Os::Windows)
            .and_then(|teb| stack_in_teb(&reader, teb));
        Thread {
            id: raw.thread_id.into(),
            name: name.filter(|name| !name.is_empty()),
            registers,
            stack: whole.or((!saved.is_empty()).then_some(saved)),
            thread_block: teb,
            system_call: None,
            cpu_time: info.map(|info| CpuTime {
                user: ticks(info.user_time),
                kernel: ticks(info.kernel_time),
            }),
            started_at: info
                .map(|info| ticks(info.create_time).as_secs() as i64 - SECONDS_1601_TO_1970),
        }
    };
    Ok(streams
        .list(Stream::ThreadListStream, &limits::THREADS)?
        .map(thread)
        .collect())
}

const SECONDS_1601_TO_1970: i64 = 11_644_473_600;

fn ticks(hundreds_of_nanoseconds: u64) -> Duration {
    Duration::from_micros(hundreds_of_nanoseconds / 10)
}

/// The committed stack, from the `NT_TIB` that begins a TEB.
fn stack_in_teb(reader: &Reader, teb: u64) -> Option<Range<u64>> {
    let stack = reader.slot(teb, 2)?..reader.slot(teb, 1)?;
    (reader.slot(teb, 6)? == teb && !stack.is_empty()).then_some(stack)
}

/// Reads a `CONTEXT`. Its integer registers are at the same place whatever state follows them.
pub(super) fn registers(arch: Arch, context: &[u8]) -> Option<Registers> {
    let narrow = |index: usize| context.u32_at(4 * index).map(u64::from);
    let wide = |index: usize| context.u64_at(8 * index);
    match arch {
        Arch::X86 => Registers::gather(arch, 46, [44, 43, 42, 41, 49, 45, 40, 39], narrow),
        Arch::X64 => Registers::gather(arch, 31, 15..31, wide),
        Arch::Arm64 => Registers::gather(arch, 33, 1..33, wide),
        Arch::Arm => Registers::gather(arch, 16, 1..16, narrow),
        _ => None,
    }
}
