//! What a link is asked to do, whether a command line or a program asks.

use super::cache::CacheOptions;
use crate::flags::args::dashed;
use gpuld_linker::input::Vendor;
use gpuld_linker::{Code, Diagnostic, Extraction, Input, Options, Source};
use std::collections::BTreeMap;
use std::ffi::OsString;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

#[derive(Debug, Clone, Default)]
pub struct Request {
    pub inputs: Vec<Input<'static>>,
    pub options: Options,
    pub output: Option<PathBuf>,
    pub reports: Reports,
    pub codegen: CodegenOptions,
    /// The options that were given and that only one vendor's link has.
    pub(super) vendor_options: BTreeMap<&'static str, Vendor>,
    /// About options that are accepted and dropped.
    pub(in crate::flags) warnings: Vec<Diagnostic>,
    pub shows_help: bool,
    pub shows_version: bool,
    /// Write this host linker script instead of linking.
    pub host_script: Option<String>,
    /// The line was written for nvlink itself, which reads some values differently.
    pub is_nvlink: bool,
    /// The link is the library's, so no option may print, write a file or name a compiler.
    pub is_in_memory: bool,
    /// What `--whole-archive` and `--start-lib` say of the inputs that come next.
    pub extraction: Extraction,
    pub(super) saved_extractions: Vec<Extraction>,
    /// `--default-script`, which `-T` overrides.
    pub(super) default_script: Option<PathBuf>,
}

impl Request {
    pub fn for_vendor(vendor: Vendor) -> Self {
        Self { options: Options { vendor: Some(vendor), ..Options::default() }, ..Self::default() }
    }

    pub fn add(&mut self, source: Source<'static>) {
        self.inputs.push(Input { source, extraction: self.extraction });
    }

    /// A warning for each option that does nothing in a link of this kind.
    pub fn idle_options(&self, link: Option<Vendor>) -> impl Iterator<Item = Diagnostic> {
        let others = self
            .vendor_options
            .iter()
            .filter(move |&(_, &vendor)| link.is_some_and(|link| link != vendor));
        let warnings = others.map(|(name, vendor)| {
            let (own, other) = match vendor {
                Vendor::Amdgpu => ("AMDGPU", "an NVIDIA"),
                Vendor::Cuda => ("NVIDIA", "an AMDGPU"),
            };
            let message = format!("{} has no effect in {other} link", dashed(name));
            Diagnostic::warning(Code::Usage, message)
                .help(format!("pass it only to links of {own} code"))
        });
        self.warnings.iter().cloned().chain(warnings)
    }

    /// The output's name, unless a script gives another.
    pub fn output(&self) -> &Path {
        self.output.as_deref().unwrap_or(Path::new("a.out"))
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum MapFormat {
    Text,
    Json,
}

/// What to tell besides the image, and how.
#[derive(Debug, Clone, Default)]
pub struct Reports {
    pub map_file: Option<PathBuf>,
    pub print_map: bool,
    pub map_format: Option<MapFormat>,
    pub why_extract: Option<PathBuf>,
    pub dependency_file: Option<PathBuf>,
    /// Where to list the modules for nvcc's registration stub.
    pub registration_file: Option<PathBuf>,
    /// An empty path stands for the output's name with an ending.
    pub time_trace: Option<PathBuf>,
    /// nvcc links for several architectures, one at a time, with the same options.
    pub is_one_of_several: bool,
    pub verbose: bool,
    pub fatal_warnings: bool,
    pub no_warnings: bool,
    pub error_limit: Option<usize>,
}

impl Reports {
    /// The files of which each link needs its own.
    pub fn files(&mut self) -> impl Iterator<Item = &mut PathBuf> {
        [&mut self.map_file, &mut self.why_extract, &mut self.time_trace].into_iter().flatten()
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Emit {
    Assembly,
    Bitcode,
}

/// How to compile the inputs that are not machine code.
#[derive(Debug, Clone, Default)]
pub struct CodegenOptions {
    /// `--llvm`: the clang or `llvm-lto2` to use.
    pub llvm: Option<PathBuf>,
    pub processor: Option<String>,
    /// Such as `+xnack`.
    pub features: Vec<String>,
    /// `--lto-O`
    pub optimization: Option<u8>,
    /// `--lto-CGO`
    pub codegen_level: Option<u8>,
    /// `--lto-partitions`; 0 is as 1.
    pub partitions: usize,
    /// `--thinlto-jobs`
    pub thin_jobs: Option<NonZeroUsize>,
    pub cache: CacheOptions,
    /// What would follow `-mllvm`.
    pub llvm_options: Vec<String>,
    /// `--ptxas-path`: the program, or its folder.
    pub ptxas: Option<PathBuf>,
    /// `--cuda-path`
    pub toolkit: Option<PathBuf>,
    pub ptxas_options: Vec<String>,
    /// `-nvvmpath`: the folder of the library that compiles NVIDIA's LTO IR.
    pub nvvm: Option<PathBuf>,
    /// nvlink's options that tune that compiler.
    pub nvvm_options: Vec<String>,
    /// The triple that bitcode must be for, if the device is the host's own processor.
    pub host: Option<String>,
    /// End the link after code generation, with this as its output.
    pub emit: Option<Emit>,
    /// Keep the files of every stage of code generation beside the output.
    pub save_temps: bool,
    /// The stages whose files are kept in any case, by lld's names for them.
    pub saved_stages: Vec<&'static str>,
    /// Further options, as `llvm-lto2` and as clang spell them.
    pub compiler_options: Vec<[OsString; 2]>,
    /// Show the commands that are run.
    pub verbose: bool,
}
