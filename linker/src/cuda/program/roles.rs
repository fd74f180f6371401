//! The part that each input section plays in the link, and the functions that own sections.

use crate::input::object::FileId;
use gpuld_formats::cuda;

/// One of the two encodings of the program. Objects before sm_100 have only the native one.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum View {
    Native,
    Mercury,
}

/// The sections that belong to one function.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Part {
    Code,
    Info,
    /// A kernel's shared memory.
    Shared,
    /// A kernel's constant bank 0.
    Parameters,
    /// Constant bank 2: the compiler's literals and switch tables.
    Literals,
}

impl Part {
    pub const COUNT: usize = 5;
}

/// The address space of a section that is merged from those of several objects.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Space {
    Global,
    Constant(u8),
    /// The start of shared memory, which the system keeps for itself from sm_90.
    ReservedShared,
    /// Not loaded.
    Debug,
}

impl Space {
    /// Whether it holds variables whose initial values may point to functions and to each other.
    pub fn is_data(self) -> bool {
        matches!(self, Self::Global | Self::Constant(_))
    }

    /// What a variable in this space has in its `st_other`.
    pub fn symbol_bits(self) -> u8 {
        match self {
            Self::Global => cuda::STO_GLOBAL,
            Self::Constant(_) => cuda::STO_CONSTANT,
            Self::ReservedShared => cuda::STO_RESERVED_SHARED,
            Self::Debug => 0,
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Role {
    /// A table that the link builds afresh, or a part of the Mercury image.
    Table,
    /// A part of the object's function with this number.
    Own(u32, Part),
    Merged(Space),
    /// Shared variables that belong to no kernel.
    SharedPool,
}

pub struct Function<'a> {
    pub file: FileId,
    pub symbol: u32,
    pub name: &'a [u8],
    pub is_local: bool,
    pub is_kernel: bool,
    pub registers: u32,
    pub frame: u32,
    /// The number of barriers, if the object is of ABI 7.
    pub old_barriers: u8,
    /// Section indices by [`Part`]; 0 where there is none.
    pub sections: [u32; Part::COUNT],
}

impl Function<'_> {
    pub fn section(&self, part: Part) -> Option<u32> {
        Some(self.sections[part as usize]).filter(|&index| index != 0)
    }
}
