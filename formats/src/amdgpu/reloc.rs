//! AMDGPU relocation types, as data.

use crate::reloc::{Field, Range};

pub const NONE: u32 = 0;
pub const ABS32_LO: u32 = 1;
pub const ABS32_HI: u32 = 2;
pub const ABS64: u32 = 3;
pub const REL32: u32 = 4;
pub const REL64: u32 = 5;
pub const ABS32: u32 = 6;
pub const GOTPCREL: u32 = 7;
pub const GOTPCREL32_LO: u32 = 8;
pub const GOTPCREL32_HI: u32 = 9;
pub const REL32_LO: u32 = 10;
pub const REL32_HI: u32 = 11;
pub const RELATIVE64: u32 = 13;
pub const REL16: u32 = 14;

/// What a relocation computes, from the symbol S, its GOT slot G, the addend A and the place P.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Formula {
    /// S + A
    Absolute,
    /// S + A - P
    Relative,
    /// S + A - P - 4: a branch counts from the next instruction.
    Branch,
    /// G + A - P
    GotRelative,
}

#[derive(Debug, Clone, Copy)]
pub struct Row {
    pub formula: Formula,
    pub field: Field,
}

/// How to apply a relocation of an input file; `None` if the type has no meaning there.
#[inline]
pub fn row(kind: u32) -> Option<Row> {
    const LOW: Field = Field::new(0, 32, Range::Wraps);
    const HIGH: Field = LOW.shifted(32);
    const WORD: Field = Field::new(0, 64, Range::Wraps);
    const DISTANCE: Field = Field::new(0, 32, Range::Signed);
    let (formula, field) = match kind {
        ABS32_LO => (Formula::Absolute, LOW),
        ABS32_HI => (Formula::Absolute, HIGH),
        ABS64 => (Formula::Absolute, WORD),
        ABS32 => (Formula::Absolute, Field::new(0, 32, Range::SignedOrUnsigned)),
        REL32 => (Formula::Relative, DISTANCE),
        REL64 => (Formula::Relative, WORD),
        REL32_LO => (Formula::Relative, LOW),
        REL32_HI => (Formula::Relative, HIGH),
        REL16 => (Formula::Branch, Field::new(0, 16, Range::Signed).shifted(2)),
        GOTPCREL => (Formula::GotRelative, DISTANCE),
        GOTPCREL32_LO => (Formula::GotRelative, LOW),
        GOTPCREL32_HI => (Formula::GotRelative, HIGH),
        _ => return None,
    };
    Some(Row { formula, field })
}

/// The type's name, or its number if it has none.
pub fn name(kind: u32) -> String {
    const NAMES: [&str; 15] = [
        "NONE",
        "ABS32_LO",
        "ABS32_HI",
        "ABS64",
        "REL32",
        "REL64",
        "ABS32",
        "GOTPCREL",
        "GOTPCREL32_LO",
        "GOTPCREL32_HI",
        "REL32_LO",
        "REL32_HI",
        "",
        "RELATIVE64",
        "REL16",
    ];
    match NAMES.get(kind as usize) {
        Some(name) if !name.is_empty() => format!("R_AMDGPU_{name}"),
        _ => format!("type {kind}"),
    }
}
