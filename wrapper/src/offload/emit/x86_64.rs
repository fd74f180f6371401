//! The System V calling convention and the machine code of x86-64.

use super::code::{Abi, Code, Instruction, Register};
use crate::offload::register::program::Width;
use object::elf;

const RAX: Register = 0;
const RCX: Register = 1;
const RDX: Register = 2;
const RBX: Register = 3;
const RSP: Register = 4;
const RSI: Register = 6;
const RDI: Register = 7;

pub const ABI: Abi = Abi {
    architecture: object::Architecture::X86_64,
    arguments: &[RDI, RSI, RDX, RCX, 8, 9],
    result: RAX,
    variables: [RBX, 14, 15],
    scratch: [10, 11],
    pointer: elf::R_X86_64_64,
    distance: elf::R_X86_64_PC64,
    protections: (
        elf::GNU_PROPERTY_X86_FEATURE_1_AND,
        elf::GNU_PROPERTY_X86_FEATURE_1_IBT | elf::GNU_PROPERTY_X86_FEATURE_1_SHSTK,
    ),
    encode,
    aim,
};

#[rustfmt::skip]
const PROLOGUE: &[u8] = &[
    0xf3, 0x0f, 0x1e, 0xfa,                   // endbr64
    0x55, 0x48, 0x89, 0xe5,                   // push rbp; mov rbp, rsp
    0x53, 0x41, 0x56, 0x41, 0x57,             // push rbx, r14, r15
    0x48, 0x83, 0xec, 0x28,                   // sub rsp, 40: four arguments, and alignment
];

#[rustfmt::skip]
const EPILOGUE: &[u8] = &[
    0x48, 0x83, 0xc4, 0x28,                   // add rsp, 40
    0x41, 0x5f, 0x41, 0x5e, 0x5b,             // pop r15, r14, rbx
    0x5d, 0xc3,                               // pop rbp; ret
];

/// `xor eax, eax`: a variadic callee reads the number of vector arguments from `al`.
const NO_VECTOR_ARGUMENTS: [u8; 2] = [0x31, 0xc0];

/// The operand that a ModRM byte names besides its register.
enum Operand {
    Direct(Register),
    Memory(Register, u8),
    /// Relative to the next instruction, by four bytes that the caller adds.
    Relative,
}

fn encode<'p>(instruction: Instruction<'p>, code: &mut Code<'p>) {
    use Operand::{Direct, Memory, Relative};
    let relocate = |code: &mut Code<'p>, symbol, kind| {
        code.refer(symbol, kind, -4);
        code.bytes.extend([0; 4]);
    };
    let out = &mut code.bytes;
    match instruction {
        Instruction::Enter => out.extend(PROLOGUE),
        Instruction::Return => out.extend(EPILOGUE),
        Instruction::Number(to, number) => immediate(out, 0xc7, 0, to, &number.to_le_bytes()),
        Instruction::Add(to, number) => immediate(out, 0x81, 0, to, &number.to_le_bytes()),
        Instruction::NearAddress(to, symbol) => {
            wide(out, &[0x8d], to, Relative);
            relocate(code, symbol, elf::R_X86_64_PC32);
        }
        Instruction::FarAddress(to, symbol) => {
            wide(out, &[0x8b], to, Relative);
            relocate(code, symbol, elf::R_X86_64_GOTPCREL);
        }
        Instruction::Copy { to, from } => wide(out, &[0x8b], to, Direct(from)),
        Instruction::Load(to, offset, width) => match width {
            Width::Bytes2 => wide(out, &[0x0f, 0xb7], to, Memory(to, offset)),
            Width::Bytes4 => sized(out, false, &[0x8b], to, Memory(to, offset)),
            Width::Bytes8 => wide(out, &[0x8b], to, Memory(to, offset)),
        },
        Instruction::Store { at, value } => wide(out, &[0x89], value, Memory(at, 0)),
        Instruction::Pass { index, value } => wide(out, &[0x89], value, Memory(RSP, 8 * index)),
        Instruction::Bits { of, lowest, count } => {
            immediate(out, 0xc1, 4, of, &[64 - lowest - count]); // shl
            immediate(out, 0xc1, 5, of, &[64 - count]); // shr
        }
        Instruction::Multiply(to, number) => {
            wide(out, &[0x69], to, Direct(to));
            out.extend(number.to_le_bytes());
        }
        Instruction::RotateRight(to, bits) => immediate(out, 0xc1, 1, to, &[bits]),
        Instruction::Sum { to, value } => wide(out, &[0x03], to, Direct(value)),
        Instruction::Subtract { from, value } => wide(out, &[0x2b], from, Direct(value)),
        Instruction::Call(symbol) => {
            out.extend(NO_VECTOR_ARGUMENTS);
            out.push(0xe8);
            relocate(code, symbol, elf::R_X86_64_PLT32);
        }
        Instruction::CallRegister(function) => {
            out.extend(NO_VECTOR_ARGUMENTS);
            sized(out, false, &[0xff], 2, Direct(function));
        }
        Instruction::Jump => out.extend([0xe9, 0, 0, 0, 0]),
        Instruction::JumpIf { left, right, equal } => {
            wide(out, &[0x3b], left, Direct(right));
            out.extend([0x0f, if equal { 0x84 } else { 0x85 }, 0, 0, 0, 0]);
        }
    }
}

fn aim(code: &mut [u8], target: usize) {
    let end = code.len();
    code[end - 4..].copy_from_slice(&(target as i32 - end as i32).to_le_bytes());
}

/// A 64-bit operation on a register and a constant; `extension` completes the opcode.
fn immediate(out: &mut Vec<u8>, opcode: u8, extension: u8, to: Register, constant: &[u8]) {
    wide(out, &[opcode], extension, Operand::Direct(to));
    out.extend(constant);
}

fn wide(out: &mut Vec<u8>, opcode: &[u8], register: Register, operand: Operand) {
    sized(out, true, opcode, register, operand);
}

fn sized(out: &mut Vec<u8>, is_wide: bool, opcode: &[u8], register: Register, operand: Operand) {
    let (mode, base, offset) = match operand {
        Operand::Direct(base) => (0b11, base, None),
        Operand::Memory(base, offset) => (0b10, base, Some(u32::from(offset))),
        Operand::Relative => (0b00, 0b101, None),
    };
    out.push(0x40 | u8::from(is_wide) << 3 | (register >> 3) << 2 | base >> 3);
    out.extend(opcode);
    out.push(mode << 6 | (register & 7) << 3 | base & 7);
    if let Some(offset) = offset {
        // As a base, this register's number announces an index byte.
        out.extend((base & 7 == RSP).then_some(0x24));
        out.extend(offset.to_le_bytes());
    }
}
