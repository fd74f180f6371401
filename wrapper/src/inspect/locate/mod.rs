//! From an address or a symbol to a section, a symbol and a source line.
//!
//! A `Symbolizer` knows one ELF file. A [`Program`] is the user's file: host code, device images,
//! or both. A [`Process`] knows which programs lie where in memory.

mod answer;
mod maps;
mod process;
mod program;
mod query;
mod region;
mod symbolizer;

pub use answer::Answer;
pub use maps::Maps;
pub use process::Process;
pub use program::Program;
pub use query::{Base, number};
