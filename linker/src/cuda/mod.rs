//! The cuda back end.

mod options;

pub use options::{Assembler, Options, Ptx};

use crate::input::Loaded;
use crate::workers::Workers;
use crate::{Code, Diagnostic, Output, Result};

pub(crate) fn link(
    _: Loaded,
    _: &crate::Options,
    _: &Workers,
    _: &mut dyn Output,
    report: &mut crate::Report,
) -> Result<()> {
    report.warn(Diagnostic::warning(Code::Unsupported, "nothing was linked"));
    Err(Diagnostic::error(Code::Unsupported, "this back end is not written yet").into())
}

/// What the registration code needs to know of a cubin link.
#[derive(Debug, Default)]
pub struct Report {
    /// The architecture that was linked for.
    pub arch: Option<gpuld_formats::cuda::Arch>,
    /// The ids of the host objects' modules that took part, in link order.
    pub modules: Vec<String>,
}
