//! Single steps for which no real dump is at hand. The unwind data is LLVM's assembler's output.

use std::sync::Arc;

use bytes::Bytes;
use heapwalk::code::{CodeView, Function, FunctionTable};
use heapwalk::memory::{CapturedRange, Memory, PointerWidth};

use super::*;

const IMAGE: u64 = 0x10_0000;
const CODE: u64 = IMAGE + 0x800;
const CALLER_SP: u64 = IMAGE + 0x3000;
const CALLER_FP: u64 = CALLER_SP + 0x40;
const RETURN: u64 = 0x7654_3210;

struct Flat(Bytes, [CapturedRange; 1]);

impl Memory for Flat {
    fn run(&self, address: u64) -> &[u8] {
        self.0
            .get(address.wrapping_sub(IMAGE) as usize..)
            .unwrap_or_default()
    }

    fn shared_run(&self, address: u64) -> Bytes {
        self.0.slice_ref(self.run(address))
    }

    fn ranges(&self) -> &[CapturedRange] {
        &self.1
    }
}

/// `tables` at the image's base, and `words` at their addresses.
fn memory(tables: &[u8], words: &[(u64, u64)]) -> (Reader, CodeView) {
    let mut bytes = tables.to_vec();
    bytes.resize(0x4000, 0);
    for &(address, word) in words {
        bytes[(address - IMAGE) as usize..][..8].copy_from_slice(&word.to_le_bytes());
    }
    let range = CapturedRange {
        start: IMAGE,
        end: IMAGE + 0x4000,
        writable: true,
    };
    let reader = Reader::new(Arc::new(Flat(bytes.into(), [range])), PointerWidth::Eight);
    let view = CodeView::new(&reader, []);
    (reader, view)
}

/// The function at `CODE`, whose table entry ends with `unwind`.
fn arm64_function(unwind: u32, xdata: &[u8], words: &[(u64, u64)]) -> (Reader, CodeView, Function) {
    let (reader, view) = memory(
        &[&0x800_u32.to_le_bytes(), &unwind.to_le_bytes(), xdata].concat(),
        words,
    );
    let table = FunctionTable {
        arch: Arch::Arm64,
        base: IMAGE,
        address: IMAGE,
        count: 1,
    };
    let function = table.find(&view, CODE).unwrap();
    (reader, view, function)
}

fn assert_is_caller(caller: &State, preserved: &[usize]) {
    assert_eq!(
        (caller.ip, caller.sp, caller.fp()),
        (RETURN, CALLER_SP, Some(CALLER_FP))
    );
    for &number in preserved {
        assert_eq!(caller.get(number), Some(number as u64), "register {number}");
    }
}

#[test]
fn arm64_codes_unwind_from_every_instruction() {
    // stp x19,x20,[sp,-64]!; stp x21,x22,[sp,16]; str x23,[sp,32]; stp fp,lr,[sp,48];
    // add fp,sp,48; sub sp,sp,1024; bl; nop; and the mirror of that prolog.
    let xdata = b"\x0e\x00\x40\x28\x08\x00\x80\x02\xc0\x40\xe2\x06\x46\xd1\x04\xe6\x28\xe4\xc0\x40\x46\xd1\x04\xe6\x28\xe4\xe3\xe3";
    let saves = CALLER_SP - 64;
    // Each register, its value and slot, and the instructions before which it is in that slot.
    let slots = [
        (19, 19, 0, 1..=12),
        (20, 20, 8, 1..=12),
        (21, 21, 16, 2..=11),
        (22, 22, 24, 2..=11),
        (23, 23, 32, 3..=10),
        (29, CALLER_FP, 48, 4..=9),
        (30, RETURN, 56, 4..=9),
    ];
    for executed in 0..14 {
        let stored = slots.iter().filter(|slot| slot.3.contains(&executed));
        let words: Vec<_> = stored
            .map(|&(_, value, offset, _)| (saves + offset, value))
            .collect();
        let (reader, view, function) = arm64_function(8, xdata, &words);
        let sp = match executed {
            0 | 13 => CALLER_SP,
            6..=8 => saves - 1024,
            _ => saves,
        };
        let live = slots.iter().map(|(number, value, _, saved)| {
            (
                *number,
                if saved.contains(&executed) {
                    saves + 48
                } else {
                    *value
                },
            )
        });
        let state = State::new(Arch::Arm64, CODE + 4 * executed, sp, live);
        assert_is_caller(
            &arm64::step(&view, &function, &reader, &state, true).unwrap(),
            &[19, 20, 21, 22, 23],
        );
    }
}

