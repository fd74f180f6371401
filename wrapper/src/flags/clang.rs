//! What matters to a device link among the options that the reference wrapper would give to clang.

use super::link::{CodegenOptions, Request};
use super::wrap::Options;
use gpuld_linker::base::path::os_str;
use gpuld_linker::input::Vendor;
use gpuld_linker::{Code, Diagnostic, Result};
use std::ffi::OsString;
use std::path::PathBuf;

/// What clang would make of its options for its linker.
#[derive(Default)]
pub struct ForLinker {
    pub words: Vec<OsString>,
    /// `-resource-dir`: where clang's runtime libraries are.
    pub resource_folder: Option<PathBuf>,
    /// The code is instrumented, and needs the profile runtime.
    pub is_profiled: bool,
}

/// The starts of the options that clang forwards, and that change nothing in the linked code: they are
/// about messages, about finding tools, or about choices that were made when compiling.
#[rustfmt::skip]
const WITHOUT_EFFECT: [&str; 17] = [
    "-g", "-v", "-w", "-W", "-R", "-flto", "-fno-lto", "-ftime-report", "-fuse-ld", "-save-temps", "-nogpulib",
    "-mcode-object-version", "-no-canonical-prefixes", "-use-spirv-backend", "--cuda-path", "--rocm-path", "--sysroot",
];

const TOOLKIT: [&str; 2] = ["--cuda-path=", "--ptxas-path="];
const PROFILING: [&str; 3] = ["-fprofile-generate", "-fprofile-instr-generate", "-fcreate-profile"];

/// Applies the `--device-compiler` words of one target, and what clang 19 sends in their place.
pub fn apply(
    own: &Options,
    mut words: impl Iterator<Item = OsString>,
    link: &mut Request,
) -> Result<ForLinker> {
    let (codegen, is_nvidia) = (&mut link.codegen, link.options.vendor == Some(Vendor::Cuda));
    let mut level = own.opt_level.as_ref().map(|level| level.trim_start_matches('O').to_owned());
    let mut is_debug = own.device_debug && level.is_some();
    let mut llvm_options = own.mllvm.clone();
    codegen.ptxas_options.extend(own.ptxas_arg.clone());
    let patterns = [&own.pass_remarks, &own.pass_remarks_missed, &own.pass_remarks_analysis];
    for (kind, pattern) in ["", "-missed", "-analysis"].into_iter().zip(patterns) {
        llvm_options.extend(pattern.iter().map(|pattern| format!("-pass-remarks{kind}={pattern}")));
    }

    let mut linker = ForLinker::default();
    while let Some(word) = words.next() {
        let text = word.to_string_lossy();
        let starts = |prefixes: &[&str]| prefixes.iter().any(|prefix| text.starts_with(prefix));
        let mut value = || words.next().map(|value| value.to_string_lossy().into_owned());
        // Clang has checked it, and the only word that it may be is `all`.
        let count = || text.split_once('=')?.1.parse().ok();
        match &*text {
            "-g0" | "-gline-tables-only" | "-gline-directives-only" | "-g1" => is_debug = false,
            "-g" | "-g2" | "-g3" | "-ggdb" => is_debug = true,
            "-mllvm" => llvm_options.extend(value()),
            "-Xcuda-ptxas" => codegen.ptxas_options.extend(value()),
            "-Xlinker" => linker.words.extend(words.next()),
            "-resource-dir" => linker.resource_folder = words.next().map(PathBuf::from),
            _ if starts(&["-resource-dir="]) => {
                linker.resource_folder =
                    Some(os_str(&word.as_encoded_bytes()["-resource-dir=".len()..]).into())
            }
            _ if starts(&["-flto-partitions="]) => codegen.set_partitions(count().unwrap_or(1)),
            _ if starts(&["-flto-jobs="]) => codegen.set_thin_jobs(count().unwrap_or(0)),
            _ if starts(&PROFILING) => linker.is_profiled = true,
            _ if starts(&["-O"]) => level = Some(text[2..].into()),
            _ if starts(&["-Rpass"]) => {
                llvm_options.push(text.replacen("-Rpass", "-pass-remarks", 1))
            }
            _ if starts(&["-Wl,"]) => {
                let list = word.as_encoded_bytes().split(|&byte| byte == b',').skip(1);
                linker.words.extend(list.map(|word| os_str(word).into()));
            }
            _ if starts(&["-L", "-l"]) || is_nvidia && starts(&TOOLKIT) => linker.words.push(word),
            _ if starts(&WITHOUT_EFFECT) => {}
            _ => {
                let message =
                    format!("the compiler option {text} is not passed on to the device link");
                let help = "give LLVM's own option for it with -mllvm, if there is one";
                link.warnings.push(Diagnostic::warning(Code::Unsupported, message).help(help));
            }
        }
    }

    llvm_options.iter().for_each(|option| codegen.llvm_option(option));
    codegen.optimization = level.as_deref().map(CodegenOptions::level).transpose()?;
    codegen.codegen_level = codegen.optimization.filter(|_| !is_nvidia && codegen.host.is_none());
    // NVIDIA's tools give full debug information only to code that is not optimized.
    link.options.cuda.debug |= is_nvidia && is_debug && codegen.optimization.unwrap_or(0) == 0;
    Ok(linker)
}

/// Takes each `-mllvm` out of a linker's words, since a host linker would not know it.
pub fn take_llvm_options(
    mut words: impl Iterator<Item = OsString>,
    codegen: &mut CodegenOptions,
) -> Vec<OsString> {
    let mut rest = Vec::new();
    while let Some(word) = words.next() {
        match (word == "-mllvm").then(|| words.next()).flatten() {
            Some(option) => codegen.llvm_option(&option.to_string_lossy()),
            None => rest.push(word),
        }
    }
    rest
}
