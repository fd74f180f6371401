//! What `wrap` and `dlink` need of the machine besides compilers: the host linker, threads and memory.

use crate::flags::link::CodegenOptions;
use crate::offload::hostlink::command::Command;
use crate::offload::hostlink::members::Family;
use gpuld_formats::Parts;
use gpuld_linker::input::InputFile;
use gpuld_linker::{Code, Diagnostic, Output, Result};
use std::any::Any;
use std::ffi::OsString;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

/// The defaults suit a caller that may start no program and print nothing.
pub trait HostTools: Sync {
    /// `None` stands for whichever linker the build runs later. It can tell its folders, at least.
    fn host_linker(&self, _name: Option<&Path>, _is_verbose: bool) -> Result<Box<dyn HostLinker>> {
        Ok(Box::new(NoLinker))
    }

    /// The clang that started this process.
    fn calling_clang(&self) -> Option<PathBuf> {
        None
    }

    /// Where the user's clang keeps its runtime libraries.
    fn resource_folder(&self, _: &CodegenOptions) -> Option<PathBuf> {
        None
    }

    /// Makes one SPIR-V image of bitcode `modules`, with clang's `options`.
    fn link_spirv(
        &self,
        _modules: &[&[u8]],
        _options: &[OsString],
        _: &CodegenOptions,
    ) -> Result<Vec<u8>> {
        let error = Diagnostic::error(Code::Tool, "device code for amdgcnspirv needs clang");
        Err(error.help("run the gpuld wrap command").into())
    }

    /// Prints what the user has asked to be told, on standard error.
    fn tell(&self, _text: &str) {}

    /// Prints a step, for `--dry-run` and the like.
    fn show(&self, _program: &Path, _words: &[OsString]) {}

    /// Lowers `threads` to what a parallel build can spare, for as long as the result lives.
    fn claim_threads(&self, _threads: &mut Option<NonZeroUsize>) -> Box<dyn Any> {
        Box::new(())
    }

    fn new_image(&self) -> Box<dyn Image> {
        Box::new(Vec::new())
    }
}

/// A linked image in memory.
pub trait Image: Output + AsRef<[u8]> + Send {}

impl<T: Output + AsRef<[u8]> + Send> Image for T {}

/// Judges the host linker's output, and may return a file to take its place.
pub type Finish<'f> = &'f dyn for<'o> Fn(&'o [u8]) -> Result<Option<Parts<'o>>>;

pub trait HostLinker: Sync {
    fn path(&self) -> &Path {
        Path::new("ld")
    }

    fn family(&self) -> Family {
        Family::Unknown
    }

    /// The folders that it searches without `-L`.
    fn default_folders(&self) -> Vec<PathBuf> {
        Vec::new()
    }

    /// Runs a link that names no output, and returns the file that it makes.
    fn link_image(&self, _: &Command) -> Result<Vec<u8>> {
        refuse("device code for the host's own processor")
    }

    /// Runs a link that writes `output`. The old file stays unless both the link and `finish` succeed.
    fn link_program(
        &self,
        _: &Command,
        _output: &Path,
        _inputs: &[InputFile],
        _: Finish,
    ) -> Result<()> {
        refuse("a program")
    }
}

struct NoLinker;

impl HostLinker for NoLinker {}

fn refuse<T>(what: &str) -> Result<T> {
    let error = Diagnostic::error(Code::Unsupported, format!("{what} needs the host's linker"));
    Err(error.help("run the gpuld wrap command").into())
}
