use super::shared::conclude;
use crate::cli::{Invocation, args, console};
use crate::flags::view::Check;
use crate::inspect::check::{Budgets, Verdict};
use crate::inspect::images::Reader;
use crate::sys::Disk;
use gpuld_linker::Result;
use std::path::PathBuf;

/// Apply a linker script's assertions to finished files; exit with 0 if all hold, 1 if not, 2 on trouble
#[derive(clap::Parser)]
#[command(name = "gpuld check", after_help = "Example:\n  gpuld check -T budgets.ld libkernels.so")]
pub struct Args {
    /// Any files that gpuld inspect reads
    #[arg(value_name = "FILE", required = true)]
    files: Vec<PathBuf>,
    #[command(flatten)]
    options: Check,
    /// Write JSON
    #[arg(long)]
    json: bool,
}

pub fn run(invocation: Invocation) -> Result<()> {
    conclude(passes(invocation))
}

fn passes(invocation: Invocation) -> Result<bool> {
    let disk = Disk::default();
    let Some(Args { files, options, json }) = args::parse(invocation.args, &disk)? else {
        return Ok(true);
    };
    let reader = Reader::new(&disk, options.threads.limit);
    let budgets = Budgets::read(&options.scripts, &options.library_paths, &reader)?;
    let verdict = Verdict::of(reader.open_all(&files)?, &budgets, &options.choice, &reader)?;
    console::report(&verdict.warnings);
    console::print(if json { verdict.json() } else { verdict.to_string() })?;
    Ok(verdict.passed)
}
