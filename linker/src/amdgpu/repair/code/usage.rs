//! What the code analysis is told about a function, and what it answers.

use gpuld_formats::amdgpu::hardware::{Hardware, Registers};

/// The SGPR that holds the stack pointer, in LLVM's calling convention.
pub(super) const STACK_POINTER: u32 = 32;

/// Facts that a function's code does not show. They come from the kernels that call it.
#[derive(Debug, Clone, Copy)]
pub struct Mode {
    pub hardware: Hardware,
    pub lanes: u32,
    /// The stack pointer's step for one byte in each lane: the wave size where the stack is
    /// reached through a buffer, and 1 where it is reached by scratch instructions.
    pub stack_scale: u32,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Convention {
    /// Unless they are wanted, its own registers are left out, which saves most of the time.
    Kernel {
        wants_registers: bool,
        /// The SGPR with the address of its arguments, and where the hidden ones start among them.
        arguments: Option<(u32, u32)>,
    },
    Function,
    /// GCC returns through other registers, and its kernels reserve one fixed stack for all calls.
    Gcc,
}

/// A relocation in a function's code. Those for the high half of an address are left out.
#[derive(Debug, Clone, Copy)]
pub struct Reference {
    /// From the start of the function.
    pub offset: u32,
    /// The caller's own number for the function that it names; `None` for data.
    pub function: Option<u32>,
    pub through_got: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Target {
    /// A [`Reference::function`].
    Relocated(u32),
    /// From the start of the function: within one section the assembler leaves no relocation.
    Offset(i64),
}

impl Target {
    pub(super) fn offset(self) -> Option<i64> {
        match self {
            Self::Offset(offset) => Some(offset),
            Self::Relocated(_) => None,
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Callee {
    pub target: Target,
    pub called: bool,
    /// Its address may be kept or passed on, for an indirect call anywhere.
    pub escapes: bool,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Certainty {
    #[default]
    Exact,
    /// The code does not state the size, which may be larger.
    Estimated,
    /// The frame grows at run time.
    Dynamic,
}

/// In bytes for each lane.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Frame {
    pub size: u32,
    /// Written above the frame for a callee, which need not read it all.
    pub arguments: u32,
    pub certainty: Certainty,
}

#[derive(Debug, Clone, Copy, Default)]
pub struct LdsAccess {
    /// It has a `ds_` instruction, makes a generic pointer from an LDS address, or has the trap that
    /// stands for a variable without an address.
    pub touches: bool,
    /// It may do so with an address that another function has made.
    pub takes_address: bool,
    /// It can abort, which is what the compiler makes of a variable that it cannot allocate.
    pub traps: bool,
}

/// Which of the kernel's hidden arguments some code reads.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct HiddenReads {
    /// A bit for each four bytes that a load is seen to read.
    words: u64,
    /// The pointer to them is put to a use that is not followed, so any of them may be read.
    escapes: bool,
}

impl HiddenReads {
    pub const UNKNOWN: Self = Self { words: 0, escapes: true };

    /// A load of `size` bytes. A negative offset is that of a kernel's own argument.
    pub fn of(offset: i64, size: u32) -> Self {
        let words =
            (offset.max(0) / 4..(offset + i64::from(size) + 3) / 4).take_while(|&word| word < 64);
        Self { words: words.fold(0, |set, word| set | 1 << word), escapes: false }
    }

    #[must_use]
    pub fn union(self, other: Self) -> Self {
        Self { words: self.words | other.words, escapes: self.escapes || other.escapes }
    }

    pub fn includes(self, offset: u32) -> bool {
        self.words >> (offset / 4) & 1 == 1
    }

    pub fn may_include(self, offset: u32) -> bool {
        self.escapes || self.includes(offset)
    }

    pub fn includes_any(self) -> bool {
        self.words != 0
    }
}

#[derive(Debug, Clone, Default)]
pub struct Usage {
    /// Those that instructions name.
    pub registers: Registers,
    /// All that the function can possibly touch.
    pub bound: Registers,
    pub frame: Frame,
    pub callees: Vec<Callee>,
    pub calls_indirectly: bool,
    /// Execution can run past the last instruction.
    pub falls_through: bool,
    pub lds: LdsAccess,
    pub hidden: HiddenReads,
    /// The offset of an instruction that could not be read. The rest is then a safe bound.
    pub unreadable: Option<u32>,
}

impl Usage {
    /// Of code for an unknown processor, which may call all that it refers to.
    pub fn unknown(references: &[Reference]) -> Self {
        let callee = |id| Callee { target: Target::Relocated(id), called: false, escapes: true };
        Self {
            frame: Frame { certainty: Certainty::Estimated, ..Frame::default() },
            callees: references
                .iter()
                .filter_map(|reference| reference.function.map(callee))
                .collect(),
            calls_indirectly: true,
            hidden: HiddenReads::UNKNOWN,
            unreadable: Some(0),
            ..Self::default()
        }
    }
}
