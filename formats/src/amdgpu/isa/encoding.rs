//! The shape of the generated tables.
//!
//! The leading bits of an instruction select a [`Format`], whose opcode field selects a [`Node`].
//! A few tests on further bits then lead to a [`Form`]: the instruction's length and the place and
//! size of each register operand.

/// In a source field, the SGPRs are followed by constants, and those by the VGPRs.
pub const FIRST_CONSTANT: u32 = 128;
const FIRST_VECTOR: u16 = 256;
/// The sources 232 to 239 and 248 to 255 have these bits, among them the literals and the bases of memories.
const SPECIAL_SOURCE: u64 = 0b0_1110_1000;
const SPECIAL_SOURCE_MASK: u64 = 0b1_1110_1000;

/// Some bits of an instruction. No field crosses a 32-bit word.
#[derive(Debug, Clone, Copy)]
pub struct Field {
    bit: u8,
    mask: u16,
}

impl Field {
    pub const fn new(bit: u8, width: u8) -> Self {
        Self { bit, mask: ((1u32 << width) - 1) as u16 }
    }

    /// For a field within the first two words, as those of tests and of sources all are.
    #[inline]
    pub fn in_head(self, head: u64) -> u32 {
        head.wrapping_shr(self.bit.into()) as u32 & u32::from(self.mask)
    }

    #[inline]
    pub fn get(self, head: u64, words: &[[u8; 4]]) -> u32 {
        if self.bit < 64 {
            return self.in_head(head);
        }
        let word =
            words.get(usize::from(self.bit / 32)).map_or(0, |bytes| u32::from_le_bytes(*bytes));
        word >> (self.bit % 32) & u32::from(self.mask)
    }
}

/// The leading bits and how many they are; the opcode's first bit and width; and the index in
/// `NODES` for each opcode, as runs of `(count, index)`.
pub struct Format(pub u32, pub u8, pub u8, pub u8, pub &'static [(u16, u16)]);

pub enum Node {
    Unknown,
    Leaf(Form),
    Test {
        field: Field,
        low: u16,
        high: u16,
        inside: u16,
        outside: u16,
    },
    /// The nodes for wave32 and for wave64, in which a lane mask takes two SGPRs.
    ByWave(u16, u16),
}

#[derive(Debug)]
pub struct Form {
    pub op: Op,
    /// In words, without a literal that a source asks for.
    pub length: u8,
    /// It uses VCC without naming it in a field.
    pub vcc: bool,
    /// Where the analysis computes with them, in the order of the assembly text; a memory access has its data first.
    pub operands: &'static [Operand],
    /// The operands that may ask for a literal; the unused ones are empty fields.
    pub sources: [Field; 3],
    /// For each of those, a mask over the first two words and the bits that a special source has there.
    special_sources: [(u64, u64); 3],
    /// The operands that may be SGPRs; `None` if they are too many or lie beyond the first two words.
    scalars: Option<[ScalarField; 4]>,
}

/// An unused one has no `registers`.
#[derive(Debug, Clone, Copy)]
struct ScalarField {
    /// Turns the first two words so that `mask` gives the number of the first register.
    rotation: u8,
    mask: u16,
    /// A bit for each register.
    registers: u32,
}

impl Form {
    /// Whether a source may be a literal or the base of a memory. Few are.
    #[inline]
    pub fn has_special_source(&self, head: u64) -> bool {
        self.special_sources.iter().any(|&(mask, bits)| head & mask == bits)
    }

    /// At least the SGPRs that an instruction names, modulo 64. It is found without branches, and
    /// spares most instructions a closer look.
    #[inline]
    pub fn scalars(&self, head: u64) -> u64 {
        let named = |scalar: &ScalarField| {
            let first = head.rotate_right(scalar.rotation.into()) as u32 & u32::from(scalar.mask);
            u64::from(scalar.registers * u32::from(first < FIRST_CONSTANT)).rotate_left(first)
        };
        self.scalars
            .as_ref()
            .map_or(u64::MAX, |all| all.iter().fold(0, |set, scalar| set | named(scalar)))
    }
}

/// What an instruction does, as far as the analysis follows it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Op {
    Other,
    /// Its operands may be smaller than stated: an image access, or one by a register index.
    Bounded,
    /// A move from a register that an index picks. Its operands are stated as for `Bounded`.
    ReadIndexed,
    /// It always has a literal, which its sources share.
    WithLiteral,
    GetPc,
    SetPc,
    SwapPc,
    AddPc,
    Call,
    Branch,
    BranchIf,
    End,
    /// Also a bitwise or, with which compilers add to aligned addresses.
    Add,
    AddShort,
    AddPair,
    Move,
    MoveShort,
    And,
    ShiftRight,
    ShiftLeft,
    ShiftAdd,
    /// Two vector instructions in eight bytes.
    Dual,
    LoadPair,
    WriteLane,
    ReadLane,
    Buffer,
    Scratch,
    Flat,
    Lds,
    /// From here to `IndexOff`, an index in M0 is added to VGPR numbers.
    IndexOn,
    /// Changes which operands get the index.
    IndexMode,
    IndexOff,
    /// Selects which 256 of gfx1250's 1024 VGPRs the following operands name.
    SetBank,
}

