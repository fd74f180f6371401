//! Decodes AMDGPU instructions as far as their length, their kind and the registers that they name.
//!
//! `scripts/isa/generate.py` makes the tables by probing LLVM's disassembler.

mod decoder;
mod encoding;
mod steps;
#[rustfmt::skip]
mod tables;

pub use decoder::{Decoder, File, Instruction, Span};
pub use encoding::{Form, Kind, Op, Operand};
