//! `gpuld slim`.

use super::{Invocation, args, console};
use crate::driver;
use crate::flags::slim::Options;
use crate::slim::Observer;
use crate::sys::{heap, jobs, mapped, write_like};
use gpuld_linker::base::text::Escaped;
use gpuld_linker::{Diagnostic, Result};
use std::io::{self, IsTerminal};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};

/// How much of a file's name the progress line shows, so that it does not wrap.
const MAX_NAME: usize = 50;
const CLEAR_LINE: &str = "\r\x1b[K";

/// Make an object, archive, program, library or wheel shorter by rewriting its device code
#[derive(clap::Parser)]
#[command(
    name = "gpuld slim",
    after_help = "Example:\n  gpuld slim libnccl.so.2 --arch=sm_90 -o small/libnccl.so.2"
)]
pub struct Args {
    file: PathBuf,
    /// Where the result goes; it may be the input
    #[arg(short, long, value_name = "FILE", required_unless_present = "dry_run")]
    output: Option<PathBuf>,
    /// Only print what would be saved
    #[arg(long)]
    dry_run: bool,
    /// Print the savings as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    options: Options,
}

pub fn run(Invocation { args, disk, .. }: Invocation) -> Result<()> {
    let Some(Args { file, output, dry_run, json, mut options }) = args::parse(args, disk)? else {
        return Ok(());
    };
    let output = output.filter(|_| !dry_run);
    // The work may take minutes, so a mistyped folder is found first.
    if let Some(output) = &output
        && let Err(error) = output.with_file_name(".").metadata()
    {
        return Err(Diagnostic::io("write", output, error).into());
    }
    let _tokens = jobs::claim(&mut options.threads);
    let (name, bytes) = (file.display().to_string(), disk.open(&file)?);
    let slimmed = driver::slim::slim(&name, bytes, &options, &Process::new())?;
    console::report(&slimmed.warnings);
    let report = if json { slimmed.summary.to_json() } else { slimmed.summary.to_string() };
    let contents = slimmed.bytes.as_deref().unwrap_or(bytes);
    match output {
        Some(output) if output == Path::new("-") => {
            console::trace(report.as_bytes());
            console::print(contents)
        }
        Some(output) => {
            write_like(&output, &[contents], &file).and_then(|()| console::print(report))
        }
        None => console::print(report),
    }
}

/// What only the command may do. Its line of progress on a terminal is gone when this is dropped.
struct Process {
    is_terminal: bool,
    percent: AtomicU64,
}

impl Process {
    fn new() -> Self {
        Self { is_terminal: io::stderr().is_terminal(), percent: u64::MAX.into() }
    }
}

impl Observer for Process {
    fn release_memory(&self) {
        mapped::release_pages();
        heap::release_freed_memory();
    }

    fn progress(&self, name: &str, done: u64, total: u64) {
        let percent = done * 100 / total.max(1);
        if self.is_terminal && self.percent.swap(percent, Ordering::Relaxed) != percent {
            let name = Escaped::text(name).to_string();
            let start = name.char_indices().rev().nth(MAX_NAME).map_or(0, |(start, _)| start);
            console::trace(
                format!("{CLEAR_LINE}slimming {}: {percent}%", &name[start..]).as_bytes(),
            );
        }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        if self.is_terminal {
            console::trace(CLEAR_LINE.as_bytes());
        }
    }
}
