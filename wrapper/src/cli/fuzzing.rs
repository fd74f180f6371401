//! The ways in for the fuzzer in `fuzz/`, which alone builds this. Each does what a command does, on
//! files in memory, and stops short of writing a file or starting a program.

use super::containers::image_option::ImageOption;
use super::{args, bundle, fatbin, package};
use crate::driver::{self, NoTools};
use crate::flags::link::Request;
use crate::flags::view::{Choice, Inspect, Names};
use crate::flags::{self, clang, dlink, wrap};
use crate::inspect::changes::Changes;
use crate::inspect::check::{Budgets, Verdict};
use crate::inspect::images::Reader;
use crate::inspect::locate::{Maps, Process, Program, uri};
use crate::inspect::report::Report;
use crate::inspect::{Scope, diff, dump};
use crate::offload::hostlink::line::{HostLine, partition};
use crate::offload::hostlink::script::HostScript;
use crate::sys::Disk;
use gpuld_linker::{Output, Result};
use std::cell::RefCell;
use std::collections::HashMap;
use std::ffi::OsString;
use std::hint::black_box;
use std::io;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

/// Names and contents.
pub type Files<'a> = [(&'a Path, &'a [u8])];

/// A large output is no fault, but filling it would take the fuzzer's time.
const MAX_OUTPUT: usize = 4 << 20;
const MAX_KEPT_LINES: usize = 2000;

struct SmallOutput(Vec<u8>);

impl Output for SmallOutput {
    fn allocate(&mut self, size: usize) -> io::Result<&mut [u8]> {
        if size > MAX_OUTPUT {
            Err(io::ErrorKind::StorageFull.into())
        } else {
            self.0.allocate(size)
        }
    }
}

/// Errors are put into words too, since that reads the inputs again.
fn show<T>(result: Result<T>) -> Option<T> {
    result.map_err(|errors| black_box(errors.to_string())).ok()
}

const BUDGETS: &[u8] =
    b"ASSERT(KERNEL_REGISTERS(*) + KERNEL_SHARED(*) < 16 && KERNEL_STACK(*) == 0, big)
    ASSERT(SIZEOF(.text) < 256 && DEFINED(counter), long)";

/// `inspect`, `dump`, `diff`, `check` and `where`.
pub fn view(bytes: &[u8]) {
    let path = Path::new("input");
    let disk = Disk::holding(&[(path, bytes), (Path::new("budgets"), BUDGETS)]);
    let reader = Reader::new(&disk, NonZeroUsize::new(1));
    let open = || reader.open(path).map(|file| vec![file]);
    let mut queries = Vec::from(["0", "0x1600", ".text+8"].map(String::from));
    let options = Inspect { summary: true, ..Inspect::default() };
    if let Some(report) = show(open().and_then(|files| Report::of(files, &options, &reader))) {
        let (file, names) = (&report.files[0], Names::default());
        let mut other = file.clone();
        other.images.truncate(1);
        let changes = Changes::between(file, &other, &names);
        black_box((report.to_string(), report.html(), changes.to_string(), changes.markdown()));
        let kernels = file.images.iter().flat_map(|image| &image.kernels);
        queries.extend(kernels.take(2).map(|kernel| format!("{}+0x30", kernel.name)));
    }
    let listing = show(open().and_then(|files| Report::of(files, &Inspect::default(), &reader)));
    black_box(listing.map(|report| (report.to_string(), report.json())));
    show(check_with(&["budgets".into()], &[path], &reader));
    let Some(file) = show(reader.open(path).and_then(|file| file.required())) else { return };
    show(dump::text(&file.images, Scope::default(), &reader.workers));
    if let [first, second, ..] = &file.images[..] {
        let [first, second] = [first, second].map(std::slice::from_ref);
        show(diff::text(first, second, Scope::default(), &reader.workers));
    }
    let Some(program) = show(Program::new(file, &Choice::default(), &reader)) else { return };
    for query in &queries {
        for answer in show(program.answer(query, &[])).into_iter().flatten() {
            black_box(answer.text(query));
        }
    }
}

/// `check`, with any script.
pub fn check(script: &[u8], image: &[u8]) {
    let disk = Disk::holding(&[(Path::new("image"), image), (Path::new("script"), script)]);
    let reader = Reader::new(&disk, NonZeroUsize::new(1));
    show(check_with(&["script".into()], &[Path::new("image")], &reader));
}

