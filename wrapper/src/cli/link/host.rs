//! A host link that reaches us under the name `ld.lld`, as it does with `clang -B shims -fuse-ld=lld`.

use super::Invocation;
use crate::sys::Disk;
use crate::sys::process;
use gpuld_linker::{Code, Diagnostic, Result};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;

/// Replaces this process with the real linker if the command line is for a host. Compiler drivers
/// always tell, by naming an emulation.
///
/// Otherwise it returns the invocation with its response files read, since a pipe can be read only once.
pub fn forward(invocation: Invocation, disk: &Disk) -> Result<Invocation> {
    let Some(name @ ("ld.lld" | "lld")) = invocation.alias else { return Ok(invocation) };
    let words = crate::flags::args::expand_response_files(invocation.args.clone(), disk)?;
    let is_host = |emulation: &&std::ffi::OsString| {
        let name = emulation.to_string_lossy();
        name != "elf64_amdgpu" && (name.starts_with("elf") || name.contains("linux"))
    };
    let mut emulations = words.windows(2).filter(|pair| pair[0] == "-m").map(|pair| &pair[1]);
    let Some(emulation) = emulations.next_back().filter(is_host) else {
        return Ok(Invocation { args: words, ..invocation });
    };
    let Some(real) = process::real_program(name) else {
        let message = format!(
            "-m {} asks for a host link, and no real {name} was found",
            emulation.display()
        );
        let error = Diagnostic::error(Code::Tool, message);
        return Err(error.help("put lld on PATH, or name it with clang's --ld-path").into());
    };
    // The words may be too many for a command line, so files that can be read again are left to it.
    let words = if disk.paths().into_iter().all(Path::is_file) { invocation.args } else { words };
    Err(Diagnostic::io("run", &real, Command::new(&real).args(words).exec()).into())
}
