//! One step by Windows arm64 unwind codes, which managed code uses on every OS.

use heapwalk::code::{CodeView, Function};
use heapwalk::memory::Reader;

use super::state::{ARM64_LINK, State};

const FP: usize = 29;
const FIRST_SAVED: usize = 19;

/// What one instruction of a prolog did.
#[derive(Clone, Copy)]
enum Operation {
    Allocate(u64),
    /// Stored registers at an offset from the stack pointer, after first lowering it by `push`.
    Save {
        registers: [Option<usize>; 2],
        offset: u64,
        push: u64,
    },
    /// Saved the next pair after the pair that the previous instruction saved.
    SaveNext,
    SetFramePointer(u64),
    Nothing,
    /// Ends a fragment's own prolog; that of its function follows.
    EndOfFragment,
}

pub(super) fn step(
    view: &CodeView,
    function: &Function,
    memory: &Reader,
    state: &State,
    windows: bool,
) -> Option<State> {
    let executed = (!state.is_return).then_some(state.ip.checked_sub(function.start)? / 4);
    let operations = match function.unwind & 3 {
        0 => listed(view, function, executed)?,
        _ => packed(function, executed)?,
    };
    let mut caller = state.clone();
    let mut sp = state.exact_sp();
    let mut further_pairs = 0;
    for operation in operations {
        match operation {
            Operation::Allocate(size) => sp = sp.and_then(|sp| sp.checked_add(size)),
            Operation::SetFramePointer(offset) => sp = caller.fp()?.checked_sub(offset),
            Operation::SaveNext => further_pairs += 1,
            Operation::Save {
                registers,
                offset,
                push,
            } => {
                let at = sp?.checked_add(offset)?;
                for pair in 0..=std::mem::take(&mut further_pairs) {
                    for (slot, number) in (2 * pair..).zip(registers) {
                        if let Some(number) = number {
                            caller.set(number + 2 * pair, Some(memory.slot(at, slot as u64)?));
                        }
                    }
                }
                sp = sp?.checked_add(push);
            }
            Operation::Nothing | Operation::EndOfFragment => {}
        }
    }
    let ip = caller.get(ARM64_LINK)?;
    Some(caller.returning_to(ip, sp?, windows))
}

/// The operations still to undo, from an `.xdata` record.
/// `executed` counts the function's instructions before one that may be in a prolog or epilog.
fn listed(view: &CodeView, function: &Function, executed: Option<u64>) -> Option<Vec<Operation>> {
    let address = function.base.checked_add(function.unwind.into())?;
    let header = view.u32(address)?;
    let single_epilog = header >> 21 & 1 != 0;
    let (epilogs, words, scopes) = match header >> 22 {
        0 => view
            .u32(address.checked_add(4)?)
            .map(|more| (more & 0xffff, more >> 16 & 0xff, 8))?,
        counts => (counts & 0x1f, counts >> 5, 4),
    };
    let scopes = address.checked_add(scopes)?;
    let scope_count = if single_epilog { 0 } else { u64::from(epilogs) };
    let codes = view.bytes(scopes.checked_add(4 * scope_count)?, 4 * u64::from(words))?;
    let from = |index: u32| decode(codes.get(index as usize..)?);
    let own_len = |operations: &[Operation]| {
        operations
            .iter()
            .take_while(|op| !matches!(op, Operation::EndOfFragment))
            .count() as u64
    };

    let mut prolog = from(0)?;
    let Some(executed) = executed else {
        return Some(prolog);
    };
    if let Some(not_yet_run) = own_len(&prolog).checked_sub(executed) {
        return Some(prolog.split_off(not_yet_run as usize));
    }
    let epilog = if single_epilog {
        let operations = from(epilogs)?;
        Some(((function.end - function.start) / 4).checked_sub(own_len(&operations) + 1)?)
            .zip(Some(operations))
    } else {
        let scopes = (0..scope_count).map_while(|index| view.u32(scopes + 4 * index));
        let last = scopes
            .take_while(|scope| u64::from(scope & 0x3ffff) <= executed)
            .last();
        last.and_then(|scope| Some(((scope & 0x3ffff).into(), from(scope >> 22)?)))
    };
    Some(match epilog {
        Some((start, mut operations))
            if (start..=start + own_len(&operations)).contains(&executed) =>
        {
            operations.split_off((executed - start) as usize)
        }
        _ => prolog,
    })
}

