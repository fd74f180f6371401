//! `gpuld link`, also as `ld.lld`, `lld -flavor gnu`, `nvlink` and `clang-nvlink-wrapper`.

mod common;
mod embedded;
mod gnu;
mod host;
mod keywords;
mod line;
pub(super) mod lto;
mod nvlink;
mod ptxas;
pub(super) mod reports;
mod table;

pub use embedded::Flags;
pub use table::command;

use super::{Invocation, args, console};
use crate::sys::{Disk, OutputFile, write_file};
use gpuld_linker::input::{self, Vendor};
use gpuld_linker::{
    Code, Diagnostic, Errors, Extraction, Files, Input, Options, Output, Report, Result, Source,
};
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

/// A linker's command line, understood.
#[derive(Default)]
pub(super) struct Request {
    /// The tool that we stand in for.
    pub alias: Option<&'static str>,
    pub inputs: Vec<Input<'static>>,
    pub options: Options,
    pub output: Option<PathBuf>,
    pub reports: reports::Reports,
    pub lto: lto::Settings,
    nvlink: nvlink::Settings,
    /// What `--whole-archive` and `--start-lib` say of the inputs that come next.
    extraction: Extraction,
    saved_extractions: Vec<Extraction>,
    /// `--default-script`, which `-T` overrides.
    default_script: Option<PathBuf>,
    /// The version has been printed, which is enough if there are no inputs.
    showed_version: bool,
}

pub fn run(invocation: Invocation) -> Result<()> {
    let disk = Disk::default();
    let invocation = host::forward(invocation, &disk)?;
    let Some(mut request) = Request::parse(invocation, &disk)? else { return Ok(()) };
    if let Some(done) = nvlink::instead_of_linking(&request) {
        return done;
    }
    if request.inputs.is_empty() && request.options.vendor != Some(Vendor::Cuda) {
        return if request.showed_version { Ok(()) } else { Err(usage("no input files")) };
    }
    let _jobs = crate::sys::jobs::claim(&mut request.options.threads);
    let linked = request.link_to_file(&disk);
    // The process is about to end, which unmaps the inputs faster than we could.
    std::mem::forget(disk);
    linked
}

fn usage(message: impl Into<String>) -> Errors {
    Diagnostic::error(Code::Usage, message).into()
}

impl Request {
    /// Returns `None` if help was asked for and has been printed.
    pub fn parse(Invocation { alias, args }: Invocation, disk: &Disk) -> Result<Option<Self>> {
        let mut request = Self { alias, ..Self::default() };
        request.options.vendor =
            alias.map(|alias| if alias.contains("nvlink") { Vendor::Cuda } else { Vendor::Amdgpu });
        let args = nvlink::expand_option_files(
            crate::flags::args::expand_response_files(args, disk)?,
            disk,
        )?;
        let args = if args == ["-h"] { vec!["--help".into()] } else { args };
        let Some(line) = args::unless_help(line::Line::split(args))? else { return Ok(None) };
        line.apply(&mut request, disk)?;
        request.complete();
        let output = request.output.as_deref().unwrap_or(Path::new("a.out"));
        if let Some(trace) =
            request.reports.time_trace.as_mut().filter(|path| path.as_os_str().is_empty())
        {
            *trace = OsString::from_iter([output.as_os_str(), ".time-trace".as_ref()]).into();
        }
        nvlink::finish(&mut request)?;
        Ok(Some(request))
    }

    /// Fills in what the whole line has left open.
    fn complete(&mut self) {
        let has_script = self.inputs.iter().any(|input| matches!(input.source, Source::Script(_)));
        if let Some(script) = self.default_script.take().filter(|_| !has_script) {
            self.add(Source::Script(script));
        }
        let output = self.output.as_deref().unwrap_or(Path::new("a.out"));
        self.options.amdgpu.dynamic.output_name = output.to_string_lossy().into_owned();
    }

    fn add(&mut self, source: Source<'static>) {
        self.inputs.push(Input { source, extraction: self.extraction });
    }

    /// Links `inputs` with these options, and writes the map and the other reports.
    pub fn link(&self, inputs: &[Input], disk: &Disk, output: &mut dyn Output) -> Report {
        let load = |workers: &_| {
            let loaded = input::load(inputs, &self.options, disk, workers)?;
            lto::lower(self, loaded, disk)
        };
        let mut report = gpuld_linker::link_loaded(load, &self.options, output);
        self.reports.grade(&mut report.diagnostics);
        if let Err(errors) = self.reports.write(&report) {
            report.diagnostics.extend(errors);
        }
        report
    }

    fn link_to_file(&self, disk: &Disk) -> Result<()> {
        // Without -o, a script may yet name the output.
        let mut unnamed = Vec::new();
        let mut named = self.output.as_deref().map(OutputFile::new);
        if !self.options.relocatable {
            named = named.map(OutputFile::executable);
        }
        let report =
            self.link(&self.inputs, disk, named.as_mut().map_or(&mut unnamed, |file| file));
        console::report_at_most(
            &report.diagnostics,
            self.reports.error_limit.unwrap_or(console::DEFAULT_ERROR_LIMIT),
        );
        if report.failed() {
            return Err(Errors::default());
        }
        let scripted = report.output_name.as_deref().map(|name| Path::new(OsStr::from_bytes(name)));
        let path = self.output.as_deref().or(scripted).unwrap_or(Path::new("a.out"));
        nvlink::write_reports(self, &report)?;
        if let Some(file) = &self.reports.dependency_file {
            reports::write_dependencies(file, path, &disk.paths())?;
        }
        named.map_or_else(|| write_file(path, &[&unnamed]), OutputFile::commit)
    }
}

/// An option's value, with what it takes to read it.
struct Value<'v> {
    option: &'static str,
    raw: OsString,
    files: &'v dyn Files,
}

impl Value<'_> {
    fn invalid<T>(&self, expected: &str) -> Result<T> {
        let dashes = if self.option.len() == 1 { "-" } else { "--" };
        let message =
            format!("invalid value '{}' for {dashes}{}", self.raw.to_string_lossy(), self.option);
        Err(Diagnostic::error(Code::Usage, message).help(format!("expected {expected}")).into())
    }

    fn text(&self) -> Result<String> {
        self.raw.to_str().map_or_else(|| self.invalid("UTF-8 text"), |text| Ok(text.to_owned()))
    }

    fn path(&self) -> PathBuf {
        self.raw.clone().into()
    }

    /// Decimal, or hexadecimal after `0x`.
    fn number(&self) -> Result<u64> {
        let text = self.text()?.to_ascii_lowercase();
        let parsed = text
            .strip_prefix("0x")
            .map_or_else(|| text.parse(), |digits| u64::from_str_radix(digits, 16));
        parsed.or_else(|_| self.invalid("a number"))
    }

    fn choice<T: Clone>(&self, choices: &[(&str, T)]) -> Result<T> {
        let chosen =
            choices.iter().find(|(name, _)| self.raw == *name).map(|(_, value)| Ok(value.clone()));
        let names = || {
            choices
                .iter()
                .map(|(name, _)| *name)
                .filter(|name| !name.is_empty())
                .collect::<Vec<_>>()
        };
        chosen.unwrap_or_else(|| self.invalid(&format!("one of {}", names().join(", "))))
    }
}
