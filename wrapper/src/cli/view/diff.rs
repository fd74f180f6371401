use super::options::ScopeOptions;
use crate::cli::{Invocation, args, console};
use crate::inspect::{diff, images};
use crate::sys::Disk;
use gpuld_linker::Result;
use std::path::PathBuf;

/// The exit statuses of diff(1).
const DIFFERENT: i32 = 1;
const TROUBLE: i32 = 2;

/// Compare the device code of two files by meaning; exit with 0 if equal, 1 if not, 2 on trouble
#[derive(clap::Parser)]
#[command(name = "gpuld diff", after_help = "Example:\n  gpuld diff old.cubin new.cubin")]
pub struct Args {
    /// A code object or a cubin, or any file that holds some. What only it has is marked -
    a: PathBuf,
    /// Another. What only it has is marked +
    b: PathBuf,
    #[command(flatten)]
    scope: ScopeOptions,
}

pub fn run(invocation: Invocation) -> Result<()> {
    match are_equal(invocation) {
        Ok(true) => Ok(()),
        Ok(false) => std::process::exit(DIFFERENT),
        Err(errors) => {
            console::report(&errors.0);
            std::process::exit(TROUBLE)
        }
    }
}

fn are_equal(invocation: Invocation) -> Result<bool> {
    let disk = Disk::default();
    let Some(Args { a, b, scope }) = args::parse(invocation.args, &disk)? else { return Ok(true) };
    let text = diff::text(&images::require(&a, &disk)?, &images::require(&b, &disk)?, scope.get())?;
    if !text.is_empty() {
        console::print(format!("--- {}\n+++ {}\n{text}", a.display(), b.display()))?;
    }
    Ok(text.is_empty())
}
