//! Jitted code: a body, a header and unwind data per method, and the map that finds them.

use std::collections::BTreeMap;

use super::Clr;
use crate::memory::{Access, Arena};
use crate::process::{Cpu, Process};

const HEAP_SIZE: u64 = 0x1_0000;
/// The heap starts with its own description.
const HEADER_SIZE: u64 = 0x80;
const BODY_SIZE: u64 = 0x40;
/// Where in each body its one call returns to.
const RETURN_OFFSET: u64 = 0x20;
/// The stack that each method uses, the return address included.
pub(super) const FRAME_SIZE: u64 = 0x50;

pub(super) struct CodeHeap {
    base: u64,
    free: Arena,
    /// The MethodDesc and the code of each `Type.Method`.
    methods: BTreeMap<String, (u64, u64)>,
    starts: Vec<u64>,
}

impl CodeHeap {
    pub fn new(process: &mut Process) -> Self {
        let mut free = process.arena(HEAP_SIZE, Access::Execute);
        Self {
            base: free.take(HEADER_SIZE, 1),
            free,
            methods: BTreeMap::new(),
            starts: Vec::new(),
        }
    }
}

impl Clr<'_> {
    pub(super) fn compile(&mut self, name: &str, method: u64) -> u64 {
        let cpu = self.process.cpu;
        let code = self.code.free.take(0x10 + BODY_SIZE + 0x10, 0x10) + 0x10;
        let mut body = self.record();
        match cpu {
            // push ebp; mov ebp, esp; sub esp, 0x48
            Cpu::X86 => body.raw(&[0x55, 0x8b, 0xec, 0x83, 0xec, 0x48]),
            // push rbp; sub rsp, 0x40; lea rbp, [rsp + 0x40]
            Cpu::X64 => body.raw(&[0x55, 0x48, 0x83, 0xec, 0x40, 0x48, 0x8d, 0x6c, 0x24, 0x40]),
            // stp fp, lr, [sp, -0x50]!; mov fp, sp
            Cpu::Arm64 => body.u32s(&[0xa9bb_7bfd, 0x9100_03fd]),
        };
        if cpu == Cpu::Arm64 {
            // blr x1
            body.skip_to(RETURN_OFFSET - 4).u32s(&[0xd63f_0020]);
        } else {
            // call eax
            body.bytes.resize(RETURN_OFFSET as usize - 2, 0x90);
            body.raw(&[0xff, 0xd0, 0x90]);
        }
        body.skip_to(BODY_SIZE);
        if cpu == Cpu::X86 {
            self.put_pointers(code - 0x10, &[0, 0, 0, method]);
        } else {
            let (start, unwind) = (code - self.code.base, code - self.code.base + BODY_SIZE);
            let mut header = self.record();
            header.pointers(&[0, 0, 0, method]).u32s(&[1, start]);
            if cpu == Cpu::X64 {
                header.u32s(&[start + BODY_SIZE, unwind]);
                body.raw(&[0x19, 5, 2, 0, 5, 0x72, 1, 0x50]);
            } else {
                header.u32s(&[unwind]);
                // One word of codes: set_fp, save_fplr_x, end.
                body.u32s(&[(BODY_SIZE / 4) | (1 << 21) | (1 << 27)])
                    .raw(&[0xe1, 0x89, 0xe4, 0xe4]);
            }
            let address = self.loader_heap.take(header.len(), 8);
            self.write(address, &header);
            self.put_pointers(code - 8, &[address]);
        }
        self.write(code, &body);
        self.code.methods.insert(name.to_owned(), (method, code));
        self.code.starts.push(code);
        code
    }

    pub(super) fn entry_point(&mut self, name: &str) -> u64 {
        self.call_site(name).1 - RETURN_OFFSET
    }

    /// The MethodDesc of `Type.Method`, and the address at which its call returns.
    pub(super) fn call_site(&mut self, name: &str) -> (u64, u64) {
        self.load_named(
            name.split_once('.')
                .expect("a method is named Type.Method")
                .0,
        );
        let (method, code) = self.code.methods[name];
        (method, code + RETURN_OFFSET)
    }

    pub(super) fn write_code_map(&mut self) {
        let base = self.code.base;
        // A nibble per 32 bytes, highest first: one more than the 4-byte step at which a method starts.
        let mut nibbles = vec![0; (HEAP_SIZE / 256) as usize];
        for offset in self.code.starts.iter().map(|start| start - base) {
            nibbles[(offset / 256) as usize] |= (offset % 32 / 4 + 1) << (28 - offset / 32 % 8 * 4);
        }
        let map = self.process.store(self.record().u32s(&nibbles));
        let [heap, manager] = ["LoaderCodeHeap", "EEJitManager"].map(|class| {
            let vtable = self.vtable(class);
            self.process.store_pointers(&[vtable, 0, 0, base])
        });
        self.put_pointers(
            base,
            &[
                0,
                heap,
                base + HEADER_SIZE,
                self.code.free.next,
                base,
                map,
                HEAP_SIZE - HEADER_SIZE,
            ],
        );
        const CODE_HEAP: u64 = 2;
        let range =
            self.process
                .store_pointers(&[base, base + HEAP_SIZE, manager, 0, 0, CODE_HEAP, base]);
        self.global(&[range]);
        self.global(&[manager]);
    }
}
