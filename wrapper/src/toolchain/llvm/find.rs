//! Finds a compiler that is new enough for the bitcode.

use crate::sys::process::{calling_clang, find_program, is_executable};
use crate::toolchain::step::version_text;
use gpuld_linker::input::codegen::Module;
use gpuld_linker::{Code, Diagnostic, Result};
use std::path::{Path, PathBuf};

/// The program that is `named` or in `GPULD_LLVM`; else the first that is new enough of the clang that
/// started us, and `clang-N` and `clang` on the path, N being the version of the bitcode.
pub fn compiler(named: Option<&Path>, modules: &[Module]) -> Result<PathBuf> {
    let newest = modules.iter().rev().max_by_key(|module| module.bitcode.llvm_version());
    let Module { file, bitcode, .. } = newest.expect("a compilation has a module");
    let needed = bitcode.llvm_version().unwrap_or(0);
    let from_environment = std::env::var_os("GPULD_LLVM").filter(|name| !name.is_empty());
    let named = named.map(Path::to_owned).or(from_environment.map(PathBuf::from));
    let usual = [calling_clang(), Some(format!("clang-{needed}").into()), Some("clang".into())];
    let candidates = if named.is_some() { &[named.clone()][..] } else { &usual };

    let message = format!("{file} is LLVM {needed} bitcode, and no compiler for it was found");
    let mut error = Diagnostic::error(Code::Tool, message).file(file);
    for name in candidates.iter().flatten() {
        let problem = match find_program(name).map(|program| (version(&program), program)) {
            None => "was not found".into(),
            Some((None, _)) => "does not tell an LLVM version".into(),
            Some((Some(version), _)) if version < needed => {
                format!("is too old: version {version}")
            }
            Some((_, program)) if named.is_some() => return Ok(program),
            Some((_, clang)) => return Ok(beside(&clang, "llvm-lto2").unwrap_or(clang)),
        };
        error = error.note(format!("{} {problem}", name.display()));
    }
    let help = format!("name a clang {needed} or newer with --llvm=PROGRAM or GPULD_LLVM");
    Err(error.help(help).into())
}

/// Another program of the same LLVM.
pub fn beside(program: &Path, name: &str) -> Option<PathBuf> {
    Some(program.canonicalize().ok()?.with_file_name(name)).filter(|path| is_executable(path))
}

pub fn version(program: &Path) -> Option<u32> {
    let answer = version_text(program)?;
    str::from_utf8(&answer).ok()?.split_once("version ")?.1.split('.').next()?.parse().ok()
}
