//! Getting a link's inputs: opening files and archives, reading objects, and having code generated.

pub mod codegen;
pub mod extract;
mod load;
pub mod object;
mod source;

pub use load::{LoadOptions, Loaded, load, open};
pub use source::{Extraction, Files, Input, InputFile, Source, Vendor};
