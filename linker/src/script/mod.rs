//! Linker scripts: the GNU language as lld reads it, for both back ends.
//!
//! Every `-T` script, `--defsym`, version script and implicit script adds to one [`Script`]. It is
//! only a syntax tree; [`crate::layout`] gives it meaning.

pub mod ast;
pub mod check;
pub mod eval;
mod model;
mod parse;
pub mod symbols;

pub use model::{Script, Text, shown};
pub use parse::{Grammar, Host, NoHost, Request};
