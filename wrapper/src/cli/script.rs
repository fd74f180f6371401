//! `gpuld script`

use super::{Invocation, args, console};
use crate::sys::Disk;
use gpuld_linker::Result;

/// Print the default linker script. Linking with it gives the same bytes as linking without it
#[derive(clap::Parser)]
#[command(
    name = "gpuld script",
    after_help = "Example:\n  gpuld script --target amdgpu > device.ld\n  gpuld link -shared -T device.ld a.o -o a.hsaco"
)]
pub struct Arguments {
    /// Whose script
    #[arg(long)]
    target: Target,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Target {
    Amdgpu,
    Cuda,
}

pub fn run(invocation: Invocation) -> Result<()> {
    let Some(Arguments { target }) = args::parse(invocation.args, &Disk::default())? else {
        return Ok(());
    };
    console::print(match target {
        Target::Amdgpu => gpuld_linker::amdgpu::DEFAULT_SCRIPT,
        Target::Cuda => gpuld_linker::cuda::DEFAULT_SCRIPT,
    })
}
