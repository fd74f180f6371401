//! The offload pipeline with every step in memory.

use super::{Error, Input, Options, Output, require_any};
use crate::driver::targets::{Environment, Report};
use crate::driver::wrap::Request;
use crate::driver::{self, NoTools};
use crate::offload::Compression;
use gpuld_formats::elf::Elf;
use gpuld_formats::embedded::Holds;
use gpuld_formats::{FileKind, bundle};
use gpuld_linker::input::{self, InputFile};
use gpuld_linker::{Code, Diagnostic, Errors, Extraction, Result};
use std::path::Path;
use std::sync::OnceLock;

/// Links the device code in host objects and archives from `clang --offload-new-driver`, once for
/// each target, as `gpuld wrap --emit-object` does.
///
/// The result is a relocatable object for the inputs' host, x86-64 or AArch64, which registers the
/// linked code with the HIP, CUDA or OpenMP runtime. Give it to the host linker before the inputs.
/// Device code that is LLVM bitcode or PTX, or is for the host's own processor, needs another
/// tool and is an error.
pub fn wrap(inputs: &[Input], options: &Options) -> std::result::Result<Output, Error> {
    let objects = open_all(inputs, options).map_err(Error::new)?;
    let level = bundle::Compression::default().level;
    let compression = options.compress.then_some(Compression { version: None, level });
    let mut request =
        Request { objects, link: options.request(), compression, ..Request::default() };
    request.options.emit_object = true;
    // The options can ask for no other file.
    let object = OnceLock::new();
    let deliver = &|_: &Path, parts: &[&[u8]]| Ok(_ = object.set(parts.concat()));
    let environment = Environment { files: &options.files, toolchain: &NoTools, deliver };
    let Report { mut warnings, result } = driver::wrap::wrap(&request, environment);
    result.map_err(Error::new)?;
    driver::link::grade(&request.link.reports, &mut warnings);
    Output::conclude(object.into_inner().unwrap_or_default(), warnings, None)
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
