//! nvlink's options, and those that clang-nvlink-wrapper adds.

use super::request::Request;
use super::row::{Row, Value, done, flag, valued};
use gpuld_linker::Result;
use gpuld_linker::input::Vendor;

#[rustfmt::skip]
pub const LINK: &[Row] = &[
    valued("arch", "sm_NN", arch).help("Link for this NVIDIA architecture"),
    flag("g debug", |r| r.options.cuda.debug = true).help("Keep unreachable functions in a cubin, for a debugger"),
    flag("suppress-debug-info", |r| r.options.cuda.suppress_debug_info = true),
    flag("preserve-relocs", |r| r.options.cuda.preserve_relocs = true),
    valued("kernels-used", "NAME,...", |r, v| words(&v).map(|list| r.options.cuda.kernels_used.extend(list)))
        .help("Keep only the kernels whose names contain a NAME"),
    valued("variables-used", "NAME,...", |r, v| words(&v).map(|list| r.options.cuda.variables_used.extend(list))),
    flag("gc-variables", |r| (r.options.gc_sections, r.options.cuda.gc_variables) = (true, true))
        .help("As --gc-sections, and the host looks up no variable that it does not name"),
    flag("use-host-info", |r| r.options.cuda.ignore_host_info = false),
    flag("ignore-host-info", |r| r.options.cuda.ignore_host_info = true),
    flag("keep-system-libraries", |r| r.options.cuda.keep_system_libraries = true),
    flag("suppress-stack-size-warning", |r| r.options.cuda.suppress_stack_size_warning = true),
    flag("suppress-arch-warning", |r| r.options.cuda.suppress_arch_warning = true),

    valued("Xptxas", "OPTION,...", ptxas_options),
    valued("maxrregcount", "N", |r, v| v.number().map(|number| r.codegen.ptxas_options.push(format!("-maxrregcount={number}")))),

    flag("dlto lto link-time-opt", |r| r.options.cuda.lto = true).help("Optimize NVIDIA's LTO IR with the toolkit's nvlink"),
    valued("nvvmpath", "DIR", |r, v| done(r.codegen.nvvm.insert(v.path()))),
    valued("Xnvvm", "OPTION,...", nvvm_option),
    valued("split-compile", "N", nvvm_option),
    flag("nvvm-latest", |r| r.codegen.nvvm_options.push("--nvvm-latest".into())),
    valued("Ofast-compile Ofc", "LEVEL", |r, v| {
        r.codegen.ptxas_options.push(format!("-Ofc={}", v.text()?));
        nvvm_option(r, v)
    }),
    flag("device-stack-protector", |r| r.codegen.nvvm_options.push("--device-stack-protector".into())),
    flag("report-arch", |r| r.reports.is_one_of_several = true),

    // Without effect: these are about nvlink's own messages, timing and threads, or about the host.
    flag("disable-infos extra-warnings extrawarn", |_| {}),
    valued("cpu-arch host-ccbin time tool-name split-compile-extended", "VALUE", |_, _| Ok(())),
];

#[rustfmt::skip]
pub const FILES: &[Row] = &[
    valued("register-link-binaries", "FILE", |r, v| done(r.reports.registration_file.insert(v.path()))),
    valued("gen-host-linker-script ghls", "KIND", host_script),
];

#[rustfmt::skip]
pub const PRINTING: &[Row] = &[
    flag("dump-callgraph dump-callgraph-no-demangle", |r| r.options.cuda.list_calls = true),
];

#[rustfmt::skip]
pub const PROGRAMS: &[Row] = &[
    valued("cuda-path", "DIR", |r, v| done(r.codegen.toolkit.insert(v.path()))).help("Compile PTX inputs with DIR/bin/ptxas"),
    valued("ptxas-path", "PATH", |r, v| done(r.codegen.ptxas.insert(v.path()))),
];

fn arch(request: &mut Request, value: Value) -> Result<()> {
    let arch = value
        .text()?
        .parse()
        .or_else(|_| value.invalid("an architecture such as sm_80 or sm_90a"))?;
    (request.options.vendor, request.options.cuda.arch) = (Some(Vendor::Cuda), Some(arch));
    Ok(())
}

fn nvvm_option(request: &mut Request, value: Value) -> Result<()> {
    value.text().map(|text| request.codegen.nvvm_options.push(format!("-{}={text}", value.option)))
}

/// nvcc joins the options for ptxas with spaces, and users join them with commas.
fn ptxas_options(request: &mut Request, value: Value) -> Result<()> {
    let text = value.text()?;
    let options = text.split([',', ' ']).filter(|word| !word.is_empty());
    request.codegen.ptxas_options.extend(options.map(String::from));
    Ok(())
}

fn words(value: &Value) -> Result<Vec<String>> {
    Ok(value.text()?.split(',').filter(|word| !word.is_empty()).map(String::from).collect())
}

/// `nvcc -r` asks for a script that keeps the fatbins' sections apart in a partial host link.
fn host_script(request: &mut Request, value: Value) -> Result<()> {
    let rules = [".nvFatBinSegment", "__nv_relfatbin", ".nv_fatbin"]
        .map(|name| format!("  {name} : {{ *({name}) }}\n"));
    // The first is for `-T`, where only `INSERT` keeps the host's own layout. The second is an input file.
    let ending = value.choice(&[("lcs-abs", "INSERT AFTER .data;\n"), ("lcs-aug", "")])?;
    request.host_script = Some(format!("SECTIONS\n{{\n{}}}\n{ending}", rules.concat()));
    Ok(())
}
