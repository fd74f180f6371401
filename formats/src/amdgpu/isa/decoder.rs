//! Cuts code into instructions and reads their operands.

use super::encoding::{FIRST_CONSTANT, Form, Format, Kind, Node, Op, Operand};
use super::steps::{STEPS, Step};
use super::tables::{FAMILIES, NODES};
use crate::amdgpu::hardware::Family;

/// The leading bits that are enough to tell all formats apart.
const PREFIX_BITS: u8 = 9;
/// The index of [`Node::Unknown`].
const UNKNOWN: u16 = 0;
const SHARED_BASE: u32 = 235;
const LITERAL: u32 = 255;
/// Only on gfx1250; earlier the value has no meaning for a compute kernel.
const WIDE_LITERAL: u32 = 254;

pub struct Decoder {
    formats: [Opcodes; 1 << PREFIX_BITS],
    /// The index of each opcode's first node.
    roots: Vec<u16>,
    steps: &'static [Step],
    has_wide_literals: bool,
}

/// Where a format's opcode is, and where its opcodes start in `Decoder::roots`.
#[derive(Clone, Copy, Default)]
struct Opcodes {
    start: u16,
    mask: u16,
    shift: u8,
}

impl Decoder {
    /// `None` for a family without tables.
    pub fn new(family: Family, lanes: u32) -> Option<Self> {
        let (_, formats) = FAMILIES.iter().find(|(known, _)| *known == family)?;
        let mut decoder = Self {
            formats: [Opcodes::default(); 1 << PREFIX_BITS],
            roots: vec![UNKNOWN],
            steps: &STEPS[usize::from(lanes == 32)],
            has_wide_literals: family == Family::Gfx125,
        };
        // The first format that matches counts, so it is entered last.
        for &Format(prefix, length, shift, width, runs) in formats.iter().rev() {
            let opcodes =
                Opcodes { start: decoder.roots.len() as u16, mask: (1 << width) - 1, shift };
            let spare = PREFIX_BITS - length;
            decoder.formats[(prefix as usize) << spare..][..1 << spare].fill(opcodes);
            for &(count, node) in runs {
                decoder.roots.extend(std::iter::repeat_n(node, count.into()));
            }
        }
        Some(decoder)
    }

    /// Appends the instructions of `code`. The error is the offset of one that is unknown or cut short.
    pub fn decode<'c>(&self, code: &'c [u8], out: &mut Vec<Instruction<'c>>) -> Result<(), u32> {
        let (mut words, odd_bytes) = code.as_chunks();
        let mut offset = 0;
        while !words.is_empty() {
            let head = match *words {
                [first, second, ..] => {
                    u64::from(u32::from_le_bytes(second)) << 32
                        | u64::from(u32::from_le_bytes(first))
                }
                _ => u32::from_le_bytes(words[0]).into(),
            };
            let (form, mut length) = self.form(head).ok_or(offset)?;
            // Few have a literal, and as a branch this need not be waited for.
            let mut reads_shared_base = false;
            if form.has_special_source(head) {
                let sources = form.sources.map(|source| source.in_head(head));
                length += self.literal_words(sources);
                reads_shared_base = sources.contains(&SHARED_BASE);
            }
            let (own, rest) = words.split_at_checked(length).ok_or(offset)?;
            let (op, scalars) = (form.op, form.scalars(head));
            out.push(Instruction {
                form,
                op,
                scalars,
                reads_shared_base,
                head,
                words: own,
                offset,
            });
            words = rest;
            offset += 4 * length as u32;
        }
        if odd_bytes.is_empty() { Ok(()) } else { Err(offset) }
    }

    /// Whether any word, be it an instruction or not, reads as a call or a jump through a register.
    pub fn may_call(&self, code: &[u8]) -> bool {
        const SCALAR_PREFIX: u8 = 0b1011;
        let scalar = code.as_chunks::<4>().0.iter().filter(|word| word[3] >> 4 == SCALAR_PREFIX);
        let mut forms = scalar.filter_map(|word| self.form(u32::from_le_bytes(*word).into()));
        forms.any(|(form, _)| matches!(form.op, Op::SwapPc | Op::SetPc | Op::Call))
    }

    /// The form of an instruction, and its length without a literal.
    #[inline(always)]
    fn form(&self, head: u64) -> Option<(&'static Form, usize)> {
        let first = head as u32;
        let opcodes = self.formats[(first >> (32 - PREFIX_BITS)) as usize];
        let opcode = first >> opcodes.shift & u32::from(opcodes.mask);
        let root = self.roots[usize::from(opcodes.start) + opcode as usize];
        let mut link = self.steps[usize::from(root)].take(head);
        while link.length() == 0 {
            link = self.steps[link.index()].take(head);
        }
        let Node::Leaf(form) = &NODES[link.index()] else { return None };
        Some((form, link.length()))
    }

    #[inline]
    fn literal_words(&self, sources: [u32; 3]) -> usize {
        let asks_for = |value| sources.iter().fold(false, |any, &source| any | (source == value));
        if self.has_wide_literals && asks_for(WIDE_LITERAL) { 2 } else { asks_for(LITERAL).into() }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum File {
    /// SGPRs, and the special registers that are numbered after them.
    Scalar,
    Vector,
    Accumulator,
}

/// Consecutive registers that an operand names.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Span {
    pub file: File,
    pub first: u32,
    pub count: u32,
}

