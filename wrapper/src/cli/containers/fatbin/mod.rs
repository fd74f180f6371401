//! `gpuld fatbin`, which stands in for NVIDIA's `fatbinary`.

mod c_source;
mod images;

use super::image_option::ImageOption;
use crate::cli::{Invocation, args};
use crate::flags::args::expand_option_files;
use crate::flags::compress_mode::Mode;
use crate::offload::{cannot_pack, write_fatbin};
use crate::sys::{Disk, jobs, process, write_through};
use clap::ArgAction;
use gpuld_formats::fatbin;
use gpuld_linker::{Code, Diagnostic, Errors, Result};
use std::ffi::OsString;
use std::path::{Path, PathBuf};

const EXAMPLE: &str = "Example:
  gpuld fatbin --create=a.fatbin --image3=kind=elf,sm=80,file=a.cubin --image3=kind=ptx,sm=90,file=a.ptx";

/// Make a CUDA fat binary
#[derive(clap::Parser)]
#[command(name = "gpuld fatbin", version, after_help = EXAMPLE)]
pub struct Options {
    /// An image of kind elf, ptx, nvvm or tileir
    #[arg(long, aliases = ["image", "im"], value_name = "kind=KIND,sm=SM,file=FILE")]
    image3: Vec<OsString>,
    #[arg(long, hide = true)]
    image2: Vec<OsString>,
    /// Write the fatbin
    #[arg(long, value_name = "FILE", required_unless_present = "embedded_fatbin")]
    create: Option<PathBuf>,
    /// Write the fatbin as C source
    #[arg(long, alias = "fatbin", value_name = "FILE")]
    embedded_fatbin: Option<PathBuf>,
    /// Use an array in the C source, and no inline assembly
    #[arg(long)]
    no_asm: bool,
    /// The code is relocatable
    #[arg(short = 'c', long)]
    device_c: bool,
    /// The code is the result of a device link
    #[arg(long)]
    link: bool,
    /// The code has debug information
    #[arg(short = 'g', long)]
    debug: bool,
    /// Compress PTX, and cubins that are large, relocatable or have debug information
    #[arg(long, value_name = "BOOL", default_value_t = true, action = ArgAction::Set)]
    compress: bool,
    /// Compress every cubin
    #[arg(long)]
    compress_all: bool,
    /// Compress like images together
    #[arg(long)]
    concat: bool,
    /// What compression aims for
    #[arg(long, value_name = "MODE", default_value = "default")]
    compress_mode: Mode,
    /// The source file's name
    #[arg(
        long,
        value_name = "NAME",
        default_value = "",
        hide_default_value = true,
        allow_hyphen_values = true
    )]
    ident: OsString,
    /// The options for ptxas, stored with PTX
    #[arg(
        long,
        value_name = "OPTIONS",
        default_value = "",
        hide_default_value = true,
        allow_hyphen_values = true
    )]
    cmdline: OsString,
    #[arg(long, hide = true, default_value = "", allow_hyphen_values = true)]
    cicc_cmdline: OsString,
    #[arg(long, hide = true, default_value = "", allow_hyphen_values = true)]
    tileir_cmdline: OsString,
    /// Ends the names in the C source, so that one translation unit can include two fatbins.
    #[arg(long, hide = true, default_value = "", value_parser = identifier)]
    id_suffix: String,
    #[arg(long = "32", hide = true, overrides_with = "bits_64")]
    bits_32: bool,
    #[arg(long = "64", hide = true)]
    bits_64: bool,
    #[arg(long, hide = true)]
    cuda: bool,
}

impl Options {
    fn compresses(&self) -> bool {
        self.compress && self.compress_mode != Mode::None
    }
}

fn identifier(text: &str) -> std::result::Result<String, &'static str> {
    let is_valid = text.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
    if is_valid { Ok(text.into()) } else { Err("it becomes a part of names in C") }
}

pub fn run(invocation: Invocation) -> Result<()> {
    let disk = Disk::default();
    let words = expand_option_files(invocation.args, &disk)?;
    let Some(options) = args::parse::<Options>(words, &disk)? else { return Ok(()) };
    let [images, objects] = [&options.image3, &options.image2]
        .map(|texts| texts.iter().map(|text| ImageOption::parse(text)).collect::<Vec<_>>());
    let mut entries =
        Errors::gather(images.iter().map(|image| images::read(image, &options, &disk)))?;
    for object in &objects {
        entries.extend(images::relocatable_ptx(object, &disk)?);
    }
    if options.concat {
        if !options.compresses() {
            let error = Diagnostic::error(Code::Usage, "--concat needs compression");
            return Err(error.help("drop one of the two options").into());
        }
        let method = |usual| options.compress_mode.method().unwrap_or(usual);
        entries = fatbin::concatenate(entries, method).map_err(cannot_pack)?;
    }
    let mut threads = None;
    let _tokens = jobs::claim(&mut threads);
    let fatbin = write_fatbin(entries, threads)?;
    if let Some(path) = &options.create {
        write_through(path, &fatbin.slices())?;
    }
    if let Some(path) = &options.embedded_fatbin {
        let bytes = fatbin.join();
        let side_file = side_file(path, bytes.len(), &options, &disk);
        side_file.iter().try_for_each(|file| write_through(file, &[&bytes]))?;
        let source = c_source::source(&bytes, side_file.as_deref(), &options);
        write_through(path, &[source.as_bytes()])?;
    }
    Ok(())
}

/// Where the bytes go if the C source at `path` is only to name them, which saves the host compiler
/// nearly all its time.
///
/// That is safe in nvcc's device link: it compiles the source at once, and then removes every file
/// that is named like its own. Other callers may move the source. And under `-flto` the compiler
/// leaves the reading to the final link, which comes too late.
fn side_file(path: &Path, size: usize, options: &Options, disk: &Disk) -> Option<PathBuf> {
    const SMALLEST: usize = 64 << 10;
    let is_worthwhile = options.link && !options.no_asm && size >= SMALLEST;
    let words = expand_option_files(is_worthwhile.then(process::calling_nvcc)??, disk).ok()?;
    let more = ["NVCC_PREPEND_FLAGS", "NVCC_APPEND_FLAGS"].into_iter().filter_map(std::env::var_os);
    let is_late =
        words.into_iter().chain(more).any(|word| word.to_string_lossy().contains("-flto"));
    std::path::absolute(path.with_extension("bin")).ok().filter(|_| !is_late)
}
