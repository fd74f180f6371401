//! Compiles a registration [`Program`](super::register::program::Program) into a relocatable,
//! position-independent ELF object for the host.

mod aarch64;
mod code;
mod elf;
mod x86_64;

pub use elf::{Object, write};
