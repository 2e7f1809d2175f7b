//! One step by Windows x64 unwind codes, which managed code uses on every OS.

use heapwalk::code::{CodeView, Function};
use heapwalk::memory::Reader;

use super::state::State;

const PUSH_NONVOL: u8 = 0;
const ALLOC_LARGE: u8 = 1;
const ALLOC_SMALL: u8 = 2;
const SET_FPREG: u8 = 3;
const SAVE_NONVOL: u8 = 4;
const SAVE_NONVOL_FAR: u8 = 5;
const EPILOG: u8 = 6;
const SAVE_XMM128: u8 = 8;
const SAVE_XMM128_FAR: u8 = 9;
const PUSH_MACHFRAME: u8 = 10;
/// The runtime's own addition on Unix, for a frame pointer more than 240 bytes into the frame.
const SET_FPREG_LARGE: u8 = 11;
const CHAINED: u8 = 4 << 3;
const MAX_CHAIN: usize = 32;

struct Operation {
    /// Of the instruction after it, in the prolog.
    offset: u8,
    code: u8,
    info: u8,
    operand: u64,
}

pub(super) fn step(
    view: &CodeView,
    function: &Function,
    memory: &Reader,
    state: &State,
    windows: bool,
) -> Option<State> {
    let mut caller = state.clone();
    let mut sp = state.exact_sp()?;
    let popped = if state.is_return {
        None
    } else {
        rest_of_epilog(view, function, state.ip)
    };
    if let Some(popped) = popped {
        for number in popped {
            caller.set(number, Some(pop(memory, &mut sp)?));
        }
        return Some(caller.returning_to(pop(memory, &mut sp)?, sp, windows));
    }

    let mut reached = state.ip.checked_sub(function.start)?;
    let mut unwind = function.unwind;
    for _ in 0..MAX_CHAIN {
        // An odd offset is that of another function's entry, whose data this one shares.
        if unwind & 1 != 0 {
            unwind = view.u32(function.base.checked_add(u64::from(unwind) + 7)?)?;
            reached = u64::MAX;
            continue;
        }
        let address = function.base.checked_add(unwind.into())?;
        let [flags, _prolog_size, count, frame] = view
            .array::<4>(address)
            .filter(|[flags, ..]| matches!(flags & 7, 1 | 2))?;
        let codes = address.checked_add(4)?;
        let mut operations = decode(&view.bytes(codes, 2 * u64::from(count))?)?;
        operations.retain(|operation| u64::from(operation.offset) <= reached);

        let frame_offset = operations
            .iter()
            .find_map(|operation| match operation.code {
                SET_FPREG => Some(u64::from(frame >> 4)),
                SET_FPREG_LARGE => Some(operation.operand),
                _ => None,
            });
        let frame_base = match frame_offset {
            Some(offset) => caller.get((frame & 0xf).into())?.checked_sub(offset * 16)?,
            None => sp,
        };
        for Operation {
            code,
            info,
            operand,
            ..
        } in operations
        {
            let saved = |offset: u64| memory.u64(frame_base.checked_add(offset)?);
            match code {
                PUSH_NONVOL => caller.set(info.into(), Some(pop(memory, &mut sp)?)),
                ALLOC_LARGE => {
                    sp = sp.checked_add(if info == 0 { operand * 8 } else { operand })?
                }
                ALLOC_SMALL => sp = sp.checked_add(u64::from(info) * 8 + 8)?,
                SET_FPREG | SET_FPREG_LARGE => sp = frame_base,
                SAVE_NONVOL => caller.set(info.into(), saved(operand * 8)),
                SAVE_NONVOL_FAR => caller.set(info.into(), saved(operand)),
                PUSH_MACHFRAME => {
                    let slot = |index: u64| memory.slot(sp, u64::from(info) + index);
                    let interrupted = caller.returning_to(slot(0)?, slot(3)?, windows);
                    return Some(interrupted.interrupted());
                }
                _ => {}
            }
        }
        if flags & CHAINED == 0 {
            return Some(caller.returning_to(pop(memory, &mut sp)?, sp, windows));
        }
        unwind = view.u32(codes.checked_add(2 * u64::from(count).next_multiple_of(2) + 8)?)?;
        reached = u64::MAX;
    }
    None
}

fn pop(memory: &Reader, sp: &mut u64) -> Option<u64> {
    let value = memory.u64(*sp)?;
    *sp = sp.checked_add(8)?;
    Some(value)
}

fn decode(mut codes: &[u8]) -> Option<Vec<Operation>> {
    let mut operations = Vec::new();
    while let Some(&[offset, kind]) = codes.split_off(..2) {
        let (code, info) = (kind & 0xf, kind >> 4);
        let operand_size = match code {
            PUSH_NONVOL | ALLOC_SMALL | SET_FPREG | EPILOG | PUSH_MACHFRAME => 0,
            ALLOC_LARGE if info == 0 => 2,
            SAVE_NONVOL | SAVE_XMM128 => 2,
            ALLOC_LARGE | SAVE_NONVOL_FAR | SAVE_XMM128_FAR | SET_FPREG_LARGE => 4,
            _ => return None,
        };
        let operand = codes
            .split_off(..operand_size)?
            .iter()
            .rev()
            .fold(0, |sum, &byte| sum << 8 | u64::from(byte));
        operations.push(Operation {
            offset,
            code,
            info,
            operand,
        });
    }
    Some(operations)
}

/// The registers still to be popped, if all that is left of the function at `ip` is pops and an exit.
/// Earlier in an epilog the frame is still whole, so the unwind codes hold.
fn rest_of_epilog(view: &CodeView, function: &Function, ip: u64) -> Option<Vec<usize>> {
    let code = view.up_to(ip, 32);
    let mut rest = &code[..];
    let mut popped = Vec::new();
    loop {
        let leaves = |distance: i64, len: usize| {
            let next = ip.wrapping_add((code.len() - rest.len() + len) as u64);
            !popped.is_empty()
                && !(function.start + 1..function.end).contains(&next.wrapping_add_signed(distance))
        };
        let (number, len) = match *rest {
            [pop @ 0x58..=0x5f, ..] => (pop & 7, 1),
            [0x41, pop @ 0x58..=0x5f, ..] => (8 + (pop & 7), 2),
            // A return, or the prefixed indirect jump that compilers keep for tail calls.
            [0xc3, ..] | [0xf3, 0xc3, ..] | [0x48 | 0x49, 0xff, 0x20..=0x27 | 0xe0..=0xe7, ..] => {
                return Some(popped);
            }
            [0xff, 0x25, ..] if !popped.is_empty() => return Some(popped),
            [0xe9, a, b, c, d, ..] if leaves(i32::from_le_bytes([a, b, c, d]).into(), 5) => {
                return Some(popped);
            }
            _ => return None,
        };
        popped.push(number.into());
        rest = &rest[len..];
    }
}
