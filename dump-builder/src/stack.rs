//! The frames on a thread's stack. The innermost is always a leaf function of the system library.

use crate::container::mach_registers;
use crate::process::{Cpu, Os, Process};
use crate::record::Record;

#[derive(Clone, Copy)]
pub(crate) enum Signal {
    /// SIGSEGV, for a write to this address.
    BadWrite(u64),
    /// SIGABRT, sent by the process with this id.
    Abort(u64),
}

impl Process {
    /// Adds a frame of `size` bytes whose call returns to `return_address`, and returns its start.
    pub(crate) fn push_frame(&mut self, thread: usize, return_address: u64, size: u64) -> u64 {
        let (memory, registers) = (&mut self.memory, &mut self.threads[thread].registers);
        let frame = registers.sp - size;
        if self.cpu == Cpu::Arm64 {
            memory.put_pointers(frame, &[registers.fp, registers.lr]);
            (registers.fp, registers.lr) = (frame, return_address);
        } else {
            // The caller's return address is on top of the stack already.
            let record = registers.sp - memory.width;
            memory.put_pointer(record, registers.fp);
            memory.put_pointer(frame, return_address);
            registers.fp = record;
        }
        registers.sp = frame;
        frame
    }

    /// Adds the frame of a native function that only makes a call, which returns to `site`.
    pub(crate) fn call_from(&mut self, thread: usize, site: u64) {
        // blr x1, or nops and call rax
        let call = if self.cpu == Cpu::Arm64 {
            0xd63f_0020
        } else {
            0xd0ff_9090
        };
        self.memory.put(site - 4, 4, call);
        self.push_frame(thread, site, 16);
    }

    /// Does what XNU's `sendsig` does, up to the call of the handler.
    pub(crate) fn deliver(&mut self, thread: usize, signal: Signal) {
        const RED_ZONE: u64 = 128;
        assert_eq!(self.os, Os::MacOs);
        let interrupted = self.threads[thread].registers;
        let is_arm64 = self.cpu == Cpu::Arm64;
        let (number, code, sender, address) = match signal {
            Signal::BadWrite(address) => (11, if is_arm64 { 2 } else { 1 }, 0, address),
            Signal::Abort(sender) => (6, 0, sender, interrupted.ip),
        };
        // The processor's last exception: the bad write, or the system call that the thread was in.
        let mut machine = Record::new(8);
        match (signal, is_arm64) {
            (Signal::BadWrite(_), true) => machine.u64s(&[address]).u32s(&[0x9200_0046, 0]),
            (Signal::BadWrite(_), false) => machine.u16s(&[14, 0]).u32s(&[6]).u64s(&[address]),
            (Signal::Abort(_), true) => machine.u64s(&[0]).u32s(&[0x5600_0080, 0]),
            (Signal::Abort(_), false) => machine.u16s(&[133, 0]).u32s(&[0]).u64s(&[0]),
        };
        let machine_size = if is_arm64 { 816 } else { 1032 };
        machine.raw(&mach_registers(self.cpu, interrupted).bytes);

        // A siginfo of 104 bytes and a ucontext of 56: before the registers on arm64, after them on x64.
        let lowest = interrupted.sp - RED_ZONE - 160 - machine_size;
        let (entry, info, saved) = if is_arm64 {
            let entry = lowest & !15;
            (entry, entry, entry + 160)
        } else {
            (((lowest - 16) & !15) - 8, lowest + machine_size, lowest)
        };
        let mut frame = Record::new(8);
        frame
            .u32s(&[number, 0, code, sender, 0, 0])
            .u64s(&[address])
            .skip_to(104);
        frame.u64s(&[0, entry, 0, 0, 0, machine_size, saved]);
        self.memory.write(info, &frame.bytes);
        self.memory.write(saved, &machine.bytes);
        self.threads[thread].registers.sp = entry;
        self.call_from(thread, self.system_call + 0x1000 - 4);
    }
}
