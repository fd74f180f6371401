//! Has the user's nvlink optimize LTO IR, which nothing else can read.

use super::session::{Caller, Session};
use super::step::Step;
use crate::sys::process::{real_program, real_program_in};
use gpuld_formats::{FileKind, archive};
use gpuld_linker::Result;
use gpuld_linker::base::path::joined;
use gpuld_linker::input::codegen::LtoProgram;
use std::env;
use std::path::PathBuf;

pub fn optimize(program: LtoProgram, session: &Session) -> Result<Vec<u8>> {
    let (request, options) = (&session.request, session.options());
    let first = program.files[0];
    let Some(nvlink) = find(session) else {
        let message = format!("{first} holds LTO IR, and there is no CUDA toolkit to optimize it");
        return Err(session
            .not_found(message, "nvlink", "compile without -dlto")
            .file(first)
            .into());
    };
    let nvvm = options.nvvm.clone().unwrap_or_else(|| nvlink.with_file_name("../nvvm"));
    let nvvm = std::path::absolute(&nvvm).unwrap_or(nvvm);
    let mut step =
        Step { library_root: Some(nvvm.clone()), ..Step::new("the LTO compiler", nvlink) };
    let tool = &mut step.tool;
    tool.args([&format!("-arch={}", program.target), "-dlto", "--emit-ptx", "-o", "output.ptx"]);
    tool.arg(joined("-nvvmpath=", nvvm)).args(&options.nvvm_options);
    tool.args(program.is_partial.then_some("-r"));
    tool.args(program.has_other_users.then_some("--ignore-host-info"));
    let cuda = &request.options.cuda;
    tool.args(cuda.kernels_used.iter().map(|name| format!("--kernels-used={name}")));
    tool.args(cuda.variables_used.iter().map(|name| format!("--variables-used={name}")));
    tool.args(cuda.debug.then_some("-g"));
    for (index, file) in program.files.iter().chain(&program.plain).enumerate() {
        // nvlink goes by the name, and its messages show it.
        let origin = file.member.map_or(file.path.to_string_lossy(), String::from_utf8_lossy);
        let stem =
            origin.rsplit('/').next().unwrap_or_default().split('.').next().unwrap_or_default();
        let stem = String::from_iter(stem.chars().filter(char::is_ascii_alphanumeric).take(64));
        let extension = match file.kind {
            FileKind::HostElf => "o",
            FileKind::Fatbin => "fatbin",
            FileKind::Cubin => "cubin",
            FileKind::Bitcode => continue,
            _ => "ptx",
        };
        step.input(format!("{index}-{stem}.{extension}"), file.bytes);
    }
    let library;
    if let Some(runtime) = program.runtime.first() {
        let members = program
            .runtime
            .iter()
            .map(|file| (file.member.unwrap_or_default().into(), file.bytes.into()));
        library = runtime.blame(archive::write(members.collect()))?.join();
        step.inputs.push(("libcudadevrt.a".into(), &library));
        step.tool.args(["-L.", "-lcudadevrt"]);
    }
    let ptx = session.run_for(&step, "output.ptx")?;
    if options.save_temps {
        session.save(".lto.s", &ptx)?;
    }
    Ok(ptx)
}

/// In the toolkit that the options name or that nvcc runs from, and else as ptxas is found.
fn find(session: &Session) -> Option<PathBuf> {
    let options = session.options();
    let in_toolkit = |toolkit: PathBuf| real_program_in(&toolkit.join("bin"), "nvlink");
    if session.caller == Caller::Library {
        return in_toolkit(options.toolkit.clone()?);
    }
    let ptxas = options.ptxas.as_deref();
    let mut beside_ptxas = ptxas.into_iter().flat_map(|path| path.ancestors().take(2));
    let mut from_environment = ["CUDA_PATH", "CUDA_HOME"].into_iter().filter_map(env::var_os);
    (beside_ptxas.find_map(|folder| real_program_in(folder, "nvlink")))
        .or_else(|| in_toolkit(options.toolkit.clone()?))
        .or_else(|| real_program("nvlink"))
        .or_else(|| from_environment.find_map(|toolkit| in_toolkit(toolkit.into())))
}