fn check_with(scripts: &[PathBuf], paths: &[&Path], reader: &Reader) -> Result<()> {
    let budgets = Budgets::read(scripts, &[], reader)?;
    let verdict = Verdict::of(reader.open_all(paths)?, &budgets, &Choice::default(), reader)?;
    black_box((verdict.to_string(), verdict.json()));
    Ok(())
}

/// `link`, with its map. Bitcode and PTX are errors.
pub fn link(line: &[u8], files: &Files) {
    thread_local! {
        /// Parsing takes longer than a small link. `None` for a line that fails without files.
        static PARSED: RefCell<HashMap<Vec<u8>, Option<Request>>> = RefCell::default();
    }
    let disk = Disk::holding(files);
    let run = |request: &Request| {
        let mut output = SmallOutput(Vec::new());
        let report =
            driver::link::link(request, &request.inputs, &disk, &NoTools, &mut output).report;
        black_box(Vec::from_iter(report.diagnostics.iter().map(ToString::to_string)));
        black_box(report.map.map(|map| (map.to_string(), map.to_json())));
    };
    PARSED.with_borrow_mut(|parsed| {
        if parsed.len() > MAX_KEPT_LINES {
            parsed.clear();
        }
        match parsed.entry(line.into()).or_insert_with(|| request(line, &Disk::default())) {
            Some(request) => run(request),
            None => request(line, &disk).iter().for_each(run),
        }
    });
}

fn request(line: &[u8], disk: &Disk) -> Option<Request> {
    let mut request = Request::default();
    show(request.apply_command_line(crate::flags::args::split_words(line), disk))?;
    request.options.threads = NonZeroUsize::new(1);
    Some(request)
}

/// The command line of the command that the first word names, and the text files that it reads.
pub fn command_line(line: &[u8], files: &Files) {
    let disk = Disk::holding(files);
    let mut words = crate::flags::args::split_words(line).into_iter();
    let (command, words) = (words.next().unwrap_or_default(), Vec::from_iter(words));
    match command.to_str().unwrap_or_default() {
        "link" => link(line.strip_prefix(b"link").unwrap_or_default(), files),
        "wrap" => drop(show(wrap_line(words, files, &disk))),
        "dlink" => drop(show(dlink_line(words, &disk))),
        "bundle" => drop(show(bundle_line(words, &disk))),
        "fatbin" => drop(show(args::parse::<fatbin::Options>(words, &disk))),
        "package" => {
            black_box(Vec::from_iter(words.iter().map(|it| ImageOption::parse(it).file().is_ok())));
            show(args::parse::<package::Options>(words, &disk));
        }
        "where" => drop(show(maps(&words, &disk))),
        _ => {}
    }
}

/// Also reads each of `files` as a host linker's script.
fn wrap_line(words: Vec<OsString>, files: &Files, disk: &Disk) -> Result<()> {
    let scripts = files.iter().map(|(_, text)| HostScript::parse(text));
    let (own, host) = partition(
        flags::args::expand_response_files(words, disk)?,
        flags::args::option_lookup(<wrap::Options as clap::CommandFactory>::command()),
    );
    black_box((Vec::from_iter(scripts), HostLine::parse(host)));
    let Some(options) = args::parse::<wrap::Options>(own, disk)? else { return Ok(()) };
    options.check()?;
    clang::apply(&options, options.device_compiler.iter().cloned(), &mut Request::default())
        .map(drop)
}

fn dlink_line(words: Vec<OsString>, disk: &Disk) -> Result<()> {
    let words = flags::args::expand_option_files(words, disk)?;
    let command = <dlink::Options as clap::CommandFactory>::command();
    let words = flags::nvcc::own_words(words, flags::args::option_lookup(command))?;
    let Some(options) = args::parse::<dlink::Options>(words, disk)? else { return Ok(()) };
    black_box((options.architectures()?, options.nvlink_words()));
    Ok(())
}

fn bundle_line(words: Vec<OsString>, disk: &Disk) -> Result<()> {
    let Some(options) = args::parse::<bundle::Options>(words, disk)? else { return Ok(()) };
    black_box(options.compression(&options.checked_targets()?));
    Ok(())
}

fn maps(queries: &[OsString], disk: &Disk) -> Result<()> {
    queries.iter().for_each(|name| drop(show(uri::open(Path::new(name), disk))));
    let reader = Reader::new(disk, NonZeroUsize::new(1));
    let maps = Maps::read(Path::new("maps"), Path::new("root"), None, disk)?;
    let process = Process::new(&maps, &reader);
    black_box(process.survey());
    queries.iter().try_for_each(|query| process.answer(&query.to_string_lossy()).map(drop))
}