fn decode(mut codes: &[u8]) -> Option<Vec<Operation>> {
    let mut operations = Vec::new();
    loop {
        let first = *codes.first()?;
        let len = match first {
            0xc0..=0xdf | 0xe2 => 2,
            0xe0 => 4,
            _ => 1,
        };
        let code = codes
            .split_off(..len)?
            .iter()
            .fold(0, |sum, &byte| sum << 8 | u64::from(byte));
        let bits = |low: u32, count: u32| code >> low & ((1 << count) - 1);
        let saved = |low, count| FIRST_SAVED + bits(low, count) as usize;
        let pair = |first: usize| [Some(first), Some(first + 1)];
        let at = |registers| Operation::Save {
            registers,
            offset: bits(0, 6) * 8,
            push: 0,
        };
        let pushed = |registers, units: u64| Operation::Save {
            registers,
            offset: 0,
            push: units * 8,
        };
        operations.push(match first {
            0x00..=0x1f => Operation::Allocate(bits(0, 5) * 16),
            0x20..=0x3f => pushed(pair(FIRST_SAVED), bits(0, 5)),
            0x40..=0x7f => at(pair(FP)),
            0x80..=0xbf => pushed(pair(FP), bits(0, 6) + 1),
            0xc0..=0xc7 => Operation::Allocate(bits(0, 11) * 16),
            0xc8..=0xcb => at(pair(saved(6, 4))),
            0xcc..=0xcf => pushed(pair(saved(6, 4)), bits(0, 6) + 1),
            0xd0..=0xd3 => at([Some(saved(6, 4)), None]),
            0xd4..=0xd5 => pushed([Some(saved(5, 4)), None], bits(0, 5) + 1),
            0xd6..=0xd7 => at([
                Some(FIRST_SAVED + 2 * bits(6, 3) as usize),
                Some(ARM64_LINK),
            ]),
            // Floating-point registers matter only for the room that they take.
            0xd8..=0xd9 | 0xdc..=0xdd => at([None; 2]),
            0xda..=0xdb => pushed([None; 2], bits(0, 6) + 1),
            0xde => pushed([None; 2], bits(0, 5) + 1),
            0xe0 => Operation::Allocate(bits(0, 24) * 16),
            0xe1 => Operation::SetFramePointer(0),
            0xe2 => Operation::SetFramePointer(bits(0, 8) * 8),
            0xe3 | 0xfc => Operation::Nothing,
            0xe4 => return Some(operations),
            0xe5 => Operation::EndOfFragment,
            0xe6 => Operation::SaveNext,
            _ => return None,
        });
    }
}

/// The operations that undo a function with a standard prolog, which its table entry describes.
fn packed(function: &Function, executed: Option<u64>) -> Option<Vec<Operation>> {
    let bits = |low: u32, count: u32| u64::from(function.unwind >> low & ((1 << count) - 1));
    let (floats, integers, homes_arguments, chain, frame_size) = (
        bits(13, 3),
        bits(16, 4),
        bits(20, 1),
        bits(21, 2),
        bits(23, 9) * 16,
    );
    let is_fragment = bits(0, 2) == 2;
    let saves_link_alone = chain == 1;
    let saved_words = integers
        + u64::from(saves_link_alone)
        + if floats == 0 { 0 } else { floats + 1 }
        + 8 * homes_arguments;
    if let Some(executed) = executed.filter(|_| !is_fragment) {
        let left = ((function.end - function.start) / 4).checked_sub(executed)?;
        if executed == 0 || left == 1 {
            return Some(Vec::new());
        }
        // Part of the frame may be missing here; the caller is then found by other means.
        let longest_prolog = saved_words.div_ceil(2) + 5;
        if executed.min(left) <= longest_prolog {
            return None;
        }
    }
    let locals = frame_size.checked_sub((8 * saved_words).next_multiple_of(16))?;
    let save = |number, offset| Operation::Save {
        registers: [Some(number), None],
        offset,
        push: 0,
    };
    let mut operations = Vec::new();
    if chain >= 2 {
        operations.extend([
            Operation::SetFramePointer(0),
            save(ARM64_LINK, 8),
            save(FP, 0),
        ]);
    }
    let saved = (FIRST_SAVED..FIRST_SAVED + integers as usize)
        .chain(saves_link_alone.then_some(ARM64_LINK));
    operations.extend(
        saved
            .zip(0..)
            .map(|(number, index)| save(number, locals + 8 * index)),
    );
    operations.push(Operation::Allocate(frame_size));
    Some(operations)
}
