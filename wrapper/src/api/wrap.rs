//! The offload pipeline with every step in memory.

use super::{Error, Input, Options, Output, require_any};
use crate::cli::{Outcome, Schedule, combine, outcome};
use crate::driver::{self, NoTools};
use crate::offload::{self, HostInputs, Job, Plan, Target};
use crate::sys::Disk;
use gpuld_formats::{FileKind, bundle};
use gpuld_linker::base::workers::Workers;
use gpuld_linker::input::{self, InputFile, Vendor};
use gpuld_linker::{Code, Diagnostic, Errors, Extraction, Result};
use std::num::NonZeroUsize;
use std::path::Path;

/// Links the device code in host objects and archives from `clang --offload-new-driver`, once for
/// each target, as `gpuld wrap --emit-object` does.
///
/// The result is a relocatable object for the inputs' host, x86-64 or AArch64, which registers the
/// linked code with the HIP, CUDA or OpenMP runtime. Give it to the host linker before the inputs.
/// Device code that is LLVM bitcode or PTX, or is for the host's own processor, needs another
/// tool and is an error.
pub fn wrap(inputs: &[Input], options: &Options) -> std::result::Result<Output, Error> {
    let (object, mut warnings) = registration_object(inputs, options).map_err(Error::new)?;
    driver::link::grade(&options.request().reports, &mut warnings);
    Output::conclude(object, warnings, None)
}

fn registration_object(inputs: &[Input], options: &Options) -> Outcome<Vec<u8>> {
    require_any(inputs)?;
    let files = Errors::gather(inputs.iter().map(|input| open(input, options)))?.concat();
    let inputs = HostInputs { files, ..HostInputs::default() };
    let settings = offload::Options {
        collects_garbage: true,
        compression: options.compress.then(bundle::Compression::default),
        ..offload::Options::default()
    };
    let (arena, workers) = (Disk::default(), Workers::new(options.request().options.threads));
    let plan = Plan::new(&inputs, &settings, &arena, &workers)?;
    if plan.jobs.is_empty() {
        refuse_nvcc_objects(&inputs.files)?;
    }
    let (images, link_warnings) = link_all(&plan, options)?;
    let object =
        plan.object(plan.containers(&Vec::from_iter(images.iter().map(Vec::as_slice)))?)?;
    Ok((object.contents.join().into_owned(), [plan.warnings.clone(), link_warnings].concat()))
}

fn open<'a>(input: &Input<'a>, options: &'a Options) -> Result<Vec<InputFile<'a>>> {
    use FileKind::{Archive, Bitcode, HostElf, OffloadBinary};
    if !matches!(FileKind::of(input.bytes), HostElf | Archive | Bitcode | OffloadBinary) {
        return Err(input.wrong_kind("a host object or an archive"));
    }
    input::open(Path::new(input.name).into(), input.bytes, Extraction::Usual, &options.files)
}

/// They register themselves in another way, so the object would leave their code out in silence.
fn refuse_nvcc_objects(files: &[InputFile]) -> Result<()> {
    for file in files {
        if !offload::dlink::architectures(std::slice::from_ref(file))?.is_empty() {
            let error = Diagnostic::error(Code::Unsupported, format!("{file} is from nvcc -dc"));
            return Err(error.file(file).help("link its device code with gpuld dlink").into());
        }
    }
    Ok(())
}

fn link_all(plan: &Plan, options: &Options) -> Outcome<Vec<Vec<u8>>> {
    let bytes = plan.jobs.iter().flat_map(|job| &job.files).map(|file| file.bytes.len()).sum();
    let schedule = Schedule { at_once: None, threads: options.request().options.threads, bytes };
    combine(schedule.run(plan.jobs.iter().collect(), |job: &Job, threads| {
        (job.target, link(job, options, threads).map_err(|errors| plan.explain(job, errors)))
    }))
}

fn link(job: &Job, options: &Options, threads: NonZeroUsize) -> Outcome<Vec<u8>> {
    let mut request = options.request();
    let linker = &mut request.options;
    linker.threads = Some(threads);
    linker.amdgpu.symbols.report_undefined.get_or_insert(true);
    (linker.vendor, linker.cuda.arch) = match job.target {
        Target::Amdgpu(_) => (Some(Vendor::Amdgpu), None),
        Target::Nvptx(arch) => (Some(Vendor::Cuda), arch),
        Target::Host(host) => {
            let message = format!("device code for {host} needs the host's linker");
            let error = Diagnostic::error(Code::Unsupported, message);
            return Err(error.help("run the gpuld wrap command").into());
        }
    };
    let inputs: Vec<_> = job.inputs().chain(request.inputs.iter().cloned()).collect();
    let mut image = Vec::new();
    let report = driver::link::link(&request, &inputs, &options.files, &NoTools, &mut image).report;
    let linked = outcome(image, report)?;
    job.check(&linked.0)?;
    Ok(linked)
}
