//! Has the user's LLVM generate code from bitcode.
//!
//! `llvm-lto2` does exactly what lld would. Not every installation has it, so clang can stand in: it
//! joins the modules and optimizes them as one, which gives the same exports and slightly other code.

mod clang;
mod find;
mod job;
mod lto2;
mod partitions;
mod thin;

use super::ptxas;
use super::separate::{FIRST_WITH_RECORDS, OBJECT_LINKING};
use super::session::Session;
use super::step::is_lto2;
use crate::flags::link::Emit;
use crate::sys::process::Tool;
use gpuld_formats::names::demangle;
use gpuld_linker::base::workers::Workers;
use gpuld_linker::input::Vendor;
use gpuld_linker::input::codegen::{Module, Ptx, generated_name};
use gpuld_linker::{Code, Diagnostic, Errors, Result};
use job::{Job, ROLE, matching};
use std::path::{Path, PathBuf};

pub fn compile(
    modules: &[Module],
    vendor: Vendor,
    with_records: bool,
    session: &Session,
) -> Result<Vec<Vec<u8>>> {
    let mut job = Job::new(modules, vendor, session)?;
    let program = compiler(&job)?;
    // With a compiler that is too old to write records, the link warns of any LDS that it has to doubt.
    if with_records && find::version(&program) >= Some(FIRST_WITH_RECORDS) {
        job.options.llvm_option(OBJECT_LINKING);
    }
    let name = generated_name(modules.iter().map(|module| &module.file));
    let blame = |error: Diagnostic| error.note(format!("while making {name}"));
    let mut outputs = generate(&program, &job)
        .map_err(|errors| Errors(errors.into_iter().map(blame).collect()))?;

    let emit = job.options.emit;
    let is_ptx = job.is_nvptx() && emit.is_none();
    if emit == Some(Emit::Assembly) || (is_ptx && job.saves("prelink")) {
        save_outputs(&outputs, "s", &job)?;
    }
    if is_ptx {
        outputs = assemble(&outputs, &name, &job)?;
    }
    if emit.is_some() {
        return Ok(outputs);
    } else if job.saves("prelink") {
        save_outputs(&outputs, "o", &job)?;
    }
    let Some(lost) = job.lost_function(&outputs) else { return Ok(outputs) };
    let error = Tool::new(ROLE, program).failure(&format!("wrote no code for {}", demangle(lost)));
    Err(blame(error).into())
}

fn compiler(job: &Job) -> Result<PathBuf> {
    let program = find::compiler(job.options.llvm.as_deref(), job.modules)?;
    let Some(symbol) = clang::misbound_symbol(job).filter(|_| !is_lto2(&program)) else {
        return Ok(program);
    };
    let message = format!("the link redefines {}, which clang cannot be told", demangle(symbol));
    let help = "name an llvm-lto2 with --llvm, or compile the symbol's file without -flto";
    let error = Diagnostic::error(Code::Tool, message).symbol(symbol).help(help);
    Ok(find::beside(&program, "llvm-lto2").ok_or(error)?)
}

/// Runs the compiler, and saves the stages that are asked for.
fn generate(program: &Path, job: &Job) -> Result<Vec<Vec<u8>>> {
    let (files, pattern) = match (is_lto2(program), job.options.emit) {
        (true, Some(Emit::Bitcode)) => (lto2::generate(program, job)?, ".N.5.precodegen.bc"),
        (true, _) => (lto2::generate(program, job)?, ".N"),
        (false, _) => (clang::generate(program, job)?, ".N"),
    };
    for (ending, bytes) in job.saved_stages().flat_map(|(_, pattern)| matching(&files, pattern)) {
        job.session.save(ending, bytes)?;
    }
    match &matching(&files, pattern)[..] {
        [] => Err(Tool::new(ROLE, program).failure("wrote nothing").into()),
        outputs => Ok(outputs.iter().map(|(_, bytes)| bytes.to_vec()).collect()),
    }
}

fn save_outputs(outputs: &[Vec<u8>], extension: &str, job: &Job) -> Result<()> {
    outputs.iter().enumerate().try_for_each(|(index, bytes)| match index {
        0 => job.session.save(&format!(".lto.{extension}"), bytes),
        _ => job.session.save(&format!(".lto.{index}.{extension}"), bytes),
    })
}

fn assemble(texts: &[Vec<u8>], file: &str, job: &Job) -> Result<Vec<Vec<u8>>> {
    let session = job.session;
    let target = session.request.options.cuda.arch.or_else(|| job.processor.as_ref()?.parse().ok());
    let message = format!("cannot assemble {file} without knowing the architecture");
    let error = Diagnostic::error(Code::Usage, message).help("give it as in -arch sm_80");
    let (options, target) = (&format!("-O{}", job.level()), target.ok_or(error)?);
    let assemble = |text: &Vec<u8>| ptxas::assemble(Ptx { file, text, options, target }, session);
    Errors::gather(Workers::new(Some(session.threads())).map_slow(texts, assemble))
}
