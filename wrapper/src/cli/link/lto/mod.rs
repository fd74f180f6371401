//! Bitcode inputs. gpuld resolves their symbols, and the user's own LLVM generates the code.
//!
//! All chosen modules go into one code generation, since a compiler that sees a kernel without its
//! callees cannot know the registers, stack and shared memory that it needs.

mod compiler;
mod resolve;
mod settings;

pub use resolve::select;
pub use settings::{ROWS, Settings};

use super::Request;
use crate::offload::Target;
use crate::sys::process::Scratch;
use crate::sys::{Disk, write_file};
use compiler::Compiler;
use gpuld_formats::FileKind;
use gpuld_formats::bitcode::Bitcode;
use gpuld_formats::cuda::Arch;
use gpuld_linker::cuda::Ptx;
use gpuld_linker::input::{InputFile, Loaded, Vendor};
use gpuld_linker::{Code, Diagnostic, Errors, Options, Result};
use resolve::Module;
use std::path::PathBuf;

/// Replaces the bitcode among the inputs with the code generated from the modules that the link takes.
pub fn lower<'a>(request: &Request, mut loaded: Loaded<'a>, disk: &'a Disk) -> Result<Loaded<'a>> {
    let Request { options, lto: settings, .. } = request;
    if loaded.files.iter().all(|file| file.kind != FileKind::Bitcode) {
        return Ok(loaded);
    }
    if options.vendor.is_none() && loaded.files.iter().any(is_nvptx_bitcode) {
        loaded.vendor = Vendor::Cuda;
    }
    let modules = resolve::resolve(&mut loaded, options)?;
    loaded.files.retain(|file| file.kind != FileKind::Bitcode);
    if modules.is_empty() {
        return Ok(loaded);
    }
    let platform = platform(&modules, loaded.vendor, settings)?;
    let mut settings = settings.clone();
    settings.processor = settings.processor.or_else(|| Some(options.cuda.arch?.to_string()));
    let settings = &settings;
    let compiler = Compiler::find(settings.program.as_deref(), &modules)?;
    let name = describe(&modules);
    let scratch = Scratch::new()?;
    let blame = |errors: Errors| {
        Errors(errors.into_iter().map(|it| it.note(format!("while making {name}"))).collect())
    };
    let outputs = compiler.generate(&modules, platform, settings, &scratch).map_err(blame)?;
    for (index, output) in outputs.iter().enumerate() {
        let mut bytes =
            disk.keep(std::fs::read(output).map_err(|it| Diagnostic::io("read", output, it))?);
        if let Target::Nvptx(_) = platform {
            request.save(index, "s", bytes)?;
            bytes = disk.keep(assemble(bytes, &name, options, settings)?);
        }
        request.save(index, "o", bytes)?;
        let (path, kind) = (PathBuf::from(&name).into(), FileKind::of(bytes));
        loaded.files.push(InputFile {
            path,
            member: None,
            bytes,
            kind,
            on_demand: false,
            from_library_search: false,
        });
    }
    Ok(loaded)
}

fn is_nvptx_bitcode(file: &InputFile) -> bool {
    file.kind == FileKind::Bitcode
        && Bitcode::parse(file.bytes).is_ok_and(|it| it.triple.starts_with("nvptx"))
}

/// The kind of processor that the link is for, which every module has to be for too.
fn platform(modules: &[Module], vendor: Vendor, settings: &Settings) -> Result<Target> {
    let (platform, name) = match (settings.host, vendor) {
        (Some(host), _) => (Target::Host(host), "the host"),
        (None, Vendor::Amdgpu) => (Target::Amdgpu(None), "AMDGPU"),
        (None, Vendor::Cuda) => (Target::Nvptx(None), "NVIDIA"),
    };
    match modules.iter().find(|it| Target::parse(it.bitcode.triple, "") != Ok(platform)) {
        None => Ok(platform),
        Some(Module { file, bitcode, .. }) => {
            let message =
                format!("{file} is bitcode for {}, but the link is for {name}", bitcode.triple);
            Err(Diagnostic::error(Code::TargetMismatch, message).file(file).into())
        }
    }
}

/// What messages call the generated code.
fn describe(modules: &[Module]) -> String {
    match modules {
        [only] => format!("the code of {}", only.file),
        [first, second] => format!("the code of {} and {}", first.file, second.file),
        _ => {
            format!("the code of {} and {} other bitcode files", modules[0].file, modules.len() - 1)
        }
    }
}

fn assemble(text: &[u8], file: &str, options: &Options, settings: &Settings) -> Result<Vec<u8>> {
    let target = options.cuda.arch.or_else(|| settings.processor.as_deref()?.parse::<Arch>().ok());
    let (Some(target), Some(assembler)) = (target, &options.cuda.assembler) else {
        let message = format!("cannot assemble {file} without knowing the architecture");
        return Err(Diagnostic::error(Code::Usage, message)
            .help("give it as in -arch sm_80")
            .into());
    };
    let level = format!("-O{}", settings.optimization.unwrap_or(settings::DEFAULT_LEVEL));
    let words: Vec<_> = [level].into_iter().chain(settings.ptxas_options.iter().cloned()).collect();
    Ok(assembler.assemble(Ptx { file, text, options: &words.join(" "), target })?)
}

impl Request {
    fn save(&self, index: usize, extension: &str, bytes: &[u8]) -> Result<()> {
        if !self.lto.save_temps {
            return Ok(());
        }
        let stem = self.output.as_deref().unwrap_or("a.out".as_ref());
        let number = if index == 0 { String::new() } else { format!(".{index}") };
        let path = gpuld_linker::base::path::joined(stem, format!(".lto{number}.{extension}"));
        write_file(path.as_ref(), &[bytes])
    }
}
