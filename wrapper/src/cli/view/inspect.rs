use crate::cli::{Invocation, args, console};
use crate::inspect::Report;
use crate::sys::{Disk, write_through};
use gpuld_linker::Result;
use std::path::PathBuf;

/// List the device images in a file, with their kernels, resources and sizes
#[derive(clap::Parser)]
#[command(
    name = "gpuld inspect",
    after_help = "Examples:\n  gpuld inspect libkernels.so\n  gpuld inspect --html libkernels.so -o sizes.html"
)]
pub struct Args {
    /// An executable, library, archive, object, bundle, offload binary, fatbin or bare image
    file: PathBuf,
    /// Write JSON
    #[arg(long)]
    json: bool,
    /// Write one self-contained web page with a treemap of the sizes
    #[arg(long, conflicts_with = "json")]
    html: bool,
    /// Write to this file and not to standard output
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
}

pub fn run(invocation: Invocation) -> Result<()> {
    let disk = Disk::default();
    let Some(args) = args::parse::<Args>(invocation.args, &disk)? else { return Ok(()) };
    let report = Report::of(&args.file, &disk)?;
    console::report(&report.warnings);
    let text = match (args.json, args.html) {
        (true, _) => report.json(),
        (_, true) => report.html(),
        _ => report.to_string(),
    };
    match args.output {
        Some(path) => write_through(&path, &[text.as_bytes()]),
        None => console::print(text),
    }
}
