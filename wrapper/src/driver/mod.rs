//! Each operation, written once for the command line and the library.
//!
//! A driver takes typed options, reads through [`gpuld_linker::Files`], starts programs through a
//! [`Toolchain`], and returns a report. It prints nothing and writes no file.

pub mod link;
pub mod side_files;
mod toolchain;

pub use toolchain::{NoTools, Toolchain};
