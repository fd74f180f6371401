//! From an address or a symbol to a section, a symbol and a source line.
//!
//! A `Symbolizer` knows one ELF file. A [`Program`] is the user's file: host code, device images,
//! or both. A [`Process`] knows which programs lie where in memory.

mod answer;
mod catalog;
mod maps;
mod process;
mod program;
mod query;
mod ranges;
mod region;
mod symbolizer;
pub mod uri;

pub use answer::{Answer, Frame, ImageName, Offset, Place};
pub use maps::Maps;
pub use process::Process;
pub use program::Program;
