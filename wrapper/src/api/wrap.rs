//! The offload pipeline with every step in memory.

use super::{Error, Input, Options, Output, on_own_stack, require_any};
use crate::driver;
use crate::driver::wrap::Request;
use crate::offload::Compression;
use gpuld_formats::elf::Elf;
use gpuld_formats::embedded::Holds;
use gpuld_formats::{FileKind, bundle};
use gpuld_linker::input::{self, InputFile};
use gpuld_linker::{Code, Diagnostic, Errors, Extraction, Result};
use std::path::Path;

/// Links the device code in host objects and archives from `clang --offload-new-driver`, once for
/// each target, as `gpuld wrap --emit-object` does.
///
/// The result is a relocatable object for the inputs' host, x86-64 or AArch64, which registers the
/// linked code with the HIP, CUDA or OpenMP runtime. Give it to the host linker before the inputs.
/// LLVM bitcode and PTX need a [`Toolchain`](super::Toolchain). Device code for the host's own
/// processor or for SPIR-V is an error.
pub fn wrap(inputs: &[Input], options: &Options) -> std::result::Result<Output, Error> {
    on_own_stack(|| {
        let objects = open_all(inputs, options).map_err(Error::new)?;
        let level = bundle::Compression::default().level;
        let compression = options.compress.then_some(Compression { version: None, level });
        let mut request =
            Request { objects, link: options.request(), compression, ..Request::default() };
        request.options.emit_object = true;
        Output::delivered(&options.files, options, |environment| {
            driver::wrap::wrap(&request, environment)
        })
    })
}

fn open_all<'a>(inputs: &[Input<'a>], options: &'a Options) -> Result<Vec<InputFile<'a>>> {
    require_any(inputs)?;
    let files = Errors::gather(inputs.iter().map(|input| open(input, options)))?.concat();
    refuse_nvcc_objects(&files)?;
    Ok(files)
}

fn open<'a>(input: &Input<'a>, options: &'a Options) -> Result<Vec<InputFile<'a>>> {
    use FileKind::{Archive, Bitcode, HostElf, OffloadBinary};
    if !matches!(FileKind::of(input.bytes), HostElf | Archive | Bitcode | OffloadBinary) {
        return Err(input.wrong_kind("a host object or an archive"));
    }
    input::open(Path::new(input.name).into(), input.bytes, Extraction::Usual, &options.files)
}

/// They register themselves in another way, so on their own they would give an empty object in silence.
fn refuse_nvcc_objects(files: &[InputFile]) -> Result<()> {
    let holds = |file: &InputFile, kind: Holds| {
        Elf::parse(file.bytes).is_ok_and(|object| kind.in_file(&object).next().is_some())
    };
    let is_for_wrap =
        |file: &InputFile| file.kind != FileKind::HostElf || holds(file, Holds::UnlinkedImages);
    match files.iter().find(|file| holds(file, Holds::NvccModules)) {
        Some(file) if !files.iter().any(is_for_wrap) => {
            let error = Diagnostic::error(Code::Unsupported, format!("{file} is from nvcc -dc"));
            Err(error.file(file).help("link its device code with gpuld dlink").into())
        }
        _ => Ok(()),
    }
}
