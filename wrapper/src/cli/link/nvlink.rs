//! nvlink's options, and those that clang-nvlink-wrapper adds.

use super::ptxas::Ptxas;
use super::table::{Row, done, flag, valued};
use super::{Request, Value, usage};
use crate::cli::console;
use crate::sys::{Disk, write_file};
use gpuld_formats::names::demangle;
use gpuld_linker::input::Vendor;
use gpuld_linker::report::map::Map;
use gpuld_linker::{Code, Diagnostic, Report, Result};
use std::ffi::{OsStr, OsString};
use std::fmt::Write;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

/// What nvlink's options ask for besides the link itself.
#[derive(Default)]
pub struct Settings {
    /// Where to list the modules for nvcc's registration stub.
    registration_file: Option<PathBuf>,
    ptxas: Ptxas,
    /// Write this host linker script instead of linking.
    host_script: Option<String>,
}

#[rustfmt::skip]
pub const ROWS: &[Row] = &[
    valued("arch", "sm_NN", arch).help("Link for this NVIDIA architecture"),
    flag("g debug", |r| r.options.cuda.debug = true).help("Keep unreachable functions in a cubin, for a debugger"),
    flag("suppress-debug-info", |r| r.options.cuda.suppress_debug_info = true),
    flag("preserve-relocs", |r| r.options.cuda.preserve_relocs = true),
    valued("kernels-used", "NAME,...", |r, v| words(&v).map(|it| r.options.cuda.kernels_used.extend(it)))
        .help("Keep only the kernels whose names contain a NAME"),
    valued("variables-used", "NAME,...", |r, v| words(&v).map(|it| r.options.cuda.variables_used.extend(it))),
    flag("use-host-info", |r| r.options.cuda.ignore_host_info = false),
    flag("ignore-host-info", |r| r.options.cuda.ignore_host_info = true),
    flag("keep-system-libraries", |r| r.options.cuda.keep_system_libraries = true),
    flag("suppress-stack-size-warning", |r| r.options.cuda.suppress_stack_size_warning = true),
    flag("suppress-arch-warning", |r| r.options.cuda.suppress_arch_warning = true),
    flag("dump-callgraph dump-callgraph-no-demangle", |r| r.options.cuda.list_calls = true),
    valued("register-link-binaries", "FILE", |r, v| done(r.nvlink.registration_file.insert(v.path()))),
    valued("gen-host-linker-script ghls", "KIND", host_script),

    valued("cuda-path", "DIR", |r, v| done(r.nvlink.ptxas.toolkit.insert(v.path()))).help("Compile PTX inputs with DIR/bin/ptxas"),
    valued("ptxas-path", "PATH", |r, v| done(r.nvlink.ptxas.program.insert(v.path()))),
    valued("Xptxas", "OPTION,...", |r, v| words(&v).map(|it| r.nvlink.ptxas.options.extend(it))),
    valued("maxrregcount", "N", |r, v| v.number().map(|it| r.nvlink.ptxas.options.push(format!("-maxrregcount={it}")))),

    // An input that has only LTO IR is an error, so the options for that have nothing to act on.
    flag("dlto lto link-time-opt", |_| {}),
    valued("Xnvvm nvvmpath Ofast-compile Ofc split-compile split-compile-extended", "VALUE", |_, _| Ok(())),
    // These change nvlink's messages, or nothing that was seen.
    flag("report-arch disable-infos extra-warnings extrawarn device-stack-protector", |_| {}),
    valued("cpu-arch host-ccbin time tool-name", "VALUE", |_, _| Ok(())),
    valued("uidx-file uidx", "FILE", |_, _| unsupported("--uidx-file", "unified function tables")),
    valued("emit-ptx", "[BOOL]", |_, _| unsupported("--emit-ptx", "link-time optimisation of NVIDIA's IR")),
];

fn arch(request: &mut Request, value: Value) -> Result<()> {
    let arch = value
        .text()?
        .parse()
        .or_else(|_| value.invalid("an architecture such as sm_80 or sm_90a"))?;
    (request.options.vendor, request.options.cuda.arch) = (Some(Vendor::Cuda), Some(arch));
    Ok(())
}

fn words(value: &Value) -> Result<Vec<String>> {
    Ok(value.text()?.split(',').filter(|word| !word.is_empty()).map(String::from).collect())
}

fn unsupported(option: &str, feature: &str) -> Result<()> {
    let error = Diagnostic::error(Code::Unsupported, format!("{option} is not supported"));
    Err(error.help(format!("gpuld has no {feature}; drop the option")).into())
}

