//! The relocation types of sm_50 and later, and of the Mercury image.
//!
//! Only the driver knows where code and global memory will lie, so a linker leaves it every
//! relocation against those, calls included. What a linker can apply are offsets: into a constant
//! bank, shared memory or a debug section. Bits count from the start of an instruction, which
//! has 64 bits up to sm_62 and 128 from sm_70.

use crate::reloc::Field;
use crate::reloc::Range::{SignedOrUnsigned, Wraps};

pub const ABS32: u32 = 1;
pub const ABS64: u32 = 2;
/// A variable's address in the generic address space.
pub const GENERIC64: u32 = 4;
pub const TEXTURE_HEADER: u32 = 6;
pub const SAMPLER_HEADER: u32 = 7;
pub const SURFACE_HEADER: u32 = 52;

/// Where an [`Action::Operand`] has its bank: right above its offset.
pub const fn bank_field(offset: Field) -> Field {
    bits(offset.bit + offset.width, 5)
}

/// The Mercury image numbers its types from here.
const MERCURY: u32 = 0x1_0000;

/// What a linker does with a relocation.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Action {
    /// Applied if the symbol has an offset, and otherwise left to the driver.
    Address(Field),
    /// As `Address`, in a constant operand whose [bank](bank_field) is set too.
    Operand(Field),
    /// Always left to the driver.
    Driver,
    /// A function's address, which without unified function tables is of this other type.
    Unified(u32),
    /// A function's length in debug information, to be zeroed if the function is removed.
    ClearIfUnused(Field),
    /// A field of a `YIELD` instruction, with what makes that a `NOP` as its addend. Code that was
    /// written for chips before sm_70 expects the threads of a warp not to give way to each other.
    Yield(Field),
}

/// Offsets wrap: a switch table's addend is -0x8000, and the size of each space is checked anyway.
const fn bits(bit: u8, width: u8) -> Field {
    Field::new(bit, width, Wraps)
}

macro_rules! types {
    ($($number:literal $name:literal => $action:expr,)*) => {
        /// The name that `cuobjdump -elf` gives a relocation type.
        pub fn name(kind: u32) -> Option<&'static str> {
            match kind {
                $($number => Some(concat!("R_CUDA_", $name)),)*
                _ => None,
            }
        }

        /// `None` for a type that we do not know.
        #[inline]
        pub fn action(kind: u32) -> Option<Action> {
            use Action::*;
            match kind {
                $($number => Some($action),)*
                _ => mercury_action(kind.checked_sub(MERCURY)?),
            }
        }
    };
}

