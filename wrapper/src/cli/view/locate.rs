//! `gpuld where`.

use crate::cli::{Invocation, args, console};
use crate::flags::view::{Locate, number};
use crate::inspect::images::Reader;
use crate::inspect::locate::{Answer, Maps, Process, Program, uri};
use crate::sys::Disk;
use gpuld_linker::base::text;
use gpuld_linker::{Diagnostic, Errors, Result};
use std::ffi::OsString;
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};

const USAGE: &str = "gpuld where [OPTIONS] FILE [PLACE]...
       gpuld where [OPTIONS] --maps MAPS|--pid PID [FILE] [ADDRESS]...";
const EXAMPLES: &str = "Examples:
  gpuld where kernels.hsaco 0x1e04
  gpuld where kernels.cubin saxpy+0x20
  gpuld where 'file:///lib/libk.so#offset=0x2000&size=9040' 0x1e04
  gpuld where --pid 4242
  gpuld where --maps saved.maps my-copy/libapp.so 0x7f3a5c001000";

/// Turn an address into a section, a symbol, a source line and the functions inlined there
#[derive(clap::Parser)]
#[command(name = "gpuld where", override_usage = USAGE, after_help = EXAMPLES)]
pub struct Args {
    /// A file, then places such as 0x1e04 or NAME+0x20; with none or -, standard input has them
    #[arg(value_name = "FILE, PLACE", required_unless_present_any = ["maps", "pid"])]
    words: Vec<OsString>,
    #[command(flatten)]
    options: Locate,
    /// Explain addresses, or else all mappings, by a copy of /proc/PID/maps
    #[arg(long, conflicts_with_all = ["pid", "base", "image", "arch"])]
    maps: Option<PathBuf>,
    /// The same for a running process
    #[arg(long, conflicts_with_all = ["base", "image", "arch"])]
    pid: Option<u32>,
    /// Write one line of JSON for each answer
    #[arg(long)]
    json: bool,
}

pub fn run(invocation: Invocation) -> Result<()> {
    let disk = Disk::default();
    let Some(args) = args::parse::<Args>(invocation.args, &disk)? else { return Ok(()) };
    let mut printer =
        Printer { json: args.json, pending: String::new(), errors: Errors::default() };
    let reader = &Reader::new(&disk, args.options.threads.limit);
    let folder = args.pid.map(|pid| PathBuf::from(format!("/proc/{pid}")));
    match (&args.maps, folder) {
        (Some(maps), _) => in_process(maps, Path::new("/"), &args.words, &mut printer, reader)?,
        // The process may be in a container, with other files under the same paths.
        (_, Some(process)) => in_process(
            &process.join("maps"),
            &process.join("root"),
            &args.words,
            &mut printer,
            reader,
        )?,
        _ => {
            let Locate { base, choice, .. } = &args.options;
            let (path, bytes) = uri::open(Path::new(&args.words[0]), &disk)?;
            let program = Program::new(reader.search(&path, bytes)?, choice, reader)?;
            printer.answer_all(&args.words[1..], |query| program.answer(query, base))?;
        }
    }
    printer.flush()?;
    printer.errors.check()
}

fn in_process(
    maps: &Path,
    root: &Path,
    words: &[OsString],
    printer: &mut Printer,
    reader: &Reader,
) -> Result<()> {
    let is_file = |word: &&OsString| *word != "-" && word.to_str().and_then(number).is_none();
    let copy = words.first().filter(is_file).map(Path::new);
    let maps = Maps::read(maps, root, copy, reader.files)?;
    let process = Process::new(&maps, reader);
    let addresses = &words[usize::from(copy.is_some())..];
    if !addresses.is_empty() {
        return printer.answer_all(addresses, |query| process.answer(query));
    }
    for (range, answer) in process.survey() {
        printer.print(&format!("{:#x}-{:#x}", range.start, range.end), &answer);
    }
    Ok(())
}

/// A question without an answer does not stop the others, but it fails the run.
struct Printer {
    json: bool,
    pending: String,
    errors: Errors,
}

impl Printer {
    fn answer_all(
        &mut self,
        queries: &[OsString],
        ask: impl Fn(&str) -> Result<Vec<Answer>>,
    ) -> Result<()> {
        if !queries.is_empty() && queries != ["-"] {
            queries.iter().for_each(|query| self.answer(&query.to_string_lossy(), &ask, false));
            return Ok(());
        }
        let mut input = BufReader::new(text::reader(std::io::stdin()));
        let failed = |error| Diagnostic::io("read", Path::new("standard input"), error);
        let mut unread = Vec::new();
        loop {
            let arrived = input.fill_buf().map_err(failed)?;
            let (length, last_break) = (arrived.len(), memchr::memrchr2(b'\n', b'\r', arrived));
            let complete = if length == 0 {
                unread.len()
            } else {
                last_break.map_or(0, |at| unread.len() + at)
            };
            unread.extend_from_slice(arrived);
            input.consume(length);
            let lines = String::from_utf8_lossy(&unread[..complete]);
            for query in lines.split(['\n', '\r']).map(str::trim).filter(|query| !query.is_empty())
            {
                self.answer(query, &ask, true);
            }
            unread.drain(..complete);
            // A program that sends one address at a time waits for each answer.
            if !self.flush()? || length == 0 {
                return Ok(());
            }
        }
    }

    /// In a stream even a failure gets a line, so that answers stay in step with questions.
    fn answer(&mut self, query: &str, ask: impl Fn(&str) -> Result<Vec<Answer>>, is_stream: bool) {
        match ask(query) {
            Ok(answers) => answers.iter().for_each(|answer| self.print(query, answer)),
            Err(errors) => {
                if is_stream || self.json {
                    self.print(query, &Answer::failure(&errors));
                }
                self.errors.0.extend(errors);
            }
        }
    }

    fn print(&mut self, query: &str, answer: &Answer) {
        self.pending += &if self.json { answer.json(query) } else { answer.text(query) };
    }

    /// Returns whether there is still a reader.
    fn flush(&mut self) -> Result<bool> {
        console::print_more(std::mem::take(&mut self.pending))
    }
}