impl Op {
    /// Whether it reads or changes the PC.
    pub fn is_control(self) -> bool {
        use Op::*;
        matches!(self, GetPc | SetPc | SwapPc | AddPc | Call | Branch | BranchIf | End)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Scalar,
    Vector,
    Accumulator,
    /// An SGPR, a constant, or from 256 a VGPR.
    Source,
    /// As `Source`, with AGPRs in the place of VGPRs.
    AccumulatorSource,
}

#[derive(Debug, Clone, Copy)]
pub struct Operand {
    pub field: Field,
    pub kind: Kind,
    /// The field holds the register's number without this many low bits.
    pub shift: u8,
    /// From this value on, the field names a vector register.
    pub first_vector: u16,
    /// The bits of a vector register's number.
    pub number_mask: u8,
    pub count: u8,
    /// It is certainly overwritten, and not read.
    pub written: bool,
}

impl Operand {
    pub const fn new(bit: u8, width: u8, kind: Kind, shift: u8, count: u8) -> Self {
        Self {
            field: Field::new(bit, width),
            kind,
            shift,
            first_vector: match kind {
                Kind::Vector | Kind::Accumulator => 0,
                Kind::Source | Kind::AccumulatorSource => FIRST_VECTOR,
                Kind::Scalar => u16::MAX,
            },
            number_mask: 0xff,
            count,
            written: false,
        }
    }

    /// A 16-bit operand, whose top bit selects a half of the register.
    pub const fn half(self) -> Self {
        Self { number_mask: 0x7f, ..self }
    }

    pub const fn written(self) -> Self {
        Self { written: true, ..self }
    }
}

pub const fn form(op: Op, bytes: u8, operands: &'static [Operand]) -> Node {
    leaf(op, bytes, operands, false)
}

pub const fn vcc(op: Op, bytes: u8, operands: &'static [Operand]) -> Node {
    leaf(op, bytes, operands, true)
}

pub const fn test(bit: u8, width: u8, low: u16, high: u16, inside: u16, outside: u16) -> Node {
    assert!(bit < 64);
    Node::Test { field: Field::new(bit, width), low, high, inside, outside }
}

const fn leaf(op: Op, bytes: u8, operands: &'static [Operand], vcc: bool) -> Node {
    let mut sources = [Field::new(0, 0); 3];
    let mut special_sources = [(0, SPECIAL_SOURCE); 3];
    let (mut index, mut found) = (0, 0);
    while index < operands.len() && !matches!(op, Op::WithLiteral) {
        if matches!(operands[index].kind, Kind::Source) {
            let field @ Field { bit, mask } = operands[index].field;
            assert!(bit <= 56);
            sources[found] = field;
            special_sources[found] =
                ((mask as u64 & SPECIAL_SOURCE_MASK) << bit, SPECIAL_SOURCE << bit);
            found += 1;
        }
        index += 1;
    }
    Node::Leaf(Form {
        op,
        length: bytes / 4,
        vcc,
        operands,
        sources,
        special_sources,
        scalars: scalar_fields(operands),
    })
}

const fn scalar_fields(operands: &[Operand]) -> Option<[ScalarField; 4]> {
    let mut fields = [ScalarField { rotation: 0, mask: 0, registers: 0 }; 4];
    let (mut index, mut found) = (0, 0);
    while index < operands.len() {
        let Operand { field, shift, count, first_vector, .. } = operands[index];
        if first_vector != 0 {
            if found == fields.len() || field.bit >= 64 || count > 32 {
                return None;
            }
            fields[found] = ScalarField {
                rotation: (64 + field.bit - shift) % 64,
                mask: field.mask << shift,
                registers: ((1u64 << count) - 1) as u32,
            };
            found += 1;
        }
        index += 1;
    }
    Some(fields)
}
