//! `gpuld link`, also as `ld.lld`, `lld -flavor gnu`, `nvlink` and `clang-nvlink-wrapper`.

use super::{Invocation, console};
use crate::driver::link::{self, Linked};
use crate::driver::side_files::{self, SideFile};
use crate::flags::link::{Request, command};
use crate::offload::dlink::Registered;
use crate::sys::{Disk, OutputFile, jobs, process, write_through};
use crate::toolchain::Installed;
use gpuld_formats::cuda::note::Toolkit;
use gpuld_linker::base::path::os_str;
use gpuld_linker::input::Vendor;
use gpuld_linker::{Code, Diagnostic, Errors, Result};
use std::path::Path;

pub fn run(Invocation { alias, args, disk }: Invocation) -> Result<()> {
    let vendor =
        alias.map(|alias| if alias.contains("nvlink") { Vendor::Cuda } else { Vendor::Amdgpu });
    let mut request = vendor.map(Request::for_vendor).unwrap_or_default();
    request.is_nvlink = alias == Some("nvlink");
    request.apply_command_line(args, disk)?;
    if request.shows_help {
        return console::print(command().render_help().to_string());
    }
    if request.shows_version {
        console::print(version(alias, disk))?;
    }
    if let Some(script) = request.host_script {
        return console::deliver(&[SideFile::new(request.output.unwrap_or("-".into()), script)]);
    }
    if request.inputs.is_empty() && request.shows_version {
        return Ok(());
    } else if request.inputs.is_empty() && request.options.vendor != Some(Vendor::Cuda) {
        return Err(Diagnostic::error(Code::Usage, "no input files").into());
    }
    if let Some(arch) = request.options.cuda.arch.filter(|_| request.reports.is_one_of_several) {
        request.reports.files().for_each(|path| side_files::add_target(path, arch));
    }
    request.reports.error_limit.inspect(|&limit| console::limit_errors(limit));
    let _tokens = jobs::claim(&mut request.options.threads);
    link_to_file(&request, disk)
}

fn link_to_file(request: &Request, disk: &Disk) -> Result<()> {
    let output_file = |path| {
        let file = OutputFile::new(path);
        if request.options.relocatable { file } else { file.executable() }
    };
    // The image waits in memory while its place is unknown: without -o a script may name it, and
    // the vendor decides whether a symbolic link is followed.
    let mut held = Vec::new();
    let mut named = request.output.as_deref().filter(|path| !path.is_symlink()).map(output_file);
    let output = named.as_mut().map_or(&mut held as _, |file| file as _);
    let (waiting, inputs) = link::with_libraries(request, disk)?;
    let Linked { mut report, side_files } = link::link(request, &inputs, disk, &Installed, output);
    report.diagnostics.extend(waiting.warnings);
    report.diagnostics.extend(console::deliver(&side_files).err().into_iter().flatten());
    if let Some(arch) = request.options.cuda.arch.filter(|_| request.reports.is_one_of_several) {
        report
            .diagnostics
            .iter_mut()
            .for_each(|diagnostic| diagnostic.message += &format!(" (target: {arch})"));
    }
    if report.failed() {
        return Err(Errors(report.diagnostics));
    }
    console::report(&report.diagnostics);

    let scripted = report.output_name.as_deref().filter(|_| request.output.is_none());
    let path = scripted.map_or(request.output(), |name| Path::new(os_str(name)));
    if let Some(map) = report.map.filter(|_| request.reports.verbose && report.cuda.arch.is_some())
    {
        console::trace(side_files::statistics(&map).as_bytes());
    }
    if let Some(file) = &request.reports.registration_file {
        let registered =
            Registered { modules: &report.cuda.modules, libraries: &waiting.registration };
        write_through(file, &[registered.stub_source()?.as_bytes()])?;
    }
    if let Some(file) = &request.reports.dependency_file {
        write_through(file, &[&side_files::dependency_rule(path, &disk.paths())])?;
    }
    match named {
        Some(file) => file.commit(),
        // nvlink writes through a link, and lld replaces it.
        None if report.vendor == Some(Vendor::Cuda) => write_through(path, &[&held]),
        None => output_file(path).write(&[&held]),
    }
}

/// Each line has what the programs that ask the replaced tool look for: "GNU" and "LLD N.N" from
/// lld, and the toolkit's "release N.N, VN.N.N" from nvlink.
fn version(alias: Option<&str>, disk: &Disk) -> String {
    let own = concat!("gpuld ", env!("CARGO_PKG_VERSION"));
    match alias {
        Some("nvlink") => {
            const START: &str = "Cuda compilation tools, release ";
            let real = process::real_program("nvlink")
                .and_then(|path| disk.open(&path).ok())
                .unwrap_or_default();
            let text =
                memchr::memmem::find(real, START.as_bytes()).map(|at| &real[at + START.len()..]);
            let release =
                text.and_then(|text| str::from_utf8(text.split(|&byte| byte < b' ').next()?).ok());
            let newest = format!("{0}, V{0}.0", Toolkit::NEWEST);
            format!(
                "nvlink: {own}, in place of the Cuda linker\n{START}{}\n",
                release.unwrap_or(&newest)
            )
        }
        Some("clang-nvlink-wrapper") => {
            format!("{own}, in place of clang-nvlink-wrapper version 22.1.0\n")
        }
        Some(_) => format!("{own}, in place of LLD 22.1.0 (compatible with GNU linkers)\n"),
        None => format!("{own} (compatible with GNU linkers)\n"),
    }
}
