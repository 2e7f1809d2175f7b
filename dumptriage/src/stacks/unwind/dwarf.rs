//! One step by an ELF image's call frame information.

use gimli::{
    BaseAddresses, CfaRule, EhFrame, EhFrameOffset, EndianSlice, Evaluation, EvaluationResult,
    LittleEndian, Register, RegisterRule, UnwindContext, UnwindSection, Value, Vendor,
};
use heapwalk::code::CodeView;
use heapwalk::memory::Reader;
use heapwalk::target::Arch;

use super::state::State;

/// The start of every `.eh_frame_hdr` that a linker writes: a count, then pairs of 32-bit offsets.
const SEARCHABLE_HEADER: [u8; 4] = [1, 0x1b, 0x03, 0x3b];
const MAX_ENTRY_SIZE: u32 = 1 << 20;
const MAX_OPERATIONS: u32 = 1000;

/// The caller of a thread's first function has a null instruction pointer.
pub(super) fn step(
    view: &CodeView,
    header: u64,
    memory: &Reader,
    state: &State,
    context: &mut UnwindContext<usize>,
) -> Option<State> {
    let (bytes, offset, address) = excerpt(view, find_entry(view, header, state.within())?)?;
    let mut section = EhFrame::new(&bytes, LittleEndian);
    section.set_address_size(8);
    if state.arch == Arch::Arm64 {
        section.set_vendor(Vendor::AArch64);
    }
    let bases = BaseAddresses::default().set_eh_frame(address.wrapping_sub(offset as u64));
    let entry = section
        .fde_from_offset(&bases, EhFrameOffset(offset), EhFrame::cie_from_offset)
        .ok()?;
    let row = entry
        .unwind_info_for_address(&section, &bases, context, state.within())
        .ok()?;

    let run = |expression: &gimli::UnwindExpression<usize>, cfa: Option<u64>| {
        let mut evaluation = expression
            .get(&section)
            .ok()?
            .evaluation(entry.cie().encoding());
        if let Some(cfa) = cfa {
            evaluation.set_initial_value(cfa);
        }
        evaluate(evaluation, memory, state)
    };
    let cfa = match row.cfa() {
        CfaRule::RegisterAndOffset { register, offset } => {
            value(state, *register)?.checked_add_signed(*offset)?
        }
        CfaRule::Expression(expression) => run(expression, None)?,
    };
    let restore = |register: Register, rule: &RegisterRule<usize>| match rule {
        RegisterRule::SameValue => value(state, register),
        RegisterRule::Offset(offset) => memory.u64(cfa.checked_add_signed(*offset)?),
        RegisterRule::ValOffset(offset) => cfa.checked_add_signed(*offset),
        RegisterRule::Register(other) => value(state, *other),
        RegisterRule::Expression(expression) => memory.u64(run(expression, Some(cfa))?),
        RegisterRule::ValExpression(expression) => run(expression, Some(cfa)),
        _ => None,
    };

    let return_column = entry.cie().return_address_register();
    let ip = match row.register(return_column) {
        Some(RegisterRule::Undefined) => 0,
        Some(rule) => restore(return_column, &rule)?,
        None => state.get(number(state.arch, return_column)?)?,
    };
    let mut caller = state.clone();
    for (register, rule) in row.registers() {
        if let Some(number) = number(state.arch, *register) {
            caller.set(number, restore(*register, rule));
        }
    }
    Some(caller.returning_to(ip, cfa, false))
}

/// The address of the last entry that starts at or before `address`.
fn find_entry(view: &CodeView, header: u64, address: u64) -> Option<u64> {
    view.array(header)
        .filter(|start| *start == SEARCHABLE_HEADER)?;
    let table = header.checked_add(12)?;
    let absolute = |offset: u32| header.wrapping_add_signed((offset as i32).into());
    let index = view.search(table, view.u32(header + 8)?, 8, |start| {
        absolute(start) <= address
    })?;
    view.u32(table + 8 * u64::from(index) + 4).map(absolute)
}

/// A section of just the entry at `address` and its CIE, since a dump may hold no more than those.
/// With it come the entry's offset in the section, and its address.
fn excerpt(view: &CodeView, address: u64) -> Option<(Vec<u8>, usize, u64)> {
    let record = |at: u64| {
        view.bytes(
            at,
            4 + u64::from(
                view.u32(at)
                    .filter(|len| (4..MAX_ENTRY_SIZE).contains(len))?,
            ),
        )
    };
    let entry = record(address)?;
    // An entry's second word is the distance from there back to its CIE.
    let link = address.checked_add(4)?;
    let cie = record(link.checked_sub(view.u32(link)?.into())?)?;
    let new_link = (cie.len() as u32 + 4).to_le_bytes();
    Some((
        [&cie, &entry[..4], &new_link, &entry[8..]].concat(),
        cie.len(),
        address,
    ))
}

fn evaluate(
    mut evaluation: Evaluation<EndianSlice<LittleEndian>>,
    memory: &Reader,
    state: &State,
) -> Option<u64> {
    evaluation.set_max_iterations(MAX_OPERATIONS);
    let mut progress = evaluation.evaluate();
    loop {
        progress = match progress.ok()? {
            EvaluationResult::Complete => return evaluation.value_result()?.to_u64(u64::MAX).ok(),
            EvaluationResult::RequiresMemory {
                address, size: 8, ..
            } => evaluation.resume_with_memory(Value::Generic(memory.u64(address)?)),
            EvaluationResult::RequiresRegister { register, .. } => {
                evaluation.resume_with_register(Value::Generic(value(state, register)?))
            }
            _ => return None,
        };
    }
}

fn value(state: &State, register: Register) -> Option<u64> {
    match (state.arch, register) {
        (Arch::X64, gimli::X86_64::RA) => Some(state.ip),
        _ => state.get(number(state.arch, register)?),
    }
}

/// From DWARF's numbering to the instruction encoding's.
fn number(arch: Arch, Register(dwarf): Register) -> Option<usize> {
    const X64: [usize; 16] = [0, 2, 1, 3, 6, 7, 5, 4, 8, 9, 10, 11, 12, 13, 14, 15];
    match arch {
        Arch::X64 => X64.get(usize::from(dwarf)).copied(),
        Arch::Arm64 => (dwarf < 32).then_some(dwarf.into()),
        _ => None,
    }
}
