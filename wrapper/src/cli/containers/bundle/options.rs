//! The command line and the environment variables of `clang-offload-bundler`.

use crate::cli::console;
use clap::ValueEnum;
use clap::builder::BoolishValueParser;
use gpuld_formats::bundle::{Compression, EntryId};
use gpuld_linker::{Code, Diagnostic, Result};
use std::ops::RangeBounds;
use std::path::PathBuf;
use std::str::FromStr;

const EXAMPLE: &str = "Example:
  gpuld bundle -type=o -targets=host-x86_64-unknown-linux-gnu,hipv4-amdgcn-amd-amdhsa--gfx90a \\
      -input=/dev/null -input=kernels.hsaco -output=kernels.hipfb";

/// How the names of the architectures begin that can be a host or a device.
#[rustfmt::skip]
const ARCHITECTURES: &[&str] = &[
    "aarch64", "amd64", "amdgcn", "amdgpu", "arm", "i386", "i486", "i586", "i686", "loongarch", "mips", "nvptx",
    "powerpc", "ppc", "r600", "riscv", "s390x", "sparc", "spir", "systemz", "ve", "wasm", "x86_64",
];

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum FileType {
    O,
    A,
    Bc,
    Gch,
    Ast,
    I,
    Ii,
    Cui,
    Hipi,
    D,
    Ll,
    S,
}

impl FileType {
    /// How a comment starts, if this is a type of text.
    pub fn comment(self) -> Option<&'static str> {
        match self {
            Self::I | Self::Ii | Self::Cui | Self::Hipi => Some("//"),
            Self::D | Self::S => Some("#"),
            Self::Ll => Some(";"),
            Self::O | Self::A | Self::Bc | Self::Gch | Self::Ast => None,
        }
    }
}

/// Make, list and open offload bundles
#[derive(clap::Parser)]
#[command(name = "gpuld bundle", version, disable_help_flag = true, after_help = EXAMPLE, mut_args = allow_truth_value)]
pub struct Options {
    /// The type of the bundled files
    #[arg(long = "type", value_name = "TYPE")]
    pub file_type: FileType,
    /// The entries' IDs, in the order of their files
    #[arg(long, value_name = "ID,...", value_delimiter = ',', required_unless_present = "list")]
    targets: Vec<String>,
    /// A file for each target; or the bundle to read
    #[arg(long, value_name = "FILE", required_unless_present = "inputs")]
    input: Vec<PathBuf>,
    #[arg(long, hide = true, value_delimiter = ',', conflicts_with = "input")]
    inputs: Vec<PathBuf>,
    /// The bundle to write; or a file for each target
    #[arg(long, value_name = "FILE")]
    output: Vec<PathBuf>,
    #[arg(long, hide = true, value_delimiter = ',', conflicts_with = "output")]
    outputs: Vec<PathBuf>,
    /// Take the targets' files out of the bundle
    #[arg(long)]
    pub unbundle: bool,
    /// Print the bundle's IDs
    #[arg(long, conflicts_with_all = ["unbundle", "targets", "output", "outputs"])]
    pub list: bool,
    /// Write an empty file for a target that the bundle lacks
    #[arg(long)]
    pub allow_missing_bundles: bool,
    /// Let HIP and OpenMP entries serve each other's targets
    #[arg(long)]
    pub hip_openmp_compatible: bool,
    /// Refuse an archive if a member has conflicting target IDs
    #[arg(long)]
    pub check_input_archive: bool,
    /// Start each image at a multiple of N
    #[arg(long, value_name = "N", default_value_t = 1)]
    pub bundle_align: u32,
    /// Compress the bundle with zstd
    #[arg(long, num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    #[arg(value_parser = BoolishValueParser::new(), value_name = "BOOL", hide_possible_values = true)]
    compress: Option<bool>,
    /// The zstd level
    #[arg(long, value_name = "N", allow_negative_numbers = true)]
    compression_level: Option<i32>,
    /// Report the sizes before and after compression
    #[arg(long)]
    verbose: bool,
    /// Check everything and write nothing
    #[arg(long = "###")]
    pub dry_run: bool,
    /// Print help
    #[arg(short, long, aliases = ["help-list", "help-hidden", "help-list-hidden"], action = clap::ArgAction::Help)]
    help: (),
}

