//! What `wrap` and `dlink` get of this machine.

use super::step::is_lto2;
use super::{Installed, host_linker, spirv};
use crate::driver::host_tools::{Finish, HostLinker, HostTools, Image};
use crate::flags::link::CodegenOptions;
use crate::offload::hostlink::{command::Command, members::Family};
use crate::sys::process::{self, Tool};
use crate::sys::{Pages, heap, jobs};
use gpuld_linker::Result;
use gpuld_linker::base::path::os_str;
use std::any::Any;
use std::ffi::OsString;
use std::io::Write;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

impl HostTools for Installed {
    fn find_linker(&self, name: &Path) -> Result<(PathBuf, Family)> {
        host_linker::find(name)
    }

    fn default_folders(&self, linker: &HostLinker) -> Vec<PathBuf> {
        host_linker::default_folders(linker)
    }

    fn link_image(&self, linker: &HostLinker, command: &Command) -> Result<Vec<u8>> {
        host_linker::link_image(linker, command)
    }

    fn link_program(&self, linker: &HostLinker, command: &Command, finish: Finish) -> Result<()> {
        host_linker::link_program(linker, command, finish)
    }

    fn calling_clang(&self) -> Option<PathBuf> {
        process::calling_clang()
    }

    fn resource_folder(&self, options: &CodegenOptions) -> Option<PathBuf> {
        let mut clang = std::process::Command::new(clang(options));
        let answer = clang.arg("-print-resource-dir").output().ok()?;
        answer.status.success().then(|| os_str(answer.stdout.trim_ascii_end()).into())
    }

    fn link_spirv(
        &self,
        code: &[&[u8]],
        words: &[OsString],
        how: &CodegenOptions,
    ) -> Result<Vec<u8>> {
        spirv::link(&clang(how), code, words, how.verbose)
    }

    fn tell(&self, text: &str) {
        // If standard error is closed there is nobody left to tell.
        let _ = std::io::stderr().write_all(text.as_bytes());
    }

    fn show(&self, program: &Path, words: &[OsString]) {
        Tool::new("a step", program).args(words).show();
    }

    fn claim_threads(&self, threads: &mut Option<NonZeroUsize>) -> Box<dyn Any> {
        Box::new(jobs::claim(threads))
    }

    fn new_image(&self) -> Box<dyn Image> {
        Box::new(Pages::Small(Vec::new()))
    }

    fn release_memory(&self) {
        heap::release_freed_memory();
    }
}

/// The clang that the user has named, or that started us, or else the one on the path.
fn clang(options: &CodegenOptions) -> PathBuf {
    let variable = std::env::var_os("GPULD_LLVM").filter(|name| !name.is_empty());
    let named = options.llvm.clone().or(variable.map(PathBuf::from));
    let is_clang = |program: &PathBuf| !is_lto2(program);
    named.filter(is_clang).or_else(process::calling_clang).unwrap_or("clang".into())
}
