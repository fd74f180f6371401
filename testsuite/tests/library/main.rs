//! The library, from Rust and C. What it makes is compared with the executable's output,
//! which the other tests compare with the reference tools'.

mod dlink;
mod foreign;
mod link;
mod pack;
mod stack;
mod toolchain;
mod view;
mod wrap;

use gpuld::{Code, Error, Input, Options, Output};
use gpuld_testsuite::{Sandbox, case_path};
use std::path::PathBuf;

const AMDGPU: &str = "kernel.o scale.o";
const NVIDIA: &str = "kernel.cubin scale.cubin";

type Operation = fn(&[Input], &Options) -> Result<Output, Error>;

fn wrapper_path(relative: &str) -> PathBuf {
    case_path("../../wrapper").join(relative)
}

/// Holds the bundled example.
fn saxpy() -> Sandbox {
    Sandbox::copy_of(wrapper_path("examples/saxpy"))
}

fn flags(line: &str) -> Options {
    Options::new().flags(line.split_whitespace()).unwrap()
}

/// Calls the library on the contents of files, whose names are separated by spaces.
fn call(
    operation: Operation,
    sandbox: &Sandbox,
    names: &str,
    options: &Options,
) -> Result<Output, Error> {
    let files: Vec<_> = names.split_whitespace().map(|name| (name, sandbox.read(name))).collect();
    operation(&Vec::from_iter(files.iter().map(|(name, bytes)| Input::new(name, bytes))), options)
}

/// What the executable writes, given a line that lacks only its output.
fn command_output(sandbox: &Sandbox, line: &str) -> Vec<u8> {
    sandbox.gpuld(&format!("{line} -o expected")).succeeds();
    sandbox.read("expected")
}

#[track_caller]
fn assert_fails<T: std::fmt::Debug>(result: Result<T, Error>, code: Code, part: &str) {
    let error = result.unwrap_err();
    assert!(error.diagnostics().iter().any(|found| found.code() == code), "not {code:?}: {error}");
    assert!(error.to_string().contains(part), "does not say {part:?}: {error}");
}
