//! What every phase stands on: diagnostics, threads, the output buffer, wildcards, paths and text.

pub mod diagnostics;
pub mod glob;
pub mod output;
pub mod path;
pub mod text;
pub mod workers;