#[test]
fn arm64_packed_data_unwinds_and_drops_a_signature() {
    // stp x19,x20,[sp,-16]!; stp fp,lr,[sp,-48]!; mov fp,sp; bl; …
    let frame = CALLER_SP - 64;
    let words = [
        (frame, CALLER_FP),
        (frame + 8, RETURN | 0x5a << 56),
        (frame + 48, 19),
        (frame + 56, 20),
    ];
    let (reader, view, function) = arm64_function(0x0262_0021, &[], &words);
    let state =
        State::new(Arch::Arm64, 0, 0, [(29, frame)]).returning_to(CODE + 16, frame - 32, true);
    assert_is_caller(
        &arm64::step(&view, &function, &reader, &state, true).unwrap(),
        &[19, 20],
    );
}

#[test]
fn arm64_dwarf_unwinds_before_and_after_the_prolog() {
    // sub sp,sp,64; stp fp,lr,[sp,16]; str x19,[sp,32]; bl; nop
    let cie = b"\x10\0\0\0\0\0\0\0\x01zR\0\x01\x7c\x1e\x01\x1b\x0c\x1f\0";
    let header = [0x3b03_1b01, 16, 1, 0x800, 40]
        .map(u32::to_le_bytes)
        .concat();
    let entry = [0x18, 0x18, 0x800 - 48, 0x14]
        .map(u32::to_le_bytes)
        .concat();
    let tables = [
        &header[..],
        cie,
        &entry,
        b"\0\x44\x0e\x40\x48\x93\x08\x9e\x0a\x9d\x0c\0",
    ]
    .concat();
    let frame = CALLER_SP - 64;
    let (reader, view) = memory(
        &tables,
        &[
            (frame + 16, CALLER_FP),
            (frame + 24, RETURN),
            (frame + 32, 19),
        ],
    );
    let at_entry = State::new(
        Arch::Arm64,
        CODE,
        CALLER_SP,
        [(19, 19), (29, CALLER_FP), (30, RETURN)],
    );
    for state in [at_entry, State::new(Arch::Arm64, CODE + 16, frame, [])] {
        let caller = dwarf::step(&view, IMAGE, &reader, &state, &mut UnwindContext::new()).unwrap();
        assert_is_caller(&caller, &[19]);
    }
}

#[test]
fn x64_codes_unwind_from_every_instruction() {
    // push rbp; push rbx; sub rsp,40; nop; add rsp,40; pop rbx; pop rbp; ret
    let code = *b"\x55\x53\x48\x83\xec\x28\x90\x48\x83\xc4\x28\x5b\x5d\xc3\0\0";
    let word = |at: usize| {
        (
            CODE + at as u64,
            u64::from_le_bytes(*code[at..].first_chunk().unwrap()),
        )
    };
    let words = [
        word(0),
        word(8),
        (CALLER_SP - 8, RETURN),
        (CALLER_SP - 16, CALLER_FP),
        (CALLER_SP - 24, 3),
    ];
    let (reader, view) = memory(b"\x01\x06\x03\0\x06\x42\x02\x30\x01\x50", &words);
    let function = Function {
        index: 0,
        base: IMAGE,
        start: CODE,
        end: CODE + 14,
        unwind: 0,
    };
    for (offset, depth) in [
        (0, 8),
        (1, 16),
        (2, 24),
        (6, 64),
        (7, 64),
        (11, 24),
        (12, 16),
        (13, 8),
    ] {
        let live = [(5, CALLER_FP, 16), (3, 3, 24)]
            .map(|(number, value, slot)| (number, if depth >= slot { 0 } else { value }));
        let state = State::new(Arch::X64, CODE + offset, CALLER_SP - depth, live);
        assert_is_caller(
            &x64::step(&view, &function, &reader, &state, true).unwrap(),
            &[3],
        );
    }
}

#[test]
fn chained_x64_data_that_loops_gives_no_caller() {
    let (reader, view) = memory(b"\x21\0\0\0", &[]);
    let function = Function {
        index: 0,
        base: IMAGE,
        start: CODE,
        end: CODE + 16,
        unwind: 0,
    };
    assert!(
        x64::step(
            &view,
            &function,
            &reader,
            &State::new(Arch::X64, CODE, CALLER_SP, []),
            true
        )
        .is_none()
    );
}
