//! `gpuld link`, also as `ld.lld`, `lld -flavor gnu`, `nvlink` and `clang-nvlink-wrapper`.

use super::{Invocation, console};
use crate::driver::link::{self, Linked};
use crate::driver::side_files::{self, SideFile};
use crate::flags::args::expand_response_files;
use crate::flags::link::{Request, command};
use crate::sys::{Disk, OutputFile, jobs, process, write_file};
use crate::toolchain::Installed;
use gpuld_linker::base::path::os_str;
use gpuld_linker::input::Vendor;
use gpuld_linker::{Code, Diagnostic, Errors, Result};
use std::ffi::OsString;
use std::mem::ManuallyDrop;
use std::path::Path;

pub fn run(Invocation { alias, args }: Invocation) -> Result<()> {
    // The process is about to end, which unmaps the inputs faster than we could.
    let disk: &Disk = &ManuallyDrop::new(Disk::default());
    let (mut request, words) = match alias {
        None => (Request::default(), args),
        Some(name @ ("ld.lld" | "lld")) => {
            (Request::for_vendor(Vendor::Amdgpu), forward_host_link(name, args, disk)?)
        }
        Some("nvlink" | "clang-nvlink-wrapper") => (Request::for_vendor(Vendor::Cuda), args),
        Some(_) => (Request::for_vendor(Vendor::Amdgpu), args),
    };
    request.is_nvlink = alias == Some("nvlink");
    request.apply_command_line(words, disk)?;
    if request.shows_help {
        return console::print(command().render_help().to_string());
    }
    if request.shows_version {
        // Build systems look for "GNU" here to learn which options a linker takes.
        console::print(format!(
            "gpuld {} (compatible with GNU linkers)\n",
            env!("CARGO_PKG_VERSION")
        ))?;
    }
    if let Some(script) = request.host_script {
        return console::deliver(&[SideFile::new(request.output.unwrap_or("-".into()), script)]);
    }
    if request.inputs.is_empty() && request.options.vendor != Some(Vendor::Cuda) {
        let error = Diagnostic::error(Code::Usage, "no input files");
        return if request.shows_version { Ok(()) } else { Err(error.into()) };
    }
    request.reports.error_limit.inspect(|&limit| console::limit_errors(limit));
    let _tokens = jobs::claim(&mut request.options.threads);
    link_to_file(&request, disk)
}

fn link_to_file(request: &Request, disk: &Disk) -> Result<()> {
    // Without -o, a script may yet name the output.
    let mut unnamed = Vec::new();
    let mut named = request.output.as_deref().map(OutputFile::new);
    if !request.options.relocatable {
        named = named.map(OutputFile::executable);
    }
    let output = named.as_mut().map_or(&mut unnamed as _, |file| file as _);
    let Linked { mut report, side_files } =
        link::link(request, &request.inputs, disk, &Installed, output);
    report.diagnostics.extend(console::deliver(&side_files).err().into_iter().flatten());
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
        write_file(file, &[side_files::registration_list(&report.cuda.modules)?.as_bytes()])?;
    }
    if let Some(file) = &request.reports.dependency_file {
        write_file(file, &[&side_files::dependency_rule(path, &disk.paths())])?;
    }
    named.map_or_else(|| write_file(path, &[&unnamed]), OutputFile::commit)
}

/// A host link reaches us under lld's name with `clang -B shims -fuse-ld=lld`, and compiler drivers
/// always tell one by naming an emulation. For such a link this process becomes the real linker.
///
/// Otherwise it returns the words with their response files read, since a pipe can be read only once.
fn forward_host_link(name: &str, given: Vec<OsString>, disk: &Disk) -> Result<Vec<OsString>> {
    let words = expand_response_files(given.clone(), disk)?;
    let is_host = |emulation: &&OsString| {
        let name = emulation.to_string_lossy();
        name != "elf64_amdgpu" && (name.starts_with("elf") || name.contains("linux"))
    };
    let mut emulations = words.windows(2).filter(|pair| pair[0] == "-m").map(|pair| &pair[1]);
    let Some(emulation) = emulations.next_back().filter(is_host) else { return Ok(words) };
    let Some(real) = process::real_program(name) else {
        let message = format!(
            "-m {} asks for a host link, and no real {name} was found",
            emulation.display()
        );
        let error = Diagnostic::error(Code::Tool, message);
        return Err(error.help("put lld on PATH, or name it with clang's --ld-path").into());
    };
    // The words may be too many for a command line, so files that can be read again are left to it.
    let words = if disk.paths().into_iter().all(Path::is_file) { given } else { words };
    Err(process::replace_self(&real, &words).into())
}
