//! How a function gets at LDS.
//!
//! Without a record, the address of an LDS variable is a plain constant in the code, and cannot be
//! told from any other number. What can be seen is where such an address is used.

use super::usage::{Convention, LdsAccess};
use gpuld_formats::amdgpu::hardware::Family;
use gpuld_formats::amdgpu::isa::{File, Instruction, Op, Span};

/// The opcode of `s_cbranch_execnz`, from gfx11 on.
const BRANCH_ON_ANY_LANE: u32 = 38;
/// Arguments and results are passed in the first VGPRs.
const PASSING_VGPRS: u32 = 32;
/// A wider mask may be aligning a pointer, rather than bounding an index.
const LARGEST_INDEX_MASK: i64 = 0x3fff;

/// `follows_addresses` asks for [`LdsAccess::takes_address`], which costs another pass.
pub fn scan(
    instructions: &[Instruction],
    convention: Convention,
    family: Family,
    follows_addresses: bool,
) -> LdsAccess {
    let (mut has_cast, mut traps, mut last_ds) = (false, false, None);
    for (index, instruction) in instructions.iter().enumerate() {
        if instruction.op() == Op::Lds {
            last_ds = Some(index);
        }
        has_cast |= instruction.reads_shared_base;
        traps |= instruction.is_trap(family);
    }
    // gfx8 loads the base of generic pointers from memory, where it looks like any other number.
    has_cast |= family <= Family::Gfx8;
    let is_kernel = matches!(convention, Convention::Kernel { .. });
    let uses_foreign = |last| uses_foreign_address(&instructions[..=last], is_kernel, family);
    let takes_address = follows_addresses && (has_cast || last_ds.is_some_and(uses_foreign));
    let touches =
        last_ds.is_some() || has_cast || (traps && traps_and_goes_on(instructions, family));
    LdsAccess { touches, takes_address, traps }
}

/// Whether the function always traps, and yet has code to return. An `abort` has none, so the trap
/// stands for a variable without an address. On gfx11 a trap is a branch to a block of its own.
fn traps_and_goes_on(instructions: &[Instruction], family: Family) -> bool {
    let is_trap = |instruction: &Instruction| instruction.is_trap(family);
    let is_on_any_lane =
        |branch: &Instruction| family >= Family::Gfx11 && branch.bits(16, 7) == BRANCH_ON_ANY_LANE;
    let leads_to_trap = |first: &Instruction| {
        let is_target = |other: &Instruction| i64::from(other.offset) == branch_target(first);
        is_trap(first)
            || (is_on_any_lane(first)
                && instructions.iter().any(|other| is_target(other) && is_trap(other)))
    };
    let first =
        instructions.iter().find(|instruction| instruction.is_branch() || is_trap(instruction));
    first.is_some_and(leads_to_trap)
        && instructions.iter().any(|instruction| instruction.op() == Op::SetPc)
}

fn branch_target(branch: &Instruction) -> i64 {
    i64::from(branch.end()) + 4 * branch.short_constant()
}

/// Taint analysis: whether the address of a `ds_` instruction may be an argument, the result of a
/// call or a loaded value, plus an offset. A value that is shifted or masked first is an index.
fn uses_foreign_address(instructions: &[Instruction], is_kernel: bool, family: Family) -> bool {
    let passing = Span { file: File::Vector, first: 0, count: PASSING_VGPRS };
    let mut tainted = Tainted::default();
    tainted.set(passing, !is_kernel);
    let mut at_branch_targets = foldhash::HashMap::<i64, Tainted>::default();
    for instruction in instructions {
        if let Some(arriving) = at_branch_targets.remove(&instruction.offset.into()) {
            tainted.merge(arriving);
        }
        let op = instruction.op();
        let address = Span { file: File::Vector, first: instruction.bits(32, 8), count: 1 };
        let is_index_mask =
            |operand| matches!(instruction.constant(operand), Some(0..=LARGEST_INDEX_MASK));
        let is_result_tainted = match op {
            Op::Lds if tainted.has(address) => return true,
            Op::Branch | Op::BranchIf => {
                at_branch_targets.entry(branch_target(instruction)).or_default().merge(tainted);
                continue;
            }
            Op::SwapPc | Op::Call => {
                tainted.set(passing, true);
                continue;
            }
            Op::Lds | Op::Buffer | Op::Scratch | Op::Flat => true,
            _ if instruction.is_global_access(family) => true,
            Op::ShiftLeft => false,
            Op::And if is_index_mask(1) || is_index_mask(2) => false,
            Op::ShiftAdd => instruction.register(3).is_some_and(|span| tainted.has(span)),
            _ => instruction.spans().any(|(span, written)| !written && tainted.has(span)),
        };
        for (span, _) in instruction.spans().filter(|&(_, written)| written) {
            tainted.set(span, is_result_tainted);
        }
    }
    false
}

/// A bit for each SGPR, VGPR and AGPR.
#[derive(Clone, Copy, Default)]
struct Tainted([u64; 12]);

impl Tainted {
    fn bits(span: Span) -> impl Iterator<Item = (usize, u64)> {
        let first_word = span.file as usize * 4;
        (span.first..span.end().min(256))
            .map(move |number| (first_word + number as usize / 64, 1 << (number % 64)))
    }

    fn has(&self, span: Span) -> bool {
        Self::bits(span).any(|(word, bit)| self.0[word] & bit != 0)
    }

    fn set(&mut self, span: Span, is_tainted: bool) {
        for (word, bit) in Self::bits(span) {
            self.0[word] = if is_tainted { self.0[word] | bit } else { self.0[word] & !bit };
        }
    }

    fn merge(&mut self, other: Self) {
        self.0.iter_mut().zip(other.0).for_each(|(word, theirs)| *word |= theirs);
    }
}
