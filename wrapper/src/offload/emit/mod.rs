//! Compiles a registration [`Program`](super::register::program::Program) into a relocatable,
//! position-independent ELF object for the host, or into C++ where nvcc makes the object.

mod aarch64;
mod code;
mod elf;
mod source;
mod x86_64;

pub use elf::{LARGE_PAYLOADS, Object, write};
pub use source::source;
