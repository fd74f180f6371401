//! The options of `gpuld link` for a caller in this process, for whom nothing may be printed,
//! written or started.

use super::Request;
use super::line::Line;
use super::reports::Reports;
use gpuld_linker::amdgpu::Kind;
use gpuld_linker::{Code, Diagnostic, Errors, Extraction, Files, Input, Options};
use gpuld_linker::{Result, Source};
use std::ffi::OsString;

/// Rows by their first spelling, and what they would do.
#[rustfmt::skip]
const REFUSED: [(&str, &[&str]); 3] = [
    ("writes a file", &["o", "Map", "map-format", "dependency-file", "time-trace", "save-temps",
                        "register-link-binaries", "gen-host-linker-script"]),
    ("prints", &["M", "V", "v", "y", "why-live", "why-extract", "print-gc-sections",
                 "print-icf-sections", "dump-callgraph"]),
    ("starts a compiler", &["llvm", "cuda-path", "ptxas-path"]),
];

/// A line of options, understood once for any number of links.
#[derive(Debug, Clone)]
pub struct Flags {
    pub options: Options,
    /// The scripts and libraries that the line names.
    inputs: Vec<Input<'static>>,
    /// What the end of the line says of the inputs that follow it.
    extraction: Extraction,
    reports: Reports,
}

impl Default for Flags {
    fn default() -> Self {
        let mut request = Request::default();
        request.complete();
        request.into()
    }
}

impl From<Request> for Flags {
    fn from(Request { mut options, inputs, extraction, reports, .. }: Request) -> Self {
        // Callers want something that a runtime can load, and no runtime loads a fixed-address file.
        if options.amdgpu.kind == Kind::Static && !options.relocatable {
            options.amdgpu.kind = Kind::Shared;
        }
        Self { options, inputs, extraction, reports }
    }
}

impl Flags {
    pub fn parse(words: Vec<OsString>, files: &dyn Files) -> Result<Self> {
        let line = Line::split(words).map_err(|error| match error.use_stderr() {
            true => crate::flags::args::usage_error(error)
                .help("the flags are those of gpuld link")
                .into(),
            false => refusal("help", "prints"),
        })?;
        for (action, rows) in REFUSED {
            if let Some(row) = rows.iter().find(|row| line.has(row)) {
                return Err(refusal(row, action));
            }
        }
        let mut request = Request::default();
        line.apply(&mut request, files)?;
        request.complete();
        Ok(request.into())
    }

    /// The inputs of a link in which `sources` follow the line.
    pub fn inputs<'a>(&self, sources: impl Iterator<Item = Source<'a>>) -> Vec<Input<'a>> {
        let following = sources.map(|source| Input { source, extraction: self.extraction });
        self.inputs.iter().cloned().chain(following).collect()
    }

    /// Drops warnings or makes errors of them, as the line asks.
    pub fn grade(&self, diagnostics: &mut Vec<Diagnostic>) {
        self.reports.grade(diagnostics);
    }
}

fn refusal(option: &str, action: &str) -> Errors {
    let dashes = if option.len() == 1 { "-" } else { "--" };
    let message = format!("{dashes}{option} {action}, which the library never does");
    let error = Diagnostic::error(Code::Usage, message);
    error.help("drop the flag; the image, the map and the diagnostics are in the result").into()
}
