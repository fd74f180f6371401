//! The highest registers that a function's instructions name.
//!
//! An index that picks a register to write may reach past all that are named. One that picks a
//! register to read cannot: the value was put there by this function, its caller or a callee, and
//! a kernel gets the registers of them all.

use super::usage::STACK_POINTER;
use gpuld_formats::amdgpu::hardware::{Hardware, Registers};
use gpuld_formats::amdgpu::isa::{File, Instruction, Op, Span};

const FLAT_SCRATCH: u32 = 102;
const VCC: u32 = 106;
/// How far an index can reach beyond the VGPR that an operand names.
const INDEX_REACH: u32 = 31;
/// The bit of `s_set_gpr_idx_on` that applies the index to results.
const INDEXES_RESULTS: u32 = 11;
const BANK_SIZE: u32 = 256;

#[derive(Default)]
pub struct Named {
    pub certain: Registers,
    /// Covers also what indexed and image operands may reach.
    pub bound: Registers,
    /// The indices of the instructions that name the stack pointer.
    pub stack_users: Vec<usize>,
}

pub fn scan(instructions: &[Instruction], hardware: Hardware) -> Named {
    let addressable = hardware.addressable();
    let mut named = Named::default();
    // What the current mode may add to a VGPR's number.
    let mut reach = 0;
    for (index, instruction) in instructions.iter().enumerate() {
        let op = instruction.op();
        let loose = op == Op::Bounded || reach > 0;
        named.certain.vcc |= instruction.form.vcc;
        for (mut span, _) in instruction.spans() {
            if loose {
                let reach = if span.file == File::Vector { reach } else { 0 };
                let room = if span.file == File::Scalar { addressable.sgprs } else { u32::MAX };
                let count = (span.count + reach).min(room.saturating_sub(span.first));
                include(&mut named.bound, Span { count, ..span }, addressable.sgprs);
            }
            if matches!(op, Op::Bounded | Op::ReadIndexed) {
                span.count = 1;
            }
            include(&mut named.certain, span, addressable.sgprs);
        }
        if instruction.names(STACK_POINTER) {
            named.stack_users.push(index);
        }
        match op {
            Op::IndexOn => reach = INDEX_REACH * instruction.bits(INDEXES_RESULTS, 1),
            Op::IndexMode => reach = INDEX_REACH,
            Op::IndexOff => reach = 0,
            Op::SetBank => {
                let banks = [0, 2, 4, 6].map(|bit| instruction.bits(bit, 2));
                reach = BANK_SIZE * banks.into_iter().fold(0, u32::max);
                named.certain.vgprs = named.certain.vgprs.max(reach + 1);
            }
            Op::Scratch => named.certain.flat_scratch = true,
            _ => {}
        }
    }
    named.bound.vgprs = named.bound.vgprs.min(addressable.vgprs);
    named.bound = named.bound.union(named.certain);
    named
}

/// As `scan`, for code whose registers are known: looks only for the uses of the stack pointer.
pub fn scan_stack_only(instructions: &[Instruction]) -> Named {
    let mut named = Named::default();
    for (index, instruction) in instructions.iter().enumerate() {
        if instruction.names(STACK_POINTER) {
            named.stack_users.push(index);
        }
    }
    named
}

#[inline]
fn include(registers: &mut Registers, span: Span, numbered_sgprs: u32) {
    match span.file {
        File::Vector => registers.vgprs = registers.vgprs.max(span.end()),
        File::Accumulator => registers.agprs = registers.agprs.max(span.end()),
        File::Scalar if span.first < numbered_sgprs => {
            registers.sgprs = registers.sgprs.max(span.end().min(numbered_sgprs));
        }
        File::Scalar => {
            registers.flat_scratch |= span.first & !1 == FLAT_SCRATCH;
            registers.vcc |= span.first & !1 == VCC;
        }
    }
}
