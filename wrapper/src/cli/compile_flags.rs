//! `gpuld flags`

use super::{Invocation, args, console};
use crate::sys::Disk;
use crate::toolchain::separate::{self, Separate};
use gpuld_linker::Result;
use std::path::PathBuf;

/// Print the options with which a compiler makes objects for gpuld, on one line
#[derive(clap::Parser)]
#[command(
    name = "gpuld flags",
    after_help = "Example:\n  hipcc $(gpuld flags --separate hipcc) -c kernel.hip"
)]
pub struct Arguments {
    /// Compile HIP to machine code one file at a time, with this clang, amdclang or hipcc
    #[arg(long, value_name = "COMPILER")]
    separate: PathBuf,
}

pub fn run(invocation: Invocation) -> Result<()> {
    let Some(Arguments { separate: compiler }) = args::parse(invocation.args, &Disk::default())?
    else {
        return Ok(());
    };
    let Separate { options, warnings } = separate::options(&compiler)?;
    console::report(&warnings);
    console::print(options.join(" ") + "\n")
}