impl Span {
    pub fn end(self) -> u32 {
        self.first + self.count
    }

    pub fn covers(self, file: File, number: u32) -> bool {
        self.file == file && number.wrapping_sub(self.first) < self.count
    }
}

#[derive(Debug, Clone, Copy)]
pub struct Instruction<'c> {
    pub form: &'static Form,
    op: Op,
    /// Has at least the bits of the SGPRs that it names, modulo 64.
    pub scalars: u64,
    /// A source is `src_shared_base`, with which an LDS address is made a generic pointer.
    pub reads_shared_base: bool,
    /// The first two words, even if the second is the next instruction's.
    head: u64,
    words: &'c [[u8; 4]],
    /// From the start of the function.
    pub offset: u32,
}

impl Instruction<'_> {
    #[inline]
    pub fn op(&self) -> Op {
        self.op
    }

    #[inline]
    pub fn is_branch(&self) -> bool {
        matches!(self.op, Op::Branch | Op::BranchIf)
    }

    /// Whether it is `s_trap 2`, with which compiled code aborts.
    #[inline]
    pub fn is_trap(&self, family: Family) -> bool {
        self.head as u32 == if family < Family::Gfx11 { 0xbf92_0002 } else { 0xbf90_0002 }
    }

    /// Whether it has the format of `global_load` and `global_store`, which before gfx12 is also
    /// that of flat and scratch accesses.
    pub fn is_global_access(&self, family: Family) -> bool {
        if family < Family::Gfx12 {
            self.bits(26, 6) == 0b11_0111
        } else {
            self.bits(24, 8) == 0b1110_1110
        }
    }

    /// For a scalar memory access: the byte offset that it holds. A register may add to that.
    pub fn scalar_access_offset(&self, family: Family) -> Option<i64> {
        const HAS_OFFSET: u32 = 17;
        match (self.bits(26, 6), family < Family::Gfx101) {
            (0b11_0000, true) => {
                Some(self.signed_bits(32, 21) * i64::from(self.bits(HAS_OFFSET, 1)))
            }
            (0b11_1101, false) => {
                Some(self.signed_bits(32, if family < Family::Gfx12 { 21 } else { 24 }))
            }
            _ => None,
        }
    }

    /// The offset of the next instruction.
    pub fn end(&self) -> u32 {
        self.offset + 4 * self.words.len() as u32
    }

    /// `width` bits from `bit`, within one word.
    pub fn bits(&self, bit: u32, width: u32) -> u32 {
        let word = self.words.get(bit as usize / 32).map_or(0, |word| u32::from_le_bytes(*word));
        word >> (bit % 32) & ((1 << width) - 1)
    }

    pub fn signed_bits(&self, bit: u32, width: u32) -> i64 {
        i64::from(self.bits(bit, width)) << (64 - width) >> (64 - width)
    }

    /// The constant in the low half of a branch or of `s_movk_i32` and its kind.
    pub fn short_constant(&self) -> i64 {
        self.signed_bits(0, 16)
    }

    /// `None` if the operand is a constant.
    #[inline]
    pub fn span(&self, operand: &Operand) -> Option<Span> {
        let value = operand.field.get(self.head, self.words) << operand.shift;
        let (file, first) = if value >= operand.first_vector.into() {
            let is_accumulator =
                matches!(operand.kind, Kind::Accumulator | Kind::AccumulatorSource);
            let file = if is_accumulator { File::Accumulator } else { File::Vector };
            (file, value & u32::from(operand.number_mask))
        } else {
            (File::Scalar, Some(value).filter(|&value| value < FIRST_CONSTANT)?)
        };
        Some(Span { file, first, count: operand.count.into() })
    }

    /// Each register operand, and whether it is overwritten.
    #[inline]
    pub fn spans(&self) -> impl Iterator<Item = (Span, bool)> {
        self.form.operands.iter().filter_map(|operand| Some((self.span(operand)?, operand.written)))
    }

    /// Whether it names this SGPR.
    #[inline]
    pub fn names(&self, number: u32) -> bool {
        self.scalars >> (number % 64) & 1 == 1 && self.has_operand_with(number)
    }

    /// Apart from `names`, so that its quick test is all that a loop over instructions holds.
    #[inline(never)]
    fn has_operand_with(&self, number: u32) -> bool {
        self.spans().any(|(span, _)| span.covers(File::Scalar, number))
    }

    /// The registers of the operand at `index`, if it has any.
    pub fn register(&self, index: usize) -> Option<Span> {
        self.span(self.form.operands.get(index)?)
    }

    /// The value of the operand at `index`, if it is an integer constant. A wide literal gives its low half.
    pub fn constant(&self, index: usize) -> Option<i64> {
        let operand = self.form.operands.get(index)?;
        match operand.kind {
            Kind::Source | Kind::Scalar => {
                self.source_constant(operand.field.get(self.head, self.words))
            }
            _ => None,
        }
    }

    /// The integer that a source field's value stands for.
    pub fn source_constant(&self, value: u32) -> Option<i64> {
        match value {
            128..=192 => Some(i64::from(value) - 128),
            193..=208 => Some(192 - i64::from(value)),
            LITERAL | WIDE_LITERAL => {
                Some(i32::from_le_bytes(*self.words.get(usize::from(self.form.length))?).into())
            }
            _ => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::super::encoding::Field;
    use super::*;
    use proptest::prelude::*;

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: proptest::test_runner::RngSeed::Fixed(1),
            ..ProptestConfig::default()
        })]

        #[test]
        fn the_quick_tests_miss_no_sgpr_and_no_special_source(
            words in prop::collection::vec(any::<[u8; 20]>(), 100),
        ) {
            for &(family, _) in FAMILIES {
                let (decoder, mut instructions) = (Decoder::new(family, 64).unwrap(), Vec::new());
                words.iter().for_each(|code| _ = decoder.decode(code, &mut instructions));
                for instruction in instructions {
                    let spans = instruction.spans().filter(|(span, _)| span.file == File::Scalar);
                    let mut numbers = spans.flat_map(|(span, _)| span.first..span.end());
                    prop_assert!(numbers.all(|number| instruction.names(number)), "{instruction:?}");
                    let Instruction { form, head, .. } = instruction;
                    let is_special = |source: &Field| matches!(source.in_head(head), 232..=239 | 248..=255);
                    prop_assert_eq!(form.has_special_source(head), form.sources.iter().any(is_special));
                }
            }
        }
    }
}
