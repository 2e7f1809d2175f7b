//! Monitors: thin locks in object headers, and sync blocks.

use super::{Clr, Object};

const HEADER_HOLDS_INDEX: u64 = 0x0800_0000;
const SYNC_TABLE_ENTRIES: usize = 250;

impl Clr<'_> {
    /// A lock that nobody waits for.
    pub(crate) fn thin_lock(&mut self, object: Object, owner: usize) {
        self.process
            .memory
            .put(object.address - 4, 4, owner as u64 + 1);
    }

    /// A lock that `waiters` threads wait for. Returns its sync block.
    pub(crate) fn contended_lock(&mut self, object: Object, owner: usize, waiters: u64) -> u64 {
        let index = self.sync_table.len() as u64;
        let mut block = self.record();
        block
            .u32s(&[1 | waiters << self.layout.waiter_shift, 1])
            .pointers(&[self.threads[owner].address]);
        // The top bit of the index says that the block is in use for more than a hash code.
        let block = self.process.store(
            block
                .u32s(&[waiters, index | 0x8000_0000])
                .pointers(&[0x1c4, 0, 0, 0, 0, 0]),
        );
        self.sync_table.push([block, object.address]);
        self.process
            .memory
            .put(object.address - 4, 4, HEADER_HOLDS_INDEX | index);
        block
    }

    pub(super) fn write_sync_table(&mut self) {
        let used = self.sync_table.len() as u64;
        self.sync_table.resize(SYNC_TABLE_ENTRIES, [0; 2]);
        let table = self.process.store_pointers(self.sync_table.as_flattened());
        self.global(&[table]);
        let mut cache = self.record();
        cache
            .skip_to(2 * self.width + self.layout.lock_size)
            .u32s(&[0, used - 1])
            .pointers(&[0])
            .u32s(&[used - 1, used]);
        let cache = self.process.store(
            cache
                .pointers(&[0])
                .u32s(&[SYNC_TABLE_ENTRIES as u64])
                .pointers(&[0; 3]),
        );
        self.global(&[cache]);
    }
}
