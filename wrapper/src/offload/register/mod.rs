//! What a program must do at start-up and at exit so that a runtime knows its device code.
//!
//! Each protocol is described once, as a [`Program`](program::Program), whatever the host.

pub mod fatbin;
mod libraries;
pub mod library_modules;
pub mod library_tables;
pub mod modules;
pub mod openmp;
pub mod pin;
pub mod program;
pub mod table;
