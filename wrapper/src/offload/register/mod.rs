//! What a program must do at start-up and at exit so that a runtime knows its device code.
//!
//! Each protocol is described once, as a [`Program`](program::Program), whatever the host.

pub mod fatbin;
pub mod library_modules;
pub mod library_tables;
pub mod modules;
pub mod openmp;
pub mod pin;
pub mod program;
pub mod table;

/// What a program says, with a library's name, if it does not find the device code that it linked.
const LIBRARY_IS_MISSING: &str = "%s is not loaded, or its device code is not the one that this \
    program was linked with; link the program again, with --no-as-needed before the library";
