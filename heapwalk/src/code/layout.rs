//! Where the runtime's code structures differ between versions.
//!
//! Each list holds candidates, which the reader
//! tries in order and accepts only when the structure checks out. Slots count pointers.

use crate::Runtime;
use crate::layout::TypeLayout;
use crate::target::{Arch, Os};

/// A code header holds one of these small numbers, in place of a pointer, for a block of stubs.
pub const LAST_STUB_KIND: u64 = 0xff;

/// Bits of a method's row id that are in the MethodDesc; its chunk has the rest.
/// They are 14 up to .NET 6, 13 in .NET 7 and 12 since.
pub const TOKEN_REMAINDER_BITS: [u32; 3] = [14, 13, 12];

/// Where the fields of a MethodDesc's subclasses begin. It gained a pointer in .NET 9,
/// along with MethodTable's auxiliary data.
pub fn method_desc_size(types: &TypeLayout) -> u64 {
    8 + u64::from(types.auxiliary_data) * types.pointer_size
}

/// How far a precode's data is from its code, for when the dump lacks the code that says so.
/// Both distances can lead to a valid precode's data, so this alone goes by the version.
pub fn precode_data_distance(runtime: &Runtime) -> Option<u64> {
    match runtime
        .core_library()?
        .metadata(runtime)?
        .assembly()?
        .version[0]
    {
        ..7 => None,
        7 => Some(0x1000),
        _ => Some(0x4000),
    }
}

/// The slot of `InlinedCallFrame::m_pCallSiteSP`. On 64-bit, the stub's secret argument
/// came before it up to .NET 8.
pub const CALL_SITE_SLOTS: [u64; 2] = [3, 4];

/// For the `PatchpointInfo` before a method's debug data: the offset of its count of locals, and
/// its size without them.
pub const PATCHPOINT_HEADERS: [(u64, u64); 2] = [(8, 32), (16, 40)];

/// How the native-to-IL map is stored.
#[derive(Clone, Copy)]
pub enum BoundsEncoding {
    /// Up to .NET 9.
    Nibbles,
    /// From .NET 10.
    BitPacked,
}

pub const BOUNDS_ENCODINGS: [BoundsEncoding; 2] =
    [BoundsEncoding::Nibbles, BoundsEncoding::BitPacked];

/// Where the runtime's Frames keep registers, which go by their numbers in the instruction encoding.
pub struct SavedRegisters {
    /// In a `TransitionBlock`: the slot of the first callee-saved register, of the return
    /// address, and of the caller's stack pointer.
    pub transition_block: (u64, u64, u64),
    /// The order of `CalleeSavedRegisters`.
    pub callee_saved: &'static [usize],
    /// In the `LazyMachState` of a `HelperMethodFrame` (gone in .NET 10): the slots of the
    /// captured instruction, stack and frame pointers.
    pub lazy_state: (u64, u64, u64),
    pub frame_pointer: usize,
}

pub fn saved_registers(os: Os, arch: Arch) -> Option<SavedRegisters> {
    let (transition_block, callee_saved, lazy_state, frame_pointer): (_, &[usize], _, _) =
        match (arch, os) {
            (Arch::X64, Os::Windows) => ((0, 8, 9), &[7, 6, 3, 5, 12, 13, 14, 15], (19, 20, 5), 5),
            (Arch::X64, _) => ((6, 12, 13), &[12, 13, 14, 15, 3, 5], (21, 22, 7), 5),
            (Arch::X86, _) => ((2, 6, 7), &[7, 6, 3, 5], (12, 11, 10), 5),
            (Arch::Arm64, _) => (
                (0, 1, 22),
                &[29, 30, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28],
                (26, 25, 10),
                29,
            ),
            _ => return None,
        };
    Some(SavedRegisters {
        transition_block,
        callee_saved,
        lazy_state,
        frame_pointer,
    })
}
