//! Has the user's LLVM generate code from bitcode.
//!
//! `llvm-lto2` does exactly what lld would. Not every installation has it, so clang can stand in: it
//! joins the modules and optimizes them as one, which gives the same exports and slightly other code.

mod clang;
mod find;
mod job;
mod lto2;

use super::ptxas;
use super::separate::{FIRST_WITH_RECORDS, OBJECT_LINKING};
use crate::flags::link::{Emit, Request};
use crate::sys::{process::Tool, write_file};
use gpuld_formats::names::demangle;
use gpuld_linker::base::path::joined;
use gpuld_linker::input::Vendor;
use gpuld_linker::input::codegen::{Module, Ptx, generated_name};
use gpuld_linker::{Code, Diagnostic, Errors, Result};
use job::{Job, ROLE};
use std::path::PathBuf;

pub fn compile(
    modules: &[Module],
    vendor: Vendor,
    with_records: bool,
    request: &Request,
) -> Result<Vec<Vec<u8>>> {
    let changed = if with_records { asking_for_records(modules, request) } else { None };
    let request = changed.as_ref().unwrap_or(request);
    let job = Job::new(modules, vendor, request)?;
    let (program, options) = (compiler(&job)?, job.options);
    let name = generated_name(modules.iter().map(|module| &module.file));
    let blame = |error: Diagnostic| error.note(format!("while making {name}"));
    let generate = if find::is_lto2(&program) { lto2::generate } else { clang::generate };
    let mut outputs = generate(&program, &job)
        .map_err(|errors| Errors(errors.into_iter().map(blame).collect()))?;
    let save = |ending: &str, bytes: &[u8]| {
        write_file(joined(request.output(), ending).as_ref(), &[bytes])
    };
    job.stage_files().try_for_each(|(ending, bytes)| save(&ending, &bytes))?;

    for (index, output) in outputs.iter_mut().enumerate() {
        let stem = if index == 0 { ".lto".into() } else { format!(".lto.{index}") };
        let is_text = job.is_nvptx() && options.emit.is_none();
        if options.emit == Some(Emit::Assembly) || (is_text && job.saves("prelink")) {
            save(&format!("{stem}.s"), output)?;
        }
        if is_text {
            *output = assemble(output, &name, &job, request)?;
        }
        if options.emit.is_none() && job.saves("prelink") {
            save(&format!("{stem}.o"), output)?;
        }
    }
    let Some(lost) = job.lost_function(&outputs).filter(|_| options.emit.is_none()) else {
        return Ok(outputs);
    };
    let error = Tool::new(ROLE, program).failure(&format!("wrote no code for {}", demangle(lost)));
    Err(blame(error).into())
}

/// `None` if the compiler is too old to write records. The link then warns of any LDS that it has to doubt.
fn asking_for_records(modules: &[Module], request: &Request) -> Option<Request> {
    let program = find::compiler(request.codegen.llvm.as_deref(), modules).ok()?;
    let is_new = find::version(&program)? >= FIRST_WITH_RECORDS;
    (is_new && !request.codegen.has_llvm_option(OBJECT_LINKING)).then(|| {
        let mut request = request.clone();
        request.codegen.llvm_options.push(format!("-{OBJECT_LINKING}"));
        request
    })
}

fn compiler(job: &Job) -> Result<PathBuf> {
    let program = find::compiler(job.options.llvm.as_deref(), job.modules)?;
    let Some(symbol) = clang::misbound_symbol(job).filter(|_| !find::is_lto2(&program)) else {
        return Ok(program);
    };
    let message = format!("the link redefines {}, which clang cannot be told", demangle(symbol));
    let help = "name an llvm-lto2 with --llvm, or compile the symbol's file without -flto";
    let error = Diagnostic::error(Code::Tool, message).symbol(symbol).help(help);
    Ok(find::lto2_beside(&program).ok_or(error)?)
}

fn assemble(text: &[u8], file: &str, job: &Job, request: &Request) -> Result<Vec<u8>> {
    let target = request.options.cuda.arch.or_else(|| job.processor.as_ref()?.parse().ok());
    let message = format!("cannot assemble {file} without knowing the architecture");
    let error = Diagnostic::error(Code::Usage, message).help("give it as in -arch sm_80");
    let (options, target) = (&format!("-O{}", job.level()), target.ok_or(error)?);
    ptxas::assemble(Ptx { file, text, options, target }, request)
}
