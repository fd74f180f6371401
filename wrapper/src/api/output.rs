use super::{Diagnostic, Error, Map, Options};
use crate::Severity;
use crate::driver::link::grade;
use crate::driver::targets::{Environment, Report};
use gpuld_linker::Files;
use std::fmt;
use std::path::Path;
use std::sync::OnceLock;

/// What a call has made, with its warnings.
#[derive(Clone)]
pub struct Output {
    bytes: Vec<u8>,
    diagnostics: Vec<Diagnostic>,
    map: Option<Map>,
}

impl Output {
    /// The image, the container or the host object.
    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    /// Takes the bytes without copying them.
    pub fn into_bytes(self) -> Vec<u8> {
        self.bytes
    }

    /// The warnings.
    pub fn diagnostics(&self) -> &[Diagnostic] {
        &self.diagnostics
    }

    /// The map of a [`link`](super::link), if the options [ask for it](super::Options::map).
    pub fn map(&self) -> Option<&Map> {
        self.map.as_ref()
    }

    /// Runs a driver that delivers its result as a file. The options can ask for no second one.
    pub(super) fn delivered(
        files: &dyn Files,
        options: &Options,
        driver: impl FnOnce(Environment) -> Report,
    ) -> Result<Self, Error> {
        let file = OnceLock::new();
        let deliver = &|_: &Path, parts: &[&[u8]]| Ok(_ = file.set(parts.concat()));
        let Report { warnings: mut diagnostics, result } =
            driver(Environment { files, toolchain: &options.toolchain.0, deliver });
        grade(&options.request().reports, &mut diagnostics);
        diagnostics.extend(result.err().into_iter().flatten());
        Self::conclude(file.into_inner().unwrap_or_default(), diagnostics, None)
    }

    /// The bytes leave the library only if no diagnostic is an error.
    pub(super) fn conclude(
        bytes: Vec<u8>,
        diagnostics: Vec<gpuld_linker::Diagnostic>,
        map: Option<gpuld_linker::report::map::Map>,
    ) -> Result<Self, Error> {
        let diagnostics: Vec<_> = diagnostics.into_iter().map(Diagnostic).collect();
        let map = map.map(|map| Map(Box::new(map)));
        if diagnostics.iter().any(|diagnostic| diagnostic.severity() == Severity::Error) {
            return Err(Error { diagnostics, map });
        }
        Ok(Self { bytes, diagnostics, map })
    }
}

impl fmt::Debug for Output {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Output")
            .field("size", &self.bytes.len())
            .field("diagnostics", &self.diagnostics)
            .finish_non_exhaustive()
    }
}