types! {
    1 "32" => Address(Field::new(0, 32, SignedOrUnsigned)),
    2 "64" => Address(bits(0, 64)),
    3 "G32" => Driver,
    4 "G64" => Driver,
    6 "TEX_HEADER_INDEX" => Driver,
    7 "SAMP_HEADER_INDEX" => Driver,
    34 "FUNC_DESC_32" => Driver,
    35 "FUNC_DESC_64" => Driver,
    42 "ABS32_20" => Address(bits(20, 32)),
    43 "ABS32_LO_20" => Address(bits(20, 32)),
    44 "ABS32_HI_20" => Address(bits(20, 32).shifted(32)),
    45 "ABS24_20" => Address(bits(20, 24)),
    46 "ABS16_20" => Address(bits(20, 16)),
    47 "FUNC_DESC32_20" => Driver,
    48 "FUNC_DESC32_LO_20" => Driver,
    49 "FUNC_DESC32_HI_20" => Driver,
    50 "CONST_FIELD19_20" => Operand(bits(20, 14).shifted(2)),
    51 "BINDLESSOFF13_36" => Address(bits(36, 13).shifted(2)),
    52 "SURF_HEADER_INDEX" => Driver,
    54 "CONST_FIELD21_20" => Operand(bits(20, 16)),
    55 "ABS32_32" => Address(bits(32, 32)),
    56 "ABS32_LO_32" => Address(bits(32, 32)),
    57 "ABS32_HI_32" => Address(bits(32, 32).shifted(32)),
    58 "ABS47_34" => Driver,
    59 "ABS16_32" => Address(bits(32, 16)),
    60 "ABS24_32" => Address(bits(32, 24)),
    61 "FUNC_DESC32_32" => Driver,
    62 "FUNC_DESC32_LO_32" => Driver,
    63 "FUNC_DESC32_HI_32" => Driver,
    64 "CONST_FIELD19_40" => Operand(bits(40, 14).shifted(2)),
    65 "BINDLESSOFF14_40" => Operand(bits(40, 14).shifted(2)),
    66 "CONST_FIELD21_38" => Operand(bits(38, 16)),
    68 "YIELD_OPCODE9_0" => Yield(bits(0, 9)),
    69 "YIELD_CLEAR_PRED4_87" => Yield(bits(87, 4)),
    70 "32_LO" => Address(bits(0, 32)),
    71 "32_HI" => Address(bits(0, 32).shifted(32)),
    72 "UNUSED_CLEAR32" => ClearIfUnused(bits(0, 32)),
    73 "UNUSED_CLEAR64" => ClearIfUnused(bits(0, 64)),
    74 "ABS24_40" => Address(bits(40, 24)),
    75 "ABS55_16_34" => Driver,
    76 "8_0" => Address(bits(0, 8)),
    77 "8_8" => Address(bits(0, 8).shifted(8)),
    78 "8_16" => Address(bits(0, 8).shifted(16)),
    79 "8_24" => Address(bits(0, 8).shifted(24)),
    80 "8_32" => Address(bits(0, 8).shifted(32)),
    81 "8_40" => Address(bits(0, 8).shifted(40)),
    82 "8_48" => Address(bits(0, 8).shifted(48)),
    83 "8_56" => Address(bits(0, 8).shifted(56)),
    84 "G8_0" => Driver,
    85 "G8_8" => Driver,
    86 "G8_16" => Driver,
    87 "G8_24" => Driver,
    88 "G8_32" => Driver,
    89 "G8_40" => Driver,
    90 "G8_48" => Driver,
    91 "G8_56" => Driver,
    92 "FUNC_DESC_8_0" => Driver,
    93 "FUNC_DESC_8_8" => Driver,
    94 "FUNC_DESC_8_16" => Driver,
    95 "FUNC_DESC_8_24" => Driver,
    96 "FUNC_DESC_8_32" => Driver,
    97 "FUNC_DESC_8_40" => Driver,
    98 "FUNC_DESC_8_48" => Driver,
    99 "FUNC_DESC_8_56" => Driver,
    100 "ABS20_44" => Address(bits(44, 20)),
    101 "SAMP_HEADER_INDEX_0" => Driver,
    102 "UNIFIED" => Unified(2),
    103 "UNIFIED_32" => Unified(1),
    104 "UNIFIED_8_0" => Unified(76),
    105 "UNIFIED_8_8" => Unified(77),
    106 "UNIFIED_8_16" => Unified(78),
    107 "UNIFIED_8_24" => Unified(79),
    108 "UNIFIED_8_32" => Unified(80),
    109 "UNIFIED_8_40" => Unified(81),
    110 "UNIFIED_8_48" => Unified(82),
    111 "UNIFIED_8_56" => Unified(83),
    112 "UNIFIED32_LO_32" => Unified(56),
    113 "UNIFIED32_HI_32" => Unified(57),
    114 "ABS56_16_34" => Driver,
    115 "CONST_FIELD22_37" => Operand(bits(37, 17)),
}

/// Mercury's types have no public names. Each was matched with its twin in the same object.
fn mercury_action(number: u32) -> Option<Action> {
    Some(match number {
        2 => Action::Address(bits(0, 64)),
        3 | 5 => Action::Address(bits(0, 32)),
        4 => Action::Address(bits(0, 16)),
        6 => Action::Address(bits(0, 32).shifted(32)),
        14 => Action::ClearIfUnused(bits(0, 64)),
        16..=23 => Action::Address(bits(0, 8).shifted(8 * (number - 16) as u8)),
        50 => Action::Unified(MERCURY + 2),
        51 => Action::Unified(MERCURY + 3),
        52..=59 => Action::Unified(MERCURY + number - 36),
        62 => Action::Unified(MERCURY + 5),
        63 => Action::Unified(MERCURY + 6),
        1..=61 => Action::Driver,
        _ => return None,
    })
}

/// Mercury's twin of one of the types that a linker creates.
pub fn in_mercury(kind: u32) -> u32 {
    MERCURY
        + match kind {
            GENERIC64 => 1,
            TEXTURE_HEADER => 11,
            SAMPLER_HEADER => 12,
            SURFACE_HEADER => 13,
            _ => kind,
        }
}