/// `nvcc -r` asks for a script that keeps the fatbins' sections apart in a partial host link.
fn host_script(request: &mut Request, value: Value) -> Result<()> {
    let rules = [".nvFatBinSegment", "__nv_relfatbin", ".nv_fatbin"]
        .map(|name| format!("  {name} : {{ *({name}) }}\n"));
    // The first is for `-T`, where only `INSERT` keeps the host's own layout. The second is an input file.
    let ending = value.choice(&[("lcs-abs", "INSERT AFTER .data;\n"), ("lcs-aug", "")])?;
    request.nvlink.host_script = Some(format!("SECTIONS\n{{\n{}}}\n{ending}", rules.concat()));
    Ok(())
}

/// Replaces each `--options-file` with the words in its files.
pub fn expand_option_files(args: Vec<OsString>, disk: &Disk) -> Result<Vec<OsString>> {
    const MOST_FILES: usize = 10_000;
    let (mut expanded, mut pending) = (Vec::with_capacity(args.len()), args);
    let mut files_read = 0;
    pending.reverse();
    while let Some(arg) = pending.pop() {
        let name =
            arg.as_bytes().strip_prefix(b"-").map(|name| name.strip_prefix(b"-").unwrap_or(name));
        let rest =
            name.and_then(|name| name.strip_prefix(b"options-file").or(name.strip_prefix(b"optf")));
        let files = match rest {
            Some([]) => pending.pop().ok_or_else(|| usage("--options-file needs a file"))?,
            Some([b'=', files @ ..]) => OsStr::from_bytes(files).to_owned(),
            _ => {
                expanded.push(arg);
                continue;
            }
        };
        // The value is a list, unless a file has this very name.
        let is_list = !Path::new(&files).exists();
        for file in files
            .as_bytes()
            .rsplit(|&byte| byte == b',' && is_list)
            .map(|it| Path::new(OsStr::from_bytes(it)))
        {
            files_read += 1;
            if files_read > MOST_FILES {
                return Err(usage(format!(
                    "{}: options files include each other without end",
                    file.display()
                )));
            }
            pending.extend(crate::flags::args::split_words(disk.open(file)?).into_iter().rev());
        }
    }
    Ok(expanded)
}

/// Runs after the last option.
pub(super) fn finish(request: &mut Request) -> Result<()> {
    let ptxas = Ptxas {
        debug: request.options.cuda.debug,
        verbose: request.reports.verbose,
        ..std::mem::take(&mut request.nvlink.ptxas)
    };
    request.options.cuda.assembler = Some(Arc::new(ptxas));
    request.options.explain.map |=
        request.reports.verbose && request.options.vendor == Some(Vendor::Cuda);
    Ok(())
}

/// Does what the options ask for in place of a link, if anything.
pub(super) fn instead_of_linking(request: &Request) -> Option<Result<()>> {
    let script = request.nvlink.host_script.as_ref()?;
    Some(
        request
            .output
            .as_ref()
            .map_or_else(|| console::print(script), |path| write_file(path, &[script.as_bytes()])),
    )
}

/// Runs after a link that succeeded, before its image is put in place.
pub(super) fn write_reports(request: &Request, report: &Report) -> Result<()> {
    if let Some(map) =
        report.map.as_ref().filter(|_| request.reports.verbose && report.cuda.arch.is_some())
    {
        console::trace(statistics(map).as_bytes());
    }
    let Some(path) = &request.nvlink.registration_file else { return Ok(()) };
    let mut text = format!("#define NUM_PRELINKED_OBJECTS {}\n", report.cuda.modules.len());
    for id in &report.cuda.modules {
        // The file is compiled as C.
        if !id
            .bytes()
            .all(|byte| byte.is_ascii_alphanumeric() || b"_$".contains(&byte) || !byte.is_ascii())
        {
            let error = Diagnostic::error(
                Code::BadInput,
                format!("the module id {id:?} is not an identifier"),
            );
            return Err(error.help("a host object is damaged; build it again").into());
        }
        text += &format!("DEFINE_REGISTER_FUNC({id})\n");
    }
    write_file(path, &[text.as_bytes()])
}

/// What `nvcc --resource-usage` shows of a link.
fn statistics(map: &Map) -> String {
    let total = |space: &str| {
        map.sections.iter().filter(|it| it.space == space).map(|it| it.size).sum::<u64>()
    };
    let mut text = format!(
        "gpuld: info: {} bytes gmem, {} bytes cmem[3]\n",
        total("global"),
        total("constant3")
    );
    for kernel in &map.kernels {
        let needs: Vec<_> = kernel
            .resources
            .iter()
            .map(|it| {
                format!(
                    "{} {}",
                    it.note.as_ref().map_or(it.value.to_string(), |_| "unknown".into()),
                    it.name
                )
            })
            .collect();
        let _ = writeln!(
            text,
            "gpuld: info: {} uses {}",
            demangle(kernel.name.as_bytes()),
            needs.join(", ")
        );
    }
    text
}
