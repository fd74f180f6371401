//! The options that mean the same for both vendors.

use super::table::{Row, done, flag, valued};
use super::{Request, Value, reports::MapFormat};
use crate::cli::console;
use gpuld_linker::input::Vendor;
use gpuld_linker::{Extraction, Result, Source};
use std::num::NonZeroUsize;
use std::os::unix::ffi::OsStrExt;

#[rustfmt::skip]
pub const ROWS: &[Row] = &[
    valued("o output output-file", "FILE", |r, v| done(r.output.insert(v.path()))).help("Write the result to FILE"),
    valued("l library", "NAME", library).help("Link libNAME.a from the library paths"),
    valued("L library-path", "DIR", library_path).help("Add a library path"),
    flag("r i relocatable relocatable-link", |r| r.options.relocatable = true).help("Write an object for a later link"),
    valued("T script", "FILE", script).help("Read a linker script"),
    valued("default-script dT", "FILE", |r, v| done(r.default_script.insert(v.path()))),
    valued("defsym", "NAME=VALUE", |r, v| v.text().map(|it| r.options.definitions.push(it))),
    valued("u undefined", "SYMBOL", |r, v| v.text().map(|it| r.options.undefined.push(it))),
    valued("m machine", "MACHINE", machine),
    valued("threads", "N", threads),
    flag("no-threads", |r| r.options.threads = Some(NonZeroUsize::MIN)),
    flag("no-repair", |r| r.options.no_repair = true).help("Give lld's or nvlink's result, even where it is wrong"),

    flag("whole-archive", |r| r.extraction = Extraction::Always),
    flag("start-lib", |r| r.extraction = Extraction::OnDemand),
    flag("no-whole-archive end-lib", |r| r.extraction = Extraction::Usual),
    flag("push-state", |r| r.saved_extractions.push(r.extraction)),
    flag("pop-state", |r| r.extraction = r.saved_extractions.pop().unwrap_or_default()),

    valued("Map", "FILE", |r, v| done(r.wants_map().map_file.insert(v.path())))
        .help("Write where everything went; as JSON if FILE ends in .json"),
    flag("M print-map", |r| r.wants_map().print_map = true).help("Print the map"),
    valued("map-format", "FORMAT", |r, v| {
        done(r.reports.map_format.insert(v.choice(&[("text", MapFormat::Text), ("json", MapFormat::Json)])?))
    }).help("text or json"),
    valued("why-live", "PATTERN", |r, v| v.text().map(|it| r.options.explain.why_live.push(it)))
        .help("Print what keeps the matching symbols"),
    valued("why-extract", "[FILE]", why_extract).help("List why each archive member is linked"),
    flag("print-gc-sections", |r| r.options.explain.gc_sections = true).help("List the sections that are removed"),
    flag("no-print-gc-sections", |r| r.options.explain.gc_sections = false),
    valued("y trace-symbol", "SYMBOL", |r, v| v.text().map(|it| r.options.explain.trace_symbols.push(it)))
        .help("List the files that mention SYMBOL"),
    valued("dependency-file", "FILE", |r, v| done(r.reports.dependency_file.insert(v.path()))),
    valued("time-trace", "[FILE]", |r, v| done(r.reports.time_trace.insert(v.path())))
        .help("Write a profile for a trace viewer"),
    flag("fatal-warnings warning-as-error Werror", |r| r.reports.fatal_warnings = true),
    flag("no-fatal-warnings", |r| r.reports.fatal_warnings = false),
    flag("w no-warnings disable-warnings", |r| r.reports.no_warnings = true),
    valued("error-limit", "N", |r, v| done(r.reports.error_limit.insert(v.number()? as usize))),
    flag("V version", show_version),
    flag("v verbose", |r| if r.options.vendor == Some(Vendor::Amdgpu) { show_version(r) } else { r.reports.verbose = true }),
];

impl Request {
    fn wants_map(&mut self) -> &mut super::reports::Reports {
        self.options.explain.map = true;
        &mut self.reports
    }
}

/// nvlink takes a list, separated by commas, where lld takes one value.
fn list(request: &Request, value: &Value) -> Vec<std::ffi::OsString> {
    let is_separator = |&byte: &u8| byte == b',' && request.alias == Some("nvlink");
    value
        .raw
        .as_bytes()
        .split(is_separator)
        .map(|item| std::ffi::OsStr::from_bytes(item).to_owned())
        .collect()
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

/// Build systems look for "GNU" here to learn which options a linker takes.
fn show_version(request: &mut Request) {
    if !std::mem::replace(&mut request.showed_version, true) {
        let printed = console::print(format!(
            "gpuld {} (compatible with GNU linkers)\n",
            env!("CARGO_PKG_VERSION")
        ));
        console::report(&printed.err().unwrap_or_default().0);
    }
}
