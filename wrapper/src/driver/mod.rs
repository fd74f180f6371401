//! Each operation, written once for the command line and the library.
//!
//! A driver takes typed options, reads through [`gpuld_linker::Files`], starts programs through a
//! [`Toolchain`], and returns a report. It prints nothing and writes no file.

pub mod dlink;
pub mod host_tools;
pub mod link;
pub mod side_files;
pub mod slim;
pub mod targets;
mod toolchain;
pub mod wrap;

pub use toolchain::{NoTools, Toolchain};
