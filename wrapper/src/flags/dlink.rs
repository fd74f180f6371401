//! The part of nvcc's command line that bears on a device link.

use super::args::{option_lookup, split, usage_error};
use super::compress_mode::Mode;
use super::link::{Request, not_in_memory};
use super::nvcc::own_words;
use clap::parser::ValueSource;
use clap::{CommandFactory, FromArgMatches, ValueEnum};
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
    version,
    after_help = "Example:\n  gpuld dlink -arch=sm_80 a.o b.o -o dlink.o && c++ a.o b.o dlink.o -lcudart"
)]
pub struct Options {
    /// Objects from nvcc -dc, archives, shared libraries, cubins and fatbins
    #[arg(value_name = "FILE")]
    pub files: Vec<PathBuf>,
    /// The file to write [default: a_dlink.o]
    #[arg(short, long, alias = "output-file", value_name = "FILE")]
    output: Option<PathBuf>,
    /// Write the linked cubin, and no object
    #[arg(long, conflicts_with = "fatbin")]
    pub cubin: bool,
    /// Write the fatbin, and no object
    #[arg(long)]
    pub fatbin: bool,
    /// For a shared library that waits for the program's device link: write an object that draws in
    /// the archives' modules
    #[arg(long, alias = "nodlink", conflicts_with_all = ["cubin", "fatbin", "script", "map", "device_linker", "compress", "pin"])]
    pub no_device_link: bool,
    /// Link for these, such as sm_80,sm_90 [default: those of the inputs]
    #[arg(long, alias = "gpu-architecture", value_name = "LIST")]
    arch: Vec<String>,
    /// Link for the sm_ values of arch=...,code=...
    #[arg(long, alias = "generate-code", value_name = "SPEC")]
    gencode: Vec<String>,
    /// Link libNAME.a from the library paths, or a libNAME.so that has had no device link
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
    /// Pin when the program calls gpuld_pin_sections(), and not at start-up
    #[arg(long, requires = "pin")]
    pub pin_on_call: bool,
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
    #[arg(long, alias = "output-directory", hide = true)]
    odir: Option<PathBuf>,
    #[arg(long, hide = true)]
    pub keep_dir: Option<PathBuf>,
    #[arg(short = 'w', long, hide = true)]
    pub disable_warnings: bool,
    #[arg(long = "Werror", hide = true, value_delimiter = ',')]
    pub fatal_warnings: Vec<String>,
    #[arg(long, alias = "res-usage", hide = true)]
    pub resource_usage: bool,

    // How to pack.
    #[arg(long, hide = true, default_value = "default")]
    compress_mode: Mode,
    #[arg(long, hide = true)]
    no_compress: bool,
    #[arg(long, hide = true)]
    concat: bool,
    #[arg(
        long = "Xfatbin",
        alias = "fatbin-options",
        hide = true,
        allow_hyphen_values = true,
        value_delimiter = ','
    )]
    fatbin_options: Vec<String>,

    // Link-time optimisation, and the options that nvcc gives to nvlink only for that.
    #[arg(long, aliases = ["dlink-time-opt", "lto"], hide = true)]
    pub dlto: bool,
    #[arg(long = "Xptxas", alias = "ptxas-options", hide = true, allow_hyphen_values = true)]
    ptxas_options: Vec<String>,
    #[arg(long, hide = true)]
    maxrregcount: Option<String>,
    #[arg(long = "Ofast-compile", alias = "Ofc", hide = true)]
    fast_compile: Option<String>,
    #[arg(long, hide = true)]
    split_compile: Option<String>,
    #[arg(long, hide = true)]
    split_compile_extended: Option<String>,

    /// What each device link starts from.
    #[arg(skip)]
    pub link: Request,
}

/// What the options say about the fatbin.
pub struct Packing {
    pub is_compressed: bool,
    pub mode: Mode,
    pub is_concatenated: bool,
}

/// The options that do more than shape the result, and what that is.
const SIDE_EFFECTS: [(&str, &str); 3] = [
    ("output odir Map save-temps keep-dir dependency-file", "writes a file"),
    ("dry-run resource-usage", "prints"),
    ("cuda-path", "starts a compiler"),
];

