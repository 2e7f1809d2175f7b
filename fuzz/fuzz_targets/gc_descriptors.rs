//! GC descriptors, which say where an object's references are.
#![no_main]

use std::sync::Arc;

use bytes::Bytes;
use dumptriage::heapwalk::heap::GcDesc;
use dumptriage::heapwalk::memory::{CapturedRange, Memory, PointerWidth, Reader};

const START: u64 = 0x1_0000;

/// The bytes before a MethodTable.
struct Descriptor(Bytes, [CapturedRange; 1]);

impl Memory for Descriptor {
    fn run(&self, address: u64) -> &[u8] {
        address
            .checked_sub(START)
            .and_then(|offset| self.0.get(offset as usize..))
            .unwrap_or_default()
    }

    fn shared_run(&self, address: u64) -> Bytes {
        self.0.slice_ref(self.run(address))
    }

    fn ranges(&self) -> &[CapturedRange] {
        &self.1
    }
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Some((&[low, high, flags], descriptor)) = bytes.split_first_chunk() else {
        return;
    };
    let width = if flags & 1 == 0 {
        PointerWidth::Eight
    } else {
        PointerWidth::Four
    };
    let (size, end) = (
        u64::from(u16::from_le_bytes([low, high])),
        START + descriptor.len() as u64,
    );
    let memory = Descriptor(
        Bytes::copy_from_slice(descriptor),
        [CapturedRange {
            start: START,
            end,
            writable: true,
        }],
    );
    let Some(descriptor) = GcDesc::read(&Reader::new(Arc::new(memory), width), end) else {
        return;
    };
    let mut done = 0;
    descriptor.runs(size, width.bytes(), |start, end| {
        assert!(
            done <= start && start < end && end <= size,
            "runs overlap or leave the object"
        );
        done = end;
    });
});
