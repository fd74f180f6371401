//! The procedure call standard and the machine code of AArch64.

use super::code::{Abi, Code, Instruction, Register};
use crate::offload::register::program::Width;
use object::elf;

/// Holds a constant that fits no instruction.
const TEMPORARY: Register = 11;
/// The stack pointer as a base, and zero as an operand.
const SP: Register = 31;
const ZERO: Register = 31;
/// The code keeps to it, since each call returns to its caller.
const GUARDED_CONTROL_STACK: u32 = 1 << 2;

pub const ABI: Abi = Abi {
    architecture: object::Architecture::Aarch64,
    arguments: &[0, 1, 2, 3, 4, 5, 6, 7],
    result: 0,
    variables: [19, 20, 21],
    scratch: [9, 10],
    pointer: elf::R_AARCH64_ABS64,
    distance: elf::R_AARCH64_PREL64,
    protections: (
        elf::GNU_PROPERTY_AARCH64_FEATURE_1_AND,
        elf::GNU_PROPERTY_AARCH64_FEATURE_1_BTI
            | elf::GNU_PROPERTY_AARCH64_FEATURE_1_PAC
            | GUARDED_CONTROL_STACK,
    ),
    encode,
    aim,
};

const PROLOGUE: [u32; 6] = [
    0xd503_233f, // paciasp, which is also a landing pad
    0xa9bd_7bfd, // stp x29, x30, [sp, #-48]!
    0x9100_03fd, // mov x29, sp
    0xa901_53f3, // stp x19, x20, [sp, #16]
    0xa902_5bf5, // stp x21, x22, [sp, #32]
    0xd100_83ff, // sub sp, sp, #32: room for four arguments
];

const EPILOGUE: [u32; 6] = [
    0x9100_83ff, // add sp, sp, #32
    0xa942_5bf5, // ldp x21, x22, [sp, #32]
    0xa941_53f3, // ldp x19, x20, [sp, #16]
    0xa8c3_7bfd, // ldp x29, x30, [sp], #48
    0xd503_23bf, // autiasp
    0xd65f_03c0, // ret
];

const ADD: u32 = 0x8b00_0000;
const ADD_IMMEDIATE: u32 = 0x9100_0000;
const ADRP: u32 = 0x9000_0000;
const B_COND: u32 = 0x5400_0000;
const BL: u32 = 0x9400_0000;
const BLR: u32 = 0xd63f_0000;
const EXTR: u32 = 0x93c0_0000;
const LDR: u32 = 0xf940_0000;
const LDR_HALF: u32 = 0x7940_0000;
const LDR_WORD: u32 = 0xb940_0000;
const MOVK_HIGH: u32 = 0xf2a0_0000;
const MOVN: u32 = 0x9280_0000;
const MOVZ: u32 = 0xd280_0000;
const MUL: u32 = 0x9b00_7c00;
const ORR: u32 = 0xaa00_0000;
const STR: u32 = 0xf900_0000;
const SUB: u32 = 0xcb00_0000;
const SUBS: u32 = 0xeb00_0000;
const UBFM: u32 = 0xd340_0000;

const IF_EQUAL: u32 = 0;
const IF_DIFFERENT: u32 = 1;
const ALWAYS: u32 = 14;

fn encode<'p>(instruction: Instruction<'p>, code: &mut Code<'p>) {
    let mut relocated = |symbol, kind, word| {
        code.refer(symbol, kind, 0);
        put(code, &[word]);
    };
    match instruction {
        Instruction::Enter => put(code, &PROLOGUE),
        Instruction::Return => put(code, &EPILOGUE),
        Instruction::Number(to, number) => put(code, &constant(to, number)),
        Instruction::NearAddress(to, symbol) => {
            relocated(symbol, elf::R_AARCH64_ADR_PREL_PG_HI21, binary(ADRP, to, 0, 0));
            relocated(symbol, elf::R_AARCH64_ADD_ABS_LO12_NC, binary(ADD_IMMEDIATE, to, to, 0));
        }
        Instruction::FarAddress(to, symbol) => {
            relocated(symbol, elf::R_AARCH64_ADR_GOT_PAGE, binary(ADRP, to, 0, 0));
            relocated(symbol, elf::R_AARCH64_LD64_GOT_LO12_NC, unary(LDR, to, to, 0));
        }
        Instruction::Copy { to, from } => put(code, &[binary(ORR, to, ZERO, from)]),
        Instruction::Load(to, offset, width) => {
            let opcode = match width {
                Width::Bytes2 => LDR_HALF,
                Width::Bytes4 => LDR_WORD,
                Width::Bytes8 => LDR,
            };
            put(code, &[unary(opcode, to, to, offset / width as u8)]);
        }
        Instruction::Store { at, value } => put(code, &[unary(STR, value, at, 0)]),
        Instruction::Pass { index, value } => put(code, &[unary(STR, value, SP, index)]),
        Instruction::Bits { of, lowest, count } => {
            put(code, &[unary(UBFM, of, of, lowest + count - 1) | u32::from(lowest) << 16]);
        }
        Instruction::Add(to, number) => {
            put(code, &constant(TEMPORARY, number));
            put(code, &[binary(ADD, to, to, TEMPORARY)]);
        }
        Instruction::Multiply(to, number) => {
            put(code, &constant(TEMPORARY, number));
            put(code, &[binary(MUL, to, to, TEMPORARY)]);
        }
        Instruction::RotateRight(to, bits) => {
            put(code, &[binary(EXTR, to, to, to) | u32::from(bits) << 10]);
        }
        Instruction::Sum { to, value } => put(code, &[binary(ADD, to, to, value)]),
        Instruction::Subtract { from, value } => put(code, &[binary(SUB, from, from, value)]),
        Instruction::Call(symbol) => relocated(symbol, elf::R_AARCH64_CALL26, BL),
        Instruction::CallRegister(function) => put(code, &[binary(BLR, 0, function, 0)]),
        Instruction::Jump => put(code, &[B_COND | ALWAYS]),
        Instruction::JumpIf { left, right, equal } => {
            let condition = if equal { IF_EQUAL } else { IF_DIFFERENT };
            put(code, &[binary(SUBS, ZERO, left, right), B_COND | condition]);
        }
    }
}

fn aim(code: &mut [u8], target: usize) {
    let jump = code.len() - 4;
    let field = ((target as i32 - jump as i32) as u32 >> 2 & 0x7_ffff) << 5;
    code[jump..].iter_mut().zip(field.to_le_bytes()).for_each(|(byte, bits)| *byte |= bits);
}

fn put(code: &mut Code, words: &[u32]) {
    code.bytes.extend(words.iter().flat_map(|word| word.to_le_bytes()));
}

fn constant(to: Register, number: i32) -> [u32; 2] {
    let (opcode, low) = if number < 0 { (MOVN, !number) } else { (MOVZ, number) };
    let half = |opcode: u32, bits: i32| opcode | u32::from(bits as u16) << 5 | u32::from(to);
    [half(opcode, low), half(MOVK_HIGH, number >> 16)]
}

fn binary(opcode: u32, to: Register, left: Register, right: Register) -> u32 {
    opcode | u32::from(right) << 16 | u32::from(left) << 5 | u32::from(to)
}

fn unary(opcode: u32, register: Register, base: Register, immediate: u8) -> u32 {
    binary(opcode, register, base, 0) | u32::from(immediate) << 10
}