/// LLVM's tools take `-flag=true` and `-flag=false` for every flag.
fn allow_truth_value(arg: clap::Arg) -> clap::Arg {
    if !matches!(arg.get_action(), clap::ArgAction::SetTrue) {
        return arg;
    }
    arg.num_args(0..=1)
        .require_equals(true)
        .value_parser(BoolishValueParser::new())
        .value_name("BOOL")
        .hide_default_value(true)
        .hide_possible_values(true)
}

pub fn usage(message: impl Into<String>) -> Diagnostic {
    Diagnostic::error(Code::Usage, message)
}

impl Options {
    pub fn inputs(&self) -> &[PathBuf] {
        if self.inputs.is_empty() { &self.input } else { &self.inputs }
    }

    pub fn outputs(&self) -> &[PathBuf] {
        if self.outputs.is_empty() { &self.output } else { &self.outputs }
    }

    /// Checks that the numbers of files suit the mode, and returns the targets.
    pub fn checked_targets(&self) -> Result<Vec<EntryId<'_>>> {
        let count = self.targets.len();
        let (inputs, outputs) = if self.unbundle || self.list { (1, count) } else { (count, 1) };
        for (option, given, wanted) in
            [("input", self.inputs().len(), inputs), ("output", self.outputs().len(), outputs)]
        {
            if given != wanted {
                let message = format!("the number of -{option} files is {given}, not {wanted}");
                let help = "a bundle is one file, and each of its targets is another";
                return Err(usage(message).help(help).into());
            }
        }
        let targets = self.targets.iter().map(|text| target(text)).collect::<Result<Vec<_>>>()?;
        let mut stored: Vec<_> = targets.iter().map(EntryId::to_string).collect();
        stored.sort();
        match stored.windows(2).find(|pair| pair[0] == pair[1]) {
            Some(pair) => Err(usage(format!("duplicate target {}", pair[0])).into()),
            None => Ok(targets),
        }
    }

    pub fn is_verbose(&self) -> bool {
        self.verbose || variable("OFFLOAD_BUNDLER_VERBOSE").is_some_and(|value| value == "1")
    }

    /// How to compress a bundle for `targets`, if at all.
    pub fn compression(&self, targets: &[EntryId]) -> Option<Compression> {
        let by_default = || variable("OFFLOAD_BUNDLER_COMPRESS").is_some_and(|value| value == "1");
        if !self.compress.unwrap_or_else(by_default) {
            return None;
        }
        // Short IDs come from clang 19 or older, whose tools and runtimes cannot read version 3.
        let is_for_old_llvm = targets.iter().any(|target| target.is_short);
        let (version, level) = compression_from_environment();
        let version = version.unwrap_or(if is_for_old_llvm { 2 } else { 3 });
        Some(Compression { version, level: self.compression_level.unwrap_or(level) })
    }
}

fn target(text: &str) -> Result<EntryId<'_>> {
    let id = EntryId::parse(text);
    let problem = if !(id.is_host() || id.is_hip() || id.kind == "openmp") {
        format!("unknown offloading kind '{}'", id.kind)
    } else if !ARCHITECTURES.iter().any(|known| id.triple[0].starts_with(known)) {
        format!("unknown architecture '{}'", id.triple[0])
    } else if text.contains(char::is_control) {
        "it has a control character".into()
    } else {
        return Ok(id);
    };
    let help = "an ID is host, hip, hipv4 or openmp, a triple and a processor: \
                hipv4-amdgcn-amd-amdhsa--gfx90a";
    Err(usage(format!("invalid target '{text}': {problem}")).help(help).unknown().into())
}

fn variable(name: &str) -> Option<String> {
    let are_ignored =
        std::env::var("OFFLOAD_BUNDLER_IGNORE_ENV_VAR").is_ok_and(|value| value == "1");
    std::env::var(name).ok().filter(|_| !are_ignored)
}

/// The version that the bundler's environment variables ask for, and the level.
pub fn compression_from_environment() -> (Option<u16>, i32) {
    let level =
        number("OFFLOAD_BUNDLER_COMPRESSION_LEVEL", ..).unwrap_or(Compression::default().level);
    (number("COMPRESSED_BUNDLE_FORMAT_VERSION", 2..=3), level)
}

fn number<T: FromStr + PartialOrd>(name: &str, valid: impl RangeBounds<T>) -> Option<T> {
    let text = variable(name)?;
    let number = text.parse().ok().filter(|number| valid.contains(number));
    if number.is_none() {
        let message = format!("{name}={text} is not a valid value, and is ignored");
        console::report(&[Diagnostic::warning(Code::Usage, message)]);
    }
    number
}
