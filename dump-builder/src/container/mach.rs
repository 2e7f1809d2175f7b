//! Mach-O cores as `createdump` writes them.

use super::Contents;
use crate::memory::{Access, PAGE};
use crate::process::{Cpu, PID, Process, Registers};
use crate::record::Record;

/// A Mach-O core has no thread ids, so `createdump` lists them in a segment at this address.
const THREAD_INFO: u64 = 0x7fff_ffff_0000_0000;
const LC_THREAD: u64 = 0x04;
const LC_SEGMENT_64: u64 = 0x19;
const SEGMENT_COMMAND_SIZE: u64 = 72;

pub(super) fn contents(process: &mut Process) -> Contents {
    process.load_dyld();
    let mut info = Record::new(8);
    info.text("THREADINFO", 16)
        .u32s(&[PID, process.threads.len() as u64]);
    let mut threads = Record::new(8);
    for thread in &process.threads {
        info.u64s(&[thread.id, thread.registers.sp]);
        let state = thread_state(process.cpu, thread.registers);
        threads
            .u32s(&[LC_THREAD, 8 + state.len()])
            .raw(&state.bytes);
    }
    process
        .memory
        .map_private(THREAD_INFO, PAGE, PAGE, Access::Read);
    process.memory.write(THREAD_INFO, &info.bytes);

    let regions: Vec<_> = process
        .memory
        .regions()
        .filter(|region| region.access != Access::None)
        .collect();
    let commands_size = regions.len() as u64 * SEGMENT_COMMAND_SIZE + threads.len();
    let data_offset = (32 + commands_size).next_multiple_of(PAGE);
    let mut head = Record::new(8);
    let commands = (regions.len() + process.threads.len()) as u64;
    head.u32s(&[0xfeed_facf])
        .u32s(&process.cpu.mach_type())
        .u32s(&[4, commands, commands_size, 0, 0]);
    let mut offset = data_offset;
    for region in &regions {
        let (size, protection) = (region.end - region.start, region.access.mach_protection());
        head.u32s(&[LC_SEGMENT_64, SEGMENT_COMMAND_SIZE])
            .text("", 16)
            .u64s(&[region.start, size, offset, size]);
        head.u32s(&[protection, protection, 0, 0]);
        offset += size;
    }
    head.raw(&threads.bytes).skip_to(data_offset);
    Contents {
        head: head.bytes,
        ranges: regions
            .iter()
            .map(|region| region.start..region.end)
            .collect(),
        tail: Vec::new(),
    }
}

/// The general registers and then the floating-point ones, each after its flavour and word count.
fn thread_state(cpu: Cpu, registers: Registers) -> Record {
    let (general, floating, words) = if cpu == Cpu::Arm64 {
        (6, 17, 132)
    } else {
        (4, 5, 131)
    };
    let registers = general_registers(cpu, registers);
    let mut state = Record::new(8);
    state
        .u32s(&[general, registers.len() / 4])
        .raw(&registers.bytes);
    state
        .u32s(&[floating, words])
        .u32s(&vec![0; words as usize]);
    state
}

pub(crate) fn general_registers(cpu: Cpu, registers: Registers) -> Record {
    const BSD_CALL: u64 = 2 << 24;
    let Registers {
        ip,
        sp,
        fp,
        lr,
        system_call,
    } = registers;
    let mut state = Record::new(8);
    if cpu == Cpu::Arm64 {
        state
            .u64s(&[0; 16])
            .u64s(&[system_call])
            .u64s(&[0; 12])
            .u64s(&[fp, lr, sp, ip, 0]);
    } else {
        state
            .u64s(&[BSD_CALL | system_call, 0, 0, 0, 0, 0, fp, sp])
            .u64s(&[0; 8])
            .u64s(&[ip, 0x202, 0x2b, 0, 0]);
    }
    state
}
