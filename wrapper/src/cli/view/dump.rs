use super::shared::ScopeOptions;
use crate::cli::{Invocation, args, console};
use crate::inspect::dump;
use crate::inspect::images::Reader;
use crate::sys::Disk;
use gpuld_linker::Result;
use std::path::PathBuf;

/// Print device code as canonical text: files that are equal by meaning print alike
#[derive(clap::Parser)]
#[command(name = "gpuld dump", after_help = "Example:\n  gpuld dump kernels.hsaco > kernels.snap")]
pub struct Args {
    /// A code object or a cubin, or any file that holds some
    file: PathBuf,
    #[command(flatten)]
    scope: ScopeOptions,
}

pub fn run(invocation: Invocation) -> Result<()> {
    let disk = Disk::default();
    let Some(Args { file, scope }) = args::parse(invocation.args, &disk)? else { return Ok(()) };
    let reader = Reader::new(&disk, None);
    let file = reader.open(&file)?.required()?;
    console::print(dump::text(&file.images, scope.get(), &reader.workers)?)
}
