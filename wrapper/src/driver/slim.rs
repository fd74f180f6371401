//! `slim`, from bytes to bytes.

use crate::flags::slim::Options;
use crate::slim::{Observer, Slimmed, slim_input};
use gpuld_linker::base::workers::Workers;
use gpuld_linker::{Diagnostic, Errors, Result, Severity};

/// Compression is slow enough to be worth threads for a file that is too small to link on them.
const WORK_PER_BYTE: usize = 16;

/// `name` is what messages call the file.
pub fn slim(
    name: &str,
    bytes: &[u8],
    options: &Options,
    observer: &dyn Observer,
) -> Result<Slimmed> {
    options.check()?;
    let workers = Workers::new(options.threads);
    workers.expect(bytes.len().saturating_mul(WORK_PER_BYTE));
    let slimmed = slim_input(name, bytes, options, &workers, observer)?;
    if options.fatal_warnings && !slimmed.warnings.is_empty() {
        let mut errors: Vec<Diagnostic> = slimmed.warnings;
        errors.iter_mut().for_each(|error| error.severity = Severity::Error);
        return Err(Errors(errors));
    }
    Ok(slimmed)
}
