//! The options that mean the same for both vendors.

use super::request::{MapFormat, Reports, Request};
use super::row::{Row, Value, done, flag, valued};
use gpuld_linker::amdgpu::Kind;
use gpuld_linker::base::path::os_str;
use gpuld_linker::input::Vendor;
use gpuld_linker::{Extraction, Icf, Result, Source};
use std::ffi::OsString;
use std::num::NonZeroUsize;

#[rustfmt::skip]
pub const LINK: &[Row] = &[
    valued("l library", "NAME", library).help("Link libNAME.a from the library paths"),
    valued("L library-path", "DIR", library_path).help("Add a library path"),
    flag("r i relocatable relocatable-link", |r| r.options.relocatable = true).help("Write an object for a later link"),
    valued("T script", "FILE", script).help("Read a linker script"),
    valued("default-script dT", "FILE", |r, v| done(r.default_script.insert(v.path()))),
    valued("defsym", "NAME=VALUE", |r, v| v.text().map(|text| r.options.definitions.push(text))),
    valued("u undefined", "SYMBOL", |r, v| v.text().map(|text| r.options.undefined.push(text))),
    valued("m machine", "MACHINE", machine),
    valued("threads", "N", threads),
    flag("no-threads", |r| r.options.threads = Some(NonZeroUsize::MIN)),
    // A cubin link does these two in any case.
    flag("shared Bshareable", |r| r.options.amdgpu.kind = Kind::Shared).help("AMDGPU: write a loadable code object"),
    flag("no-undefined", |r| r.options.amdgpu.symbols.report_undefined = Some(true))
        .help("AMDGPU: leave no symbol for the loader to find"),

    flag("gc-sections", |r| r.options.gc_sections = true).help("Remove the code and data that nothing can reach"),
    flag("no-gc-sections", |r| r.options.gc_sections = false),
    valued("icf", "MODE", |r, v| {
        v.choice(&[("none", Icf::None), ("safe", Icf::Safe), ("all", Icf::All)]).map(|mode| r.options.icf = mode)
    }).help("Fold identical code: none, safe or all"),
    valued("keep-unique", "SYMBOL", |r, v| v.text().map(|text| r.options.keep_unique.push(text))),
    flag("no-repair", |r| r.options.no_repair = true).help("Give lld's or nvlink's result, even where it is wrong"),

    flag("whole-archive", |r| r.extraction = Extraction::Always),
    flag("start-lib", |r| r.extraction = Extraction::OnDemand),
    flag("no-whole-archive end-lib", |r| r.extraction = Extraction::Usual),
    flag("push-state", |r| r.saved_extractions.push(r.extraction)),
    flag("pop-state", |r| r.extraction = r.saved_extractions.pop().unwrap_or_default()),

    flag("no-print-gc-sections", |r| r.options.explain.gc_sections = false),
    flag("no-print-icf-sections", |r| r.options.explain.icf_sections = false),
    flag("fatal-warnings warning-as-error Werror", |r| r.reports.fatal_warnings = true),
    flag("no-fatal-warnings", |r| r.reports.fatal_warnings = false),
    flag("w no-warnings disable-warnings", |r| r.reports.no_warnings = true),
    valued("error-limit", "N", |r, v| done(r.reports.error_limit.insert(v.number()? as usize))),
];

#[rustfmt::skip]
pub const FILES: &[Row] = &[
    valued("o output output-file", "FILE", |r, v| done(r.output.insert(v.path()))).help("Write the result to FILE"),
    valued("Map", "FILE", |r, v| done(r.wants_map().map_file.insert(v.path())))
        .help("Write where everything went; as JSON if FILE ends in .json"),
    valued("map-format", "FORMAT", |r, v| {
        done(r.reports.map_format.insert(v.choice(&[("text", MapFormat::Text), ("json", MapFormat::Json)])?))
    }).help("text or json"),
    // The command line takes it out of the words before they get here.
    valued("reproduce", "FILE", |_, v| v.invalid("it among the options of the command itself"))
        .help("Write an archive with all that it takes to repeat this link"),
    valued("dependency-file", "FILE", |r, v| done(r.reports.dependency_file.insert(v.path()))),
    valued("time-trace", "[FILE]", |r, v| done(r.reports.time_trace.insert(v.path())))
        .help("Write a profile for a trace viewer"),
];

#[rustfmt::skip]
pub const PRINTING: &[Row] = &[
    flag("M print-map", |r| r.wants_map().print_map = true).help("Print the map"),
    valued("why-live", "PATTERN", |r, v| v.text().map(|text| r.options.explain.why_live.push(text)))
        .help("Print what keeps the matching symbols"),
    valued("why-extract", "[FILE]", why_extract).help("List why each archive member is linked"),
    valued("print-gc-sections", "[FILE]", |r, v| v.choice(&[("", true), ("-", true)]).map(|on| r.options.explain.gc_sections = on)).help("List the sections that are removed"),
    flag("print-icf-sections", |r| r.options.explain.icf_sections = true),
    valued("y trace-symbol", "SYMBOL", |r, v| v.text().map(|text| r.options.explain.trace_symbols.push(text)))
        .help("List the files that mention SYMBOL"),
    flag("V version", |r| r.shows_version = true),
    flag("help help-hidden", |r| r.shows_help = true),
    flag("v verbose v2 verbose2", verbose),
];

impl Request {
    pub fn wants_map(&mut self) -> &mut Reports {
        self.options.explain.map = true;
        &mut self.reports
    }
}

/// nvlink takes a list, separated by commas, where lld takes one value.
fn list(request: &Request, value: &Value) -> Vec<OsString> {
    let is_separator = |&byte: &u8| byte == b',' && request.is_nvlink;
    value.raw.as_encoded_bytes().split(is_separator).map(|item| os_str(item).to_owned()).collect()
}

fn library(request: &mut Request, value: Value) -> Result<()> {
    list(request, &value).into_iter().for_each(|name| request.add(Source::Library(name)));
    Ok(())
}

fn library_path(request: &mut Request, value: Value) -> Result<()> {
    let paths = list(request, &value);
    request.options.library_paths.extend(paths.into_iter().map(Into::into));
    Ok(())
}

fn script(request: &mut Request, value: Value) -> Result<()> {
    request.inputs.push(Source::Script(value.path()).into());
    Ok(())
}

fn machine(request: &mut Request, value: Value) -> Result<()> {
    request.options.vendor =
        Some(value.choice(&[("elf64_amdgpu", Vendor::Amdgpu), ("64", Vendor::Cuda)])?);
    Ok(())
}

fn threads(request: &mut Request, value: Value) -> Result<()> {
    const MOST: u64 = 1024;
    request.options.threads = NonZeroUsize::new(value.number()?.min(MOST) as usize);
    request.options.threads.map_or_else(|| value.invalid("at least 1"), done)
}

fn why_extract(request: &mut Request, value: Value) -> Result<()> {
    request.options.explain.why_extract = true;
    request.reports.why_extract =
        Some(if value.raw.is_empty() { "-".into() } else { value.path() });
    Ok(())
}

/// For lld, `-v` asks for the version.
fn verbose(request: &mut Request) {
    match request.options.vendor {
        Some(Vendor::Amdgpu) => request.shows_version = true,
        _ => (request.reports.verbose, request.codegen.verbose) = (true, true),
    }
}
