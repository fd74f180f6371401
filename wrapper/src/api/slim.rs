//! Makes a finished file shorter, in memory.

use super::options::MemoryFiles;
use super::{Diagnostic, Error, Input, on_own_stack};
use crate::driver;
use crate::flags::args::InMemory;
use crate::flags::slim::Options;
use crate::slim::Summary;
use std::ffi::{OsStr, OsString};
use std::fmt;

/// What [`slim`] may drop and how it compresses. With none, no GPU is lost.
#[derive(Debug, Clone, Default)]
#[must_use]
pub struct SlimOptions {
    /// What `parsed` was parsed from.
    words: Vec<OsString>,
    parsed: Options,
}

impl SlimOptions {
    /// No flags.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds options of `gpuld slim`, one word each, such as `--arch=sm_90`. It is an error if one is
    /// unknown, or is about files or printing.
    pub fn flags(mut self, flags: impl IntoIterator<Item: AsRef<OsStr>>) -> Result<Self, Error> {
        self.words.extend(flags.into_iter().map(|flag| flag.as_ref().to_owned()));
        let parse = || Options::parse_in_memory(self.words.clone(), &MemoryFiles::default());
        self.parsed = on_own_stack(parse).map_err(Error::new)?;
        Ok(self)
    }
}

/// The result of [`slim`]. It displays as the command's report.
#[derive(Clone)]
pub struct Slimmed {
    bytes: Vec<u8>,
    summary: Summary,
    diagnostics: Vec<Diagnostic>,
}

impl Slimmed {
    /// The new file. It equals the input if there was nothing to save.
    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    /// Takes the bytes without copying them.
    pub fn into_bytes(self) -> Vec<u8> {
        self.bytes
    }

    /// The warnings: GPUs that are left with nothing, and code that is left in place.
    pub fn diagnostics(&self) -> &[Diagnostic] {
        &self.diagnostics
    }

    /// The bytes that each cause saved. The causes are `link_inputs`, `other_gpus`, `ptx`,
    /// `debug_info` and `compression`, and a later release may add others.
    pub fn savings(&self) -> impl Iterator<Item = (&'static str, u64)> + '_ {
        self.summary.savings.rows().map(|(cause, bytes)| (cause.name(), bytes))
    }

    /// The report as `gpuld slim --json` prints it.
    pub fn to_json(&self) -> String {
        self.summary.to_json()
    }
}

impl fmt::Display for Slimmed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.summary.fmt(f)
    }
}

impl fmt::Debug for Slimmed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Slimmed")
            .field("summary", &self.summary)
            .field("diagnostics", &self.diagnostics)
            .finish_non_exhaustive()
    }
}

/// Rewrites the device code of a host object, archive, program, shared library or wheel, or of a
/// bare container, as `gpuld slim` does. The result has been read back and checked.
pub fn slim(input: Input, options: &SlimOptions) -> Result<Slimmed, Error> {
    let run = || driver::slim::slim(input.name, input.bytes, &options.parsed, &());
    let slimmed = on_own_stack(run).map_err(Error::new)?;
    Ok(Slimmed {
        bytes: slimmed.bytes.unwrap_or_else(|| input.bytes.into()),
        summary: slimmed.summary,
        diagnostics: slimmed.warnings.into_iter().map(Diagnostic).collect(),
    })
}
