//! A thread's integer registers, whatever the dump format.

use heapwalk::target::Arch;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Registers {
    pub arch: Arch,
    pub ip: u64,
    pub sp: u64,
    pub fp: u64,
    /// The link register, on ARM.
    pub lr: Option<u64>,
    /// In the order of the instruction encoding: rax, rcx, rdx, rbx, rsp, rbp, rsi, rdi, r8…r15
    /// (the first eight on x86); x0…x30, sp on arm64; r0…r14 on ARM.
    pub general: Vec<u64>,
}

impl Registers {
    /// Picks the registers out of a saved context: `general` holds their indices in `word`'s terms.
    pub(super) fn gather(
        arch: Arch,
        ip: usize,
        general: impl IntoIterator<Item = usize>,
        word: impl Fn(usize) -> Option<u64>,
    ) -> Option<Self> {
        let general: Vec<u64> = general.into_iter().map(&word).collect::<Option<_>>()?;
        let (sp, fp, lr) = match arch {
            Arch::X86 | Arch::X64 => (4, 5, None),
            Arch::Arm64 => (31, 29, Some(30)),
            Arch::Arm => (13, 11, Some(14)),
            _ => return None,
        };
        Some(Self {
            arch,
            ip: word(ip)?,
            sp: general[sp],
            fp: general[fp],
            lr: lr.map(|index| general[index]),
            general,
        })
    }

    /// Each general register with its name.
    pub fn iter(&self) -> impl Iterator<Item = (&'static str, u64)> {
        let names = match self.arch {
            Arch::X86 => "eax ecx edx ebx esp ebp esi edi",
            Arch::X64 => "rax rcx rdx rbx rsp rbp rsi rdi r8 r9 r10 r11 r12 r13 r14 r15",
            Arch::Arm => "r0 r1 r2 r3 r4 r5 r6 r7 r8 r9 r10 r11 r12 sp lr",
            _ => {
                "x0 x1 x2 x3 x4 x5 x6 x7 x8 x9 x10 x11 x12 x13 x14 x15 \
                 x16 x17 x18 x19 x20 x21 x22 x23 x24 x25 x26 x27 x28 fp lr sp"
            }
        };
        names.split(' ').zip(self.general.iter().copied())
    }

    pub fn named(&self, name: &str) -> Option<u64> {
        self.iter()
            .find_map(|(known, value)| (known == name).then_some(value))
    }
}
