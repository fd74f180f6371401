//! One device link.

use super::side_files::{self, SideFile};
use super::toolchain::Toolchain;
use crate::flags::link::{Reports, Request};
use crate::offload::across::nvcc::Waiting;
use gpuld_linker::base::output::reserve;
use gpuld_linker::base::workers::Workers;
use gpuld_linker::input::codegen::Arena;
use gpuld_linker::input::{InputFile, Vendor};
use gpuld_linker::resolve::bitcode::{Compilation, Openness};
use gpuld_linker::resolve::{self, Rules};
use gpuld_linker::{Code, Diagnostic, Files, Input, Output, Report, Result, Severity};
use std::borrow::Cow;

pub struct Linked {
    pub report: Report,
    /// The map and the explanations are there even if the link failed, when they are needed most.
    pub side_files: Vec<SideFile>,
}

/// Links `inputs`, which stand in for the request's own. `output` holds an image only if the report
/// has not failed.
pub fn link(
    request: &Request,
    inputs: &[Input],
    files: &dyn Files,
    toolchain: &dyn Toolchain,
    output: &mut dyn Output,
) -> Linked {
    let mut options = request.options.clone();
    options.amdgpu.dynamic.output_name = request.output().to_string_lossy().into_owned();
    // nvlink's statistics come from the map.
    options.explain.map |= request.reports.verbose && options.vendor == Some(Vendor::Cuda);
    options.explain.generated_code = request.codegen.emit.is_some();
    let codegen = toolchain.codegen(request);
    let mut report = gpuld_linker::link(inputs, &options, files, &*codegen, output);
    report.diagnostics.splice(..0, codegen.finish());
    if let Some(code) = &report.generated_code {
        let room = reserve(output, code.len() as u64).map(|(room, _)| room.copy_from_slice(code));
        report.diagnostics.extend(room.err().into_iter().flatten());
    } else if request.codegen.emit.is_some() && !report.failed() {
        let message = "there is no bitcode to emit code for, so the output is a linked image";
        report.diagnostics.push(Diagnostic::warning(Code::Usage, message));
    }
    report.diagnostics.splice(..0, request.idle_options(report.vendor));
    grade(&request.reports, &mut report.diagnostics);
    Linked { side_files: side_files::of_link(request, &report), report }
}

/// The request's inputs. In a link for nvcc's registration stub, those include the modules of the
/// shared libraries that wait for a device link.
pub fn with_libraries<'a>(
    request: &'a Request,
    files: &'a dyn Files,
) -> Result<(Waiting<'a>, Cow<'a, [Input<'a>]>)> {
    if request.reports.registration_file.is_none() || request.options.relocatable {
        return Ok((Waiting::default(), Cow::Borrowed(&request.inputs)));
    }
    let mut waiting = Waiting::find(&request.inputs, &request.options, files)?;
    grade(&request.reports, &mut waiting.warnings);
    let inputs = waiting.inputs(&request.inputs);
    Ok((waiting, inputs.into()))
}

/// Drops warnings or makes errors of them, as asked.
pub fn grade(reports: &Reports, diagnostics: &mut Vec<Diagnostic>) {
    if reports.no_warnings {
        diagnostics.retain(|diagnostic| diagnostic.severity == Severity::Error);
    } else if reports.fatal_warnings {
        diagnostics.iter_mut().for_each(|diagnostic| diagnostic.severity = Severity::Error);
    }
}

/// For a device that is the host's own processor, whose image the host linker links: the objects to
/// give it. Bitcode is compiled, and of the files that are linked on demand only the needed are left.
pub fn host_objects<'a>(
    request: &'a Request,
    files: Vec<InputFile<'a>>,
    toolchain: &dyn Toolchain,
    arena: &'a Arena,
) -> Result<Vec<InputFile<'a>>> {
    let (codegen, workers) = (&*toolchain.codegen(request), &Workers::new(None));
    let compilation = Compilation {
        vendor: Vendor::Amdgpu,
        openness: Openness::Shared,
        codegen,
        arena,
        explain: &Default::default(),
    };
    // Whether a second definition is an error is for the host linker to say.
    let mut rules = Rules { allow_multiple_definition: true, ..Rules::default() };
    let files =
        compilation.run(files, &mut rules, workers, &mut Report::default())?.unwrap_or_default();
    // Its only warnings are about the cache, and the host linker's result has no place for them.
    codegen.finish();
    let resolution = resolve::resolve(resolve::parse(files, workers)?, &rules, workers)?;
    Ok(resolution.objects.into_iter().map(|object| object.file).collect())
}