impl Options {
    /// Parses the words of a caller for whom nothing may be printed, written or started.
    pub fn in_memory(words: &[OsString]) -> Result<Self> {
        let command = Self::command().disable_help_flag(true).disable_version_flag(true);
        let words = own_words(words.to_vec(), option_lookup(command.clone()))?;
        let matches = split(command.clone(), words).map_err(usage_error)?;
        for option in command.get_arguments() {
            let source = matches.value_source(option.get_id().as_str());
            let name = option.get_long().filter(|_| source == Some(ValueSource::CommandLine));
            for (names, effect) in SIDE_EFFECTS {
                if let Some(name) = names.split(' ').find(|&listed| Some(listed) == name) {
                    return Err(not_in_memory(name, effect).into());
                }
            }
        }
        Ok(Self::from_arg_matches(&matches).map_err(usage_error)?)
    }

    pub fn check(&self) -> Result<()> {
        if self.files.is_empty() && self.library.is_empty() {
            return Err(Diagnostic::error(Code::Usage, "no input files").into());
        }
        Ok(())
    }

    /// As under nvcc, `-odir` moves only the object, and only if it has no name.
    pub fn output(&self) -> PathBuf {
        self.output.clone().unwrap_or_else(|| match (self.cubin, self.fatbin) {
            (true, _) => "a_dlink.cubin".into(),
            (_, true) => "a_dlink.fatbin".into(),
            _ => self.odir.clone().unwrap_or_default().join("a_dlink.o"),
        })
    }

    pub fn packing(&self, warnings: &mut Vec<Diagnostic>) -> Packing {
        let (mut all, mut none) = (self.compress, self.no_compress);
        let (mut mode, mut is_concatenated) = (self.compress_mode, self.concat);
        for word in self.fatbin_options.iter().flat_map(|list| list.split_whitespace()) {
            let option = word.trim_start_matches('-');
            let named_mode = option
                .strip_prefix("compress-mode=")
                .and_then(|name| Mode::from_str(name, false).ok());
            match (option, named_mode) {
                (_, Some(named)) => mode = named,
                ("compress-all", _) => all = true,
                ("compress=false" | "compress=true", _) => none = option.ends_with("false"),
                ("concat", _) => is_concatenated = true,
                _ => {
                    let warning = Diagnostic::warning(
                        Code::Unsupported,
                        format!("-Xfatbin {word} has no effect"),
                    );
                    warnings.push(warning.help("dlink takes only the options for compression"));
                }
            }
        }
        let may_compress = !none && mode != Mode::None;
        let is_compressed = may_compress && (all || mode.compresses_all());
        Packing { is_compressed, mode, is_concatenated: is_concatenated && may_compress }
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
            real.extend(
                (name.starts_with("sm_") || self.dlto && name.starts_with("lto_")).then_some(arch),
            );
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

    /// The user's words that nvcc passes on to nvlink. `-Xnvlink` takes lists, which nvcc splits at commas and spaces.
    pub fn nvlink_words(&self) -> Vec<OsString> {
        let lists = self.nvlink_options.iter().map(|list| list.as_encoded_bytes());
        let words = lists.flat_map(|list| list.split(|byte| b", ".contains(byte)));
        let mut words =
            Vec::from_iter(words.filter(|word| !word.is_empty()).map(|word| os_str(word).into()));
        if self.dlto {
            let ptxas =
                self.ptxas_options.iter().map(|list| ("Xptxas", Some(list.replace(' ', ","))));
            let others = [
                ("maxrregcount", self.maxrregcount.clone()),
                ("Ofast-compile", self.fast_compile.clone()),
                ("split-compile", self.split_compile.clone()),
                ("split-compile-extended", self.split_compile_extended.clone()),
            ];
            words.push("-dlto".into());
            words.extend(
                ptxas
                    .chain(others)
                    .filter_map(|(name, value)| Some(format!("--{name}={}", value?).into())),
            );
        }
        words
    }
}
