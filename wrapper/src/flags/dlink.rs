//! The part of nvcc's command line that bears on a device link.

use gpuld_formats::cuda::Arch;
use gpuld_linker::base::path::os_str;
use gpuld_linker::{Code, Diagnostic, Result};
use std::collections::BTreeSet;
use std::ffi::OsString;
use std::path::PathBuf;

/// Do what nvcc -dlink does, without a toolkit
#[derive(clap::Parser)]
#[command(
    name = "gpuld dlink",
    after_help = "Example:\n  gpuld dlink -arch=sm_80 a.o b.o -o dlink.o && c++ a.o b.o dlink.o -lcudart"
)]
pub struct Options {
    /// Objects from nvcc -dc, archives, cubins and fatbins
    #[arg(value_name = "FILE")]
    pub files: Vec<PathBuf>,
    /// The object to write
    #[arg(short, long, alias = "output-file", value_name = "FILE", default_value = "a_dlink.o")]
    pub output: PathBuf,
    /// Link for these, such as sm_80,sm_90 [default: those of the inputs]
    #[arg(long, alias = "gpu-architecture", value_name = "LIST")]
    arch: Vec<String>,
    /// Link for the sm_ values of arch=...,code=...
    #[arg(long, alias = "generate-code", value_name = "SPEC")]
    gencode: Vec<String>,
    /// Link libNAME.a from the library paths
    #[arg(short, long, value_name = "NAME", value_delimiter = ',')]
    pub library: Vec<OsString>,
    /// Add a library path
    #[arg(short = 'L', long, value_name = "DIR")]
    pub library_path: Vec<PathBuf>,
    /// Read a linker script, for all architectures or for one
    #[arg(short = 'T', long, value_name = "[ARCH=]FILE")]
    pub script: Vec<OsString>,
    /// Write a map of each link; as JSON if FILE ends in .json
    #[arg(long = "Map", value_name = "[ARCH=]FILE")]
    pub map: Vec<OsString>,
    /// An argument of gpuld link, for all architectures or for one
    #[arg(long, value_name = "[ARCH=]ARG", allow_hyphen_values = true)]
    pub device_linker: Vec<OsString>,
    /// Keep what a debugger needs
    #[arg(short = 'G', long)]
    pub device_debug: bool,
    /// Compress the cubins
    #[arg(long)]
    pub compress: bool,
    /// Page-lock this host section while the program runs
    #[arg(long, value_name = "SECTION")]
    pub pin: Vec<String>,
    /// The toolkit that has libcudadevrt and ptxas, if they are needed
    #[arg(long, value_name = "DIR")]
    pub cuda_path: Option<PathBuf>,
    /// The host, if no input tells [default: this machine]
    #[arg(long, value_name = "TRIPLE")]
    pub host_triple: Option<String>,
    /// Print the links without running them
    #[arg(long, alias = "dryrun")]
    pub dry_run: bool,
    /// Keep the cubins and the fatbin in the current folder
    #[arg(long, alias = "keep")]
    pub save_temps: bool,
    /// List the files that were read, for make or ninja
    #[arg(long, value_name = "FILE")]
    pub dependency_file: Option<PathBuf>,

    #[arg(long, alias = "gpu-code", hide = true)]
    code: Vec<String>,
    #[arg(long, alias = "Xnvlink", hide = true, allow_hyphen_values = true)]
    nvlink_options: Vec<OsString>,
    #[arg(long, hide = true, value_parser = ["none", "static"])]
    pub cudadevrt: Option<String>,
    #[arg(long, alias = "dlink-time-opt", hide = true)]
    dlto: bool,

    // Without effect, so that a build can keep the line that it gave to nvcc.
    #[arg(long = "dlink", short = 'g', hide = true, aliases = [
        "device-link", "shared", "m64", "debug", "lineinfo", "generate-line-info",
        "forward-unknown-to-host-compiler", "Wno-deprecated-gpu-targets", "expt-relaxed-constexpr",
        "extended-lambda", "use_fast_math",
    ])]
    ignored_flags: bool,
    #[arg(long = "rdc", short = 'O', short_aliases = ['D', 'I', 'm', 't'], hide = true,
          allow_hyphen_values = true, aliases = [
        "relocatable-device-code", "Xcompiler", "compiler-options", "Xlinker", "linker-options",
        "Xfatbin", "ccbin", "compiler-bindir", "cudart", "std", "threads", "machine",
    ])]
    ignored_values: Vec<OsString>,
}

impl Options {
    pub fn check(&self) -> Result<()> {
        if self.dlto {
            let error = Diagnostic::error(Code::Unsupported, "-dlto needs NVIDIA's own compiler");
            return Err(error.help("drop -dlto when compiling and when linking").into());
        }
        if self.files.is_empty() && self.library.is_empty() {
            return Err(Diagnostic::error(Code::Usage, "no input files").into());
        }
        Ok(())
    }

    /// The real architectures that are named; empty if the inputs are to tell.
    pub fn architectures(&self) -> Result<BTreeSet<Arch>> {
        let codes = self
            .gencode
            .iter()
            .map(|spec| spec.split_once("code=").map_or(&**spec, |(_, codes)| codes));
        let lists = codes.chain(self.arch.iter().chain(&self.code).map(String::as_str));
        let names = lists.flat_map(|list| list.split([',', '[', ']', '"', '\\']));
        let names: Vec<_> =
            names.filter(|name| !["", "all", "all-major", "native"].contains(name)).collect();
        let mut real = BTreeSet::new();
        for name in &names {
            let arch: Arch = name
                .trim_start_matches("arch=")
                .parse()
                .map_err(|error| Diagnostic::error(Code::Usage, format!("{error}")))?;
            real.extend(name.starts_with("sm_").then_some(arch));
        }
        if real.is_empty() && !names.is_empty() {
            let error =
                Diagnostic::error(Code::Usage, format!("{} is no real architecture", names[0]));
            return Err(error
                .help("a device link makes machine code; name one such as sm_80")
                .into());
        }
        Ok(real)
    }

    /// `-Xnvlink` takes lists, which nvcc splits at commas and spaces.
    pub fn nvlink_words(&self) -> Vec<OsString> {
        let lists = self.nvlink_options.iter().map(|list| list.as_encoded_bytes());
        let words = lists.flat_map(|list| list.split(|byte| b", ".contains(byte)));
        words.filter(|word| !word.is_empty()).map(|word| os_str(word).into()).collect()
    }
}
