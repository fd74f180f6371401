//! What `wrap` and `dlink` need of the machine besides compilers: the host linker, threads and memory.

use crate::flags::link::CodegenOptions;
use crate::offload::hostlink::command::Command;
use crate::offload::hostlink::members::Family;
use gpuld_formats::Parts;
use gpuld_linker::{Code, Diagnostic, Output, Result};
use std::any::Any;
use std::ffi::OsString;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

/// The program that does the host link.
pub struct HostLinker {
    pub path: PathBuf,
    pub family: Family,
    /// Whether to show each command that it is run with.
    pub is_verbose: bool,
}

/// Judges the host linker's output, and may return a file to take its place.
pub type Finish<'f> = &'f dyn for<'o> Fn(&'o [u8]) -> Result<Option<Parts<'o>>>;

/// The defaults suit a caller that may start no program and print nothing.
pub trait HostTools: Sync {
    /// The program to run for this name, and its family.
    fn find_linker(&self, _name: &Path) -> Result<(PathBuf, Family)> {
        refuse("a host link")
    }

    /// The folders that it searches without `-L`.
    fn default_folders(&self, _: &HostLinker) -> Vec<PathBuf> {
        Vec::new()
    }

    /// Runs a link that names no output, and returns the file that it makes.
    fn link_image(&self, _: &HostLinker, _: &Command) -> Result<Vec<u8>> {
        refuse("device code for the host's own processor")
    }

    /// Runs the user's link. The old output stays unless both the link and `finish` succeed.
    fn link_program(&self, _: &HostLinker, _: &Command, _finish: Finish) -> Result<()> {
        refuse("a host link")
    }

    /// The clang that started this process.
    fn calling_clang(&self) -> Option<PathBuf> {
        None
    }

    /// Where the user's clang keeps its runtime libraries.
    fn resource_folder(&self, _: &CodegenOptions) -> Option<PathBuf> {
        None
    }

    /// Makes one SPIR-V image of bitcode modules, with options for clang.
    fn link_spirv(&self, _: &[&[u8]], _: &[OsString], _: &CodegenOptions) -> Result<Vec<u8>> {
        refuse("device code for amdgcnspirv")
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

    /// Gives the system the memory that finished links have freed.
    fn release_memory(&self) {}
}

/// A linked image in memory.
pub trait Image: Output + AsRef<[u8]> + Send {}

impl<T: Output + AsRef<[u8]> + Send> Image for T {}

fn refuse<T>(what: &str) -> Result<T> {
    let error = Diagnostic::error(Code::Unsupported, format!("{what} needs another program"));
    Err(error.help("run the gpuld wrap command").into())
}
