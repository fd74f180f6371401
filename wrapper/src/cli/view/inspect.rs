use crate::cli::{Invocation, args, console};
use crate::flags::view::Inspect;
use crate::inspect::images::Reader;
use crate::inspect::report::Report;
use crate::sys::Disk;
use gpuld_linker::Result;
use std::path::PathBuf;

const EXAMPLES: &str = "Examples:
  gpuld inspect --summary libkernels.so
  gpuld inspect --arch sm_90 --name gemm --top 10 --sort registers package.whl
  gpuld inspect --html libkernels.so -o sizes.html";

/// List the device images in files, with their kernels, resources and sizes
#[derive(clap::Parser)]
#[command(name = "gpuld inspect", after_help = EXAMPLES)]
pub struct Args {
    /// Executables, libraries, wheels, archives, objects, containers or bare images
    #[arg(value_name = "FILE", required = true)]
    files: Vec<PathBuf>,
    #[command(flatten)]
    options: Inspect,
    /// Write JSON
    #[arg(long)]
    json: bool,
    /// Write one self-contained web page with a treemap of the sizes
    #[arg(long, conflicts_with_all = ["json", "summary", "sort"])]
    html: bool,
    /// Write to this file and not to standard output
    #[arg(short, long, value_name = "FILE", default_value = "-", hide_default_value = true)]
    output: PathBuf,
}

pub fn run(invocation: Invocation) -> Result<()> {
    let disk = Disk::default();
    let Some(args) = args::parse::<Args>(invocation.args, &disk)? else { return Ok(()) };
    let reader = Reader::new(&disk, args.options.threads.limit);
    let report = Report::of(reader.open_all(&args.files)?, &args.options, &reader)?;
    console::report(&report.warnings);
    let text = match (args.json, args.html) {
        (true, _) => report.json(),
        (_, true) => report.html(),
        _ => report.to_string(),
    };
    console::write(&args.output, &[text.as_bytes()])
}
