//! NVIDIA cubins: ELF files with one section per function and an address space per kind of memory.
//!
//! NVIDIA documents little of the format. What is here was observed in the files that ptxas and
//! nvlink 12.9, 13.0 and 13.5 write; names are those that `cuobjdump -elf` prints.

pub mod arch;
pub mod callgraph;
pub mod capsule;
mod constants;
pub mod note;
pub mod nvinfo;
pub mod reloc;
mod resources;

pub use arch::{Arch, Variant};
pub use constants::*;
pub use resources::{Kernel, kernels};
