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
use crate::flags::link::Request;
use crate::sys::{process::Tool, write_file};
use gpuld_formats::names::demangle;
use gpuld_linker::base::path::joined;
use gpuld_linker::input::Vendor;
use gpuld_linker::input::codegen::{Module, Ptx, generated_name};
use gpuld_linker::{Code, Diagnostic, Errors, Result};
use job::Job;

pub fn compile(
    modules: &[Module],
    vendor: Vendor,
    with_records: bool,
    request: &Request,
) -> Result<Vec<Vec<u8>>> {
    let changed = if with_records { asking_for_records(modules, request) } else { None };
    let request = changed.as_ref().unwrap_or(request);
    let job = Job::new(modules, vendor, request)?;
    let tool = command(&job)?;
    let name = generated_name(modules.iter().map(|module| &module.file));
    let blame = |error: Diagnostic| error.note(format!("while making {name}"));
    let mut outputs =
        job.run(&tool).map_err(|errors| Errors(errors.into_iter().map(blame).collect()))?;
    for (index, output) in outputs.iter_mut().enumerate() {
        let number = if index == 0 { String::new() } else { format!(".{index}") };
        let save = |extension, bytes: &[u8]| {
            let path = joined(request.output(), format!(".lto{number}.{extension}"));
            if request.codegen.save_temps { write_file(path.as_ref(), &[bytes]) } else { Ok(()) }
        };
        if job.is_nvptx() {
            save("s", output)?;
            *output = assemble(output, &name, &job, request)?;
        }
        save("o", output)?;
    }
    match job.lost_function(&outputs) {
        Some(lost) => {
            Err(blame(tool.failure(&format!("wrote no code for {}", demangle(lost)))).into())
        }
        None => Ok(outputs),
    }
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

fn command(job: &Job) -> Result<Tool> {
    let program = find::compiler(job.options.llvm.as_deref(), job.modules)?;
    if find::is_lto2(&program) {
        return Ok(lto2::command(program, job));
    }
    let Some(symbol) = clang::misbound_symbol(job) else { return clang::command(program, job) };
    let message = format!("the link redefines {}, which clang cannot be told", demangle(symbol));
    let error = Diagnostic::error(Code::Tool, message).symbol(symbol);
    let error =
        error.help("name an llvm-lto2 with --llvm, or compile the symbol's file without -flto");
    Ok(lto2::command(find::lto2_beside(&program).ok_or(error)?, job))
}

fn assemble(text: &[u8], file: &str, job: &Job, request: &Request) -> Result<Vec<u8>> {
    let target = request.options.cuda.arch.or_else(|| job.processor.as_ref()?.parse().ok());
    let message = format!("cannot assemble {file} without knowing the architecture");
    let error = Diagnostic::error(Code::Usage, message).help("give it as in -arch sm_80");
    let (options, target) = (&format!("-O{}", job.level()), target.ok_or(error)?);
    ptxas::assemble(Ptx { file, text, options, target }, request)
}
