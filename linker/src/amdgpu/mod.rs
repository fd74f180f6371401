mod options;
pub mod repair;
pub use options::*;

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
