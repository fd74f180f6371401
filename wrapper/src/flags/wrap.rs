//! The wrapper's own options, which clang mixes into the host linker's command line.

use gpuld_linker::{Code, Diagnostic, Result};
use std::ffi::OsString;
use std::num::NonZeroUsize;
use std::path::PathBuf;

/// Link the device code of host objects, register it, and run the host linker
#[derive(clap::Parser, Default)]
#[command(
    name = "gpuld wrap",
    override_usage = "gpuld wrap [OPTIONS] HOST-LINKER-ARGUMENTS...",
    disable_help_flag = true,
    after_help = "Examples:\n  clang++ -B shims --offload-link a.o b.o -lamdhip64   (runs gpuld wrap)\n  \
                  gpuld wrap --emit-object a.o b.o -o device.o && c++ device.o a.o b.o -lamdhip64"
)]
pub struct Options {
    /// The host linker [default: ld]
    #[arg(long, value_name = "PROGRAM")]
    pub linker_path: Option<PathBuf>,
    /// Write the registration object to the output, and run no host link
    #[arg(long, conflicts_with = "emit_fatbin_only")]
    pub emit_object: bool,
    /// Write the bundle or fatbin to the output, and run no host link
    #[arg(long)]
    pub emit_fatbin_only: bool,
    /// Leave a shared library's device code for the program's device link
    #[arg(long, conflicts_with_all = ["emit_fatbin_only", "override_image"])]
    pub no_device_link: bool,
    /// An argument of gpuld link, for all targets or for one triple or processor
    #[arg(long, alias = "linker-arg", value_name = "[TARGET=]ARG", allow_hyphen_values = true)]
    pub device_linker: Vec<OsString>,
    /// A clang option for generating code from bitcode, such as -O3
    #[arg(long, alias = "compiler-arg", value_name = "[TARGET=]ARG", allow_hyphen_values = true)]
    pub device_compiler: Vec<OsString>,
    /// The clang or llvm-lto2 that compiles bitcode
    #[arg(long, value_name = "PROGRAM")]
    pub llvm: Option<PathBuf>,
    /// The CUDA toolkit whose ptxas compiles PTX
    #[arg(long, value_name = "DIR")]
    pub cuda_path: Option<PathBuf>,
    /// Page-lock this host section while the program runs
    #[arg(long, value_name = "SECTION")]
    pub pin: Vec<String>,
    /// Pin when the program calls gpuld_pin_sections(), and not at start-up
    #[arg(long, requires = "pin")]
    pub pin_on_call: bool,
    /// Compress the bundle or the cubins
    #[arg(long)]
    pub compress: bool,
    /// Link at most this many targets at once
    #[arg(long, value_name = "N", value_parser = jobs)]
    wrapper_jobs: Option<usize>,
    /// Print the steps without running them
    #[arg(long)]
    pub dry_run: bool,
    /// Print the steps as they run
    #[arg(long)]
    pub wrapper_verbose: bool,
    /// Keep the images and the registration object in the current folder
    #[arg(long)]
    pub save_temps: bool,
    /// List the files that were read, for make or ninja
    #[arg(long, value_name = "FILE")]
    pub dependency_file: Option<PathBuf>,
    /// Print help
    #[arg(long, alias = "help-hidden", action = clap::ArgAction::Help)]
    help: (),

    #[arg(long, hide = true)]
    pub host_triple: Option<String>,
    #[arg(long, hide = true, value_delimiter = ',')]
    pub should_extract: Vec<String>,
    #[arg(long, hide = true, allow_hyphen_values = true)]
    pub compression_level: Option<i32>,
    /// `LANGUAGE=FILE`: a ready container, in place of the device links' result.
    #[arg(long, hide = true)]
    pub override_image: Vec<OsString>,
    #[arg(long, hide = true, alias = "offload-opt", allow_hyphen_values = true)]
    pub mllvm: Vec<String>,

    // What clang 19 sends in place of `--device-compiler`.
    #[arg(long, hide = true)]
    pub opt_level: Option<String>,
    #[arg(long, hide = true)]
    pub device_debug: bool,
    #[arg(long, hide = true, allow_hyphen_values = true)]
    pub ptxas_arg: Vec<String>,
    #[arg(long, hide = true)]
    pub pass_remarks: Option<String>,
    #[arg(long, hide = true)]
    pub pass_remarks_missed: Option<String>,
    #[arg(long, hide = true)]
    pub pass_remarks_analysis: Option<String>,

    // Without effect.
    #[arg(long, hide = true, aliases = ["clang-backend", "no-canonical-prefixes"])]
    whole_program: bool,
    #[arg(long, hide = true, aliases = ["wrapper-time-trace-granularity", "arch", "triple"])]
    wrapper_time_trace: Option<OsString>,

    // Refused, rather than left to confuse the host linker.
    #[arg(long, hide = true)]
    embed_bitcode: bool,
    #[arg(long, hide = true, alias = "bitcode-library")]
    builtin_bitcode: Vec<OsString>,
    #[arg(long, hide = true)]
    print_wrapped_module: bool,
}

impl Options {
    pub fn check(&self) -> Result<()> {
        let (option, help) = match self {
            _ if self.embed_bitcode => ("--embed-bitcode", "gpuld embeds only linked machine code"),
            _ if self.print_wrapped_module => ("--print-wrapped-module", "disassemble the object"),
            _ if !self.builtin_bitcode.is_empty() => {
                ("--builtin-bitcode", "use --device-linker=FILE")
            }
            _ => return Ok(()),
        };
        let error = Diagnostic::error(Code::Unsupported, format!("{option} is not supported"));
        Err(error.help(help).unknown().into())
    }

    /// `--wrapper-jobs`; `jobserver` and 0 mean the default.
    pub fn jobs(&self) -> Option<NonZeroUsize> {
        NonZeroUsize::new(self.wrapper_jobs?)
    }
}

fn jobs(text: &str) -> std::result::Result<usize, std::num::ParseIntError> {
    if text == "jobserver" { Ok(0) } else { text.parse() }
}
