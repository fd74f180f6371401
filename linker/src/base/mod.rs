//! What every phase stands on: diagnostics, threads, the output buffer, wildcards and text.

pub mod diagnostics;
pub mod glob;
pub mod output;
pub mod text;
pub mod workers;
