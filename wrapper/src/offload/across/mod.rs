//! One device link over a program and its shared libraries.
//!
//! A library *waits* if it has device code that no device link has taken. This finds such libraries
//! and takes their code out; `register` has what they and the program do at start-up.

pub mod clang;
mod library;
pub mod nvcc;

pub use library::identifier;

/// Only the registration of a program with waiting libraries has one of these names.
pub const LIBRARY_SYMBOLS: [&str; 2] =
    [super::register::library_tables::ANY_PROGRAM, super::register::modules::RECORD];
