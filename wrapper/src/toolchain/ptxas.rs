//! Compiles PTX with the user's own ptxas.

use super::session::Session;
use super::step::Step;
use crate::driver::NoTools;
use crate::flags::link::CodegenOptions;
use crate::sys::process::{find_program, is_executable, started_from};
use gpuld_formats::ptx::source_files;
use gpuld_linker::base::path::os_str;
use gpuld_linker::input::codegen::Ptx;
use gpuld_linker::{Code, Codegen, Diagnostic, Result};
use std::env;
use std::path::PathBuf;

pub fn assemble(ptx: Ptx, session: &Session) -> Result<Vec<u8>> {
    if !session.may_run(&session.options().ptxas) {
        return NoTools.assemble_ptx(ptx);
    }
    let Ptx { file, target, .. } = ptx;
    let Some(program) = find(session.options()) else {
        let message =
            format!("{file} has only PTX for {target}, and there is no ptxas to compile it");
        let otherwise = format!("compile the file with -arch={target}");
        return Err(session.not_found(message, "ptxas", &otherwise).file(file).into());
    };
    run(program, ptx, session).map_err(|causes| {
        let message = format!("cannot compile the PTX of {file} for {target}");
        let error = Diagnostic::error(Code::Tool, message).file(file);
        let lines =
            causes.into_iter().flat_map(|cause| [vec![cause.message], cause.notes].concat());
        lines.fold(error, Diagnostic::note).into()
    })
}

/// Where the options say, in the overlay that we were started from, or else on `PATH`.
fn find(options: &CodegenOptions) -> Option<PathBuf> {
    if let Some(path) = &options.ptxas {
        return [path.clone(), path.join("ptxas")].into_iter().find(|path| is_executable(path));
    }
    let in_toolkit = |toolkit: PathBuf| toolkit.join("bin/ptxas");
    let from_environment = ["CUDA_PATH", "CUDA_HOME"].into_iter().filter_map(env::var_os);
    (options.toolkit.clone().map(in_toolkit).into_iter())
        .chain(started_from("nvlink").map(|overlay| overlay.join("ptxas")))
        .chain(find_program("ptxas"))
        .chain(from_environment.map(PathBuf::from).map(in_toolkit))
        .find(|path| is_executable(path))
}

fn run(program: PathBuf, ptx: Ptx, session: &Session) -> Result<Vec<u8>> {
    let (request, mut step) = (&session.request, Step::new("the PTX assembler", program));
    let recorded =
        ptx.options.split_whitespace().filter(|&word| word != "--compile-only" && word != "-c");
    let tool = step.tool.args(["-c", &format!("-arch={}", ptx.target)]).args(recorded);
    tool.args(&request.codegen.ptxas_options);
    // As under nvlink, a link for debugging compiles for debugging; but ptxas cannot do that and optimize.
    let mut words = ptx
        .options
        .split_whitespace()
        .chain(request.codegen.ptxas_options.iter().map(String::as_str));
    let debugs = request.options.cuda.debug
        && !words.any(|word| ["-g", "-O1", "-O2", "-O3"].contains(&word));
    tool.args(debugs.then_some("-g"));
    // A line table has the size and the time of each source, by which a debugger notices an edit.
    step.stamped.extend(source_files(ptx.text).map(|path| os_str(path).into()));
    // ptxas records its arguments in the cubin, so these names must never change.
    step.input("input.ptx", ptx.text).args(["-o", "output.cubin"]);
    session.run_for(&step, "output.cubin")
}
