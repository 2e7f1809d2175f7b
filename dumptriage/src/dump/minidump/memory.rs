//! A minidump's memory map and captured ranges.

use minidump_common::format::{
    MINIDUMP_MEMORY_DESCRIPTOR, MINIDUMP_MEMORY_DESCRIPTOR64, MINIDUMP_MEMORY_INFO,
    MINIDUMP_STREAM_TYPE as Stream, MINIDUMP_THREAD, MemoryProtection, MemoryState, MemoryType,
};

use super::streams::Streams;
use crate::dump::address_space::Piece;
use crate::dump::fields::Fields;
use crate::dump::holding;
use crate::dump::process::in_address_order;
use crate::dump::{Backing, Cause, Protection, Region, State, limits};

pub(super) fn regions(streams: &Streams) -> Result<Vec<Region>, Cause> {
    let windows = streams.sized_list(Stream::MemoryInfoListStream, &limits::RANGES)?;
    let mut regions: Vec<_> = windows.map(|raw| windows_region(streams, &raw)).collect();
    if regions.is_empty() {
        let maps = String::from_utf8_lossy(streams.bytes(Stream::LinuxMaps));
        limits::RANGES.check(maps.lines().count() as u64)?;
        regions.extend(maps.lines().filter_map(linux_region));
    }
    Ok(in_address_order(regions))
}

fn windows_region(streams: &Streams, raw: &MINIDUMP_MEMORY_INFO) -> Region {
    let start = streams.address(raw.base_address);
    let state = match MemoryState::from_bits_truncate(raw.state) {
        MemoryState::MEM_COMMIT => State::Commit,
        MemoryState::MEM_RESERVE => State::Reserve,
        _ => State::Free,
    };
    Region {
        start,
        end: start.saturating_add(raw.region_size),
        allocation_base: streams.address(raw.allocation_base),
        state,
        backing: match MemoryType::from_bits_truncate(raw._type) {
            MemoryType::MEM_IMAGE => Backing::Image,
            MemoryType::MEM_MAPPED => Backing::Mapped,
            _ => Backing::Private,
        },
        protection: match state {
            State::Commit => protection(MemoryProtection::from_bits_truncate(raw.protection)),
            _ => Protection::default(),
        },
    }
}

fn protection(page: MemoryProtection) -> Protection {
    use MemoryProtection as P;
    let copy_on_write = page.intersects(P::PAGE_WRITECOPY | P::PAGE_EXECUTE_WRITECOPY);
    let write = copy_on_write || page.intersects(P::PAGE_READWRITE | P::PAGE_EXECUTE_READWRITE);
    let execute = P::PAGE_EXECUTE
        | P::PAGE_EXECUTE_READ
        | P::PAGE_EXECUTE_READWRITE
        | P::PAGE_EXECUTE_WRITECOPY;
    Protection {
        read: write || page.intersects(P::PAGE_READONLY | P::PAGE_EXECUTE_READ),
        write,
        execute: page.intersects(execute),
        copy_on_write,
        guard: page.contains(P::PAGE_GUARD),
    }
}

/// A line of /proc/PID/maps.
fn linux_region(line: &str) -> Option<Region> {
    let mut columns = line.split_ascii_whitespace();
    let (start, end) = columns.next()?.split_once('-')?;
    let span = u64::from_str_radix(start, 16).ok()?..u64::from_str_radix(end, 16).ok()?;
    let access = columns.next()?;
    let mut region = Region::unix(
        span,
        access.contains('r'),
        access.contains('w'),
        access.contains('x'),
    );
    if columns.nth(3).is_some_and(|path| path.starts_with('/')) {
        region.backing = Backing::Mapped;
    }
    Some(region)
}

pub(super) fn pieces(streams: &Streams, regions: &[Region]) -> Result<Vec<Piece>, Cause> {
    let mut pieces = Vec::new();
    let mut add = |address, len, offset| {
        let address = streams.address(address);
        let region = holding(regions, address, |region| region.start..region.end);
        // One range may span regions, and then some of it may be writable.
        let read_only =
            region.is_some_and(|region| !region.protection.write && len <= region.end - address);
        pieces.push(Piece {
            address,
            len,
            offset,
            writable: !read_only,
        });
    };

    let header = streams.bytes(Stream::Memory64ListStream);
    let [count, mut offset] = [0, 8].map(|at| header.u64_at(at).unwrap_or(0));
    for range in streams.records::<MINIDUMP_MEMORY_DESCRIPTOR64>(
        Stream::Memory64ListStream,
        16,
        16,
        count,
        &limits::RANGES,
    )? {
        add(range.start_of_memory_range, range.data_size, offset);
        offset = offset.saturating_add(range.data_size);
    }

    let listed =
        streams.list::<MINIDUMP_MEMORY_DESCRIPTOR>(Stream::MemoryListStream, &limits::RANGES)?;
    let threads = streams.list::<MINIDUMP_THREAD>(Stream::ThreadListStream, &limits::THREADS)?;
    // A stack at offset 0 is only described; its bytes are in the 64-bit list.
    for range in listed
        .chain(threads.map(|thread| thread.stack))
        .filter(|range| range.memory.rva != 0)
    {
        add(
            range.start_of_memory_range,
            range.memory.data_size.into(),
            range.memory.rva.into(),
        );
    }
    // A stack is usually in the memory list too.
    pieces.sort_by_key(|piece| (piece.address, piece.len));
    pieces.dedup_by_key(|piece| (piece.address, piece.len));
    Ok(pieces)
}
