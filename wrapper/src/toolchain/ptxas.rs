//! Compiles PTX with the user's own ptxas.

use crate::flags::link::{CodegenOptions, Request};
use crate::sys::process::{Scratch, Tool, find_program, is_executable};
use gpuld_formats::ptx::Header;
use gpuld_linker::input::codegen::Ptx;
use gpuld_linker::{Code, Diagnostic, Result};
use std::env;
use std::path::PathBuf;

pub fn assemble(ptx: Ptx, request: &Request) -> Result<Vec<u8>> {
    let Ptx { file, target, .. } = ptx;
    let Some(program) = find(&request.codegen) else {
        let message =
            format!("{file} has only PTX for {target}, and there is no ptxas to compile it");
        let help = format!(
            "pass --cuda-path=DIR or put ptxas on PATH, or compile the file with -arch={target}"
        );
        return Err(Diagnostic::error(Code::Tool, message).file(file).help(help).into());
    };
    run(program, ptx, request).map_err(|causes| {
        let message = format!("cannot compile the PTX of {file} for {target}");
        let error = Diagnostic::error(Code::Tool, message).file(file);
        causes.into_iter().fold(error, |error, cause| error.note(cause.message)).into()
    })
}

/// Where the options say or else, as nvcc's children do, on `PATH`.
fn find(options: &CodegenOptions) -> Option<PathBuf> {
    if let Some(path) = &options.ptxas {
        return [path.clone(), path.join("ptxas")].into_iter().find(|path| is_executable(path));
    }
    let in_toolkit = |toolkit: PathBuf| toolkit.join("bin/ptxas");
    let from_environment = ["CUDA_PATH", "CUDA_HOME"].into_iter().filter_map(env::var_os);
    (options.toolkit.clone().map(in_toolkit).into_iter())
        .chain(find_program("ptxas"))
        .chain(from_environment.map(PathBuf::from).map(in_toolkit))
        .find(|path| is_executable(path))
}

fn run(program: PathBuf, ptx: Ptx, request: &Request) -> Result<Vec<u8>> {
    let scratch = Scratch::new()?;
    // ptxas records its arguments in the cubin, so they must not name the temporary folder.
    scratch.write("input.ptx", &[ptx.text])?;
    let recorded =
        ptx.options.split_whitespace().filter(|&word| word != "--compile-only" && word != "-c");
    let mut tool = Tool::new("the PTX assembler", program);
    tool.args(["-c", &format!("-arch={}", ptx.target)]).args(recorded);
    tool.args(&request.codegen.ptxas_options);
    let debugs = request.options.cuda.debug
        && ptx.options.is_empty()
        && Header::read(ptx.text).is_some_and(|header| header.is_debug);
    tool.args(debugs.then_some("-g")).args(["input.ptx", "-o", "output.cubin"]);
    tool.run_in(&scratch, request.codegen.verbose)?;
    scratch.output("output.cubin", &tool)
}
