//! A sparse address space: only the pages that were written take room.

use std::collections::BTreeMap;

use crate::record::Record;

pub(crate) const PAGE: u64 = 0x1000;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Access {
    /// Reserved, or a guard: no content.
    None,
    Read,
    Write,
    Execute,
}

/// Pages of equal state within one allocation.
#[derive(Clone)]
pub(crate) struct Region {
    pub allocation: u64,
    pub start: u64,
    pub end: u64,
    pub access: Access,
    /// The mapped file and the offset into it.
    pub file: Option<(String, u64)>,
}

pub(crate) struct Memory {
    pub width: u64,
    pages: BTreeMap<u64, Box<[u8; PAGE as usize]>>,
    regions: BTreeMap<u64, Region>,
}

impl Memory {
    pub fn new(width: u64) -> Self {
        Self {
            width,
            pages: BTreeMap::new(),
            regions: BTreeMap::new(),
        }
    }

    pub fn record(&self) -> Record {
        Record::new(self.width)
    }

    pub fn map(&mut self, region: Region) {
        if region.start < region.end {
            self.regions.insert(region.start, region);
        }
    }

    /// Makes one region of code of all that lies from `start` to `end`.
    pub fn join_as_code(&mut self, start: u64, end: u64) {
        self.regions.retain(|at, _| !(start..end).contains(at));
        self.map_private(start, end - start, end - start, Access::Execute);
    }

    /// Private memory of `reserved` bytes, of which the first `committed` have `access`.
    pub fn map_private(&mut self, base: u64, committed: u64, reserved: u64, access: Access) {
        let split = base + committed.next_multiple_of(PAGE);
        for (start, end, access) in [
            (base, split, access),
            (split, base + reserved, Access::None),
        ] {
            self.map(Region {
                allocation: base,
                start,
                end,
                access,
                file: None,
            });
        }
    }

    pub fn regions(&self) -> impl Iterator<Item = &Region> {
        self.regions.values()
    }

    /// The written pages from `start` to `end`, with their addresses.
    pub fn pages(&self, start: u64, end: u64) -> impl Iterator<Item = (u64, &[u8])> {
        self.pages
            .range(start..end)
            .map(|(address, page)| (*address, &page[..]))
    }

    pub fn write(&mut self, mut address: u64, mut bytes: &[u8]) {
        while !bytes.is_empty() {
            let offset = (address % PAGE) as usize;
            let page = self
                .pages
                .entry(address - offset as u64)
                .or_insert_with(|| Box::new([0; PAGE as usize]));
            let (now, later) = bytes.split_at(bytes.len().min(page.len() - offset));
            page[offset..offset + now.len()].copy_from_slice(now);
            address += now.len() as u64;
            bytes = later;
        }
    }

    pub fn put(&mut self, address: u64, size: u64, value: u64) {
        self.write(address, &value.to_le_bytes()[..size as usize]);
    }

    pub fn put_pointer(&mut self, address: u64, value: u64) {
        self.put(address, self.width, value);
    }

    pub fn put_pointers(&mut self, address: u64, values: &[u64]) {
        self.write(address, &self.record().pointers(values).bytes);
    }
}

/// Hands out the addresses of a mapped range, in order.
pub(crate) struct Arena {
    pub next: u64,
    pub end: u64,
}

impl Arena {
    pub fn take(&mut self, size: u64, alignment: u64) -> u64 {
        let address = self.next.next_multiple_of(alignment);
        self.next = address + size;
        assert!(
            self.next <= self.end,
            "the arena that ends at {:#x} is full",
            self.end
        );
        address
    }
}
