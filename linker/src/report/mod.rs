//! What a link tells its user: the map, explanations, and places and symbols in words.

pub mod budgets;
pub mod describe;
pub mod explain;
pub mod map;
mod suggest;

use crate::base::workers::Span;
use crate::input::Vendor;
use crate::report::map::Map;
use crate::{Diagnostic, Severity};
use gpuld_formats::cuda::Arch;

/// All that a link has to say, whether or not it succeeded.
#[derive(Debug, Default)]
pub struct Report {
    pub diagnostics: Vec<Diagnostic>,
    /// Present if it was asked for and the link got as far as a layout, even one over a limit.
    pub map: Option<Map>,
    /// Lines for standard output: the answers to `--why-live`, `--trace-symbol` and the like.
    pub explanations: Vec<String>,
    /// For each extracted member: who referred to it, its name, and the symbol.
    pub extractions: Vec<[String; 3]>,
    /// The file that a script's `OUTPUT` names.
    pub output_name: Option<Vec<u8>>,
    /// The back end that linked, once the inputs have been read.
    pub vendor: Option<Vendor>,
    pub cuda: CubinReport,
    /// Present if it was asked for and there was bitcode. There is no image then.
    pub generated_code: Option<Vec<u8>>,
    pub spans: Vec<Span>,
}

/// What the registration code needs to know of a cubin link.
#[derive(Debug, Default)]
pub struct CubinReport {
    /// The architecture that was linked for.
    pub arch: Option<Arch>,
    /// The ids of the host objects' modules that took part, in link order.
    pub modules: Vec<String>,
}

impl Report {
    pub fn failed(&self) -> bool {
        self.diagnostics.iter().any(|diagnostic| diagnostic.severity == Severity::Error)
    }

    pub(crate) fn warn(&mut self, diagnostic: Diagnostic) {
        self.diagnostics.push(Diagnostic { severity: Severity::Warning, ..diagnostic });
    }
}
