//! A command line, as the tool that we stand in for would see it.

use crate::flags::args::{expand_option_files, expand_response_files};
use crate::flags::link::own_option;
use crate::sys::{Disk, process};
use gpuld_linker::base::path::os_str;
use gpuld_linker::{Files, Result};
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

pub struct Call {
    pub command: &'static str,
    pub alias: Option<&'static str>,
    /// As they were given, so that they fit on a command line; but a pipe among them has been read.
    pub args: Vec<OsString>,
    /// The arguments with their response and option files read. If one cannot be, the command says so.
    pub words: Vec<OsString>,
}

impl Call {
    pub fn new(
        command: &'static str,
        alias: Option<&'static str>,
        args: Vec<OsString>,
        disk: &Disk,
    ) -> Result<Self> {
        let mut call = Self { command, alias, args, words: Vec::new() };
        if alias.is_none() && !call.is_link() {
            return Ok(call);
        }
        let mut names =
            call.args.iter().filter_map(|word| word.as_encoded_bytes().strip_prefix(b"@"));
        if names.any(|name| !Path::new(os_str(name)).is_file()) {
            call.args = expand_response_files(call.args, disk)?;
        }
        let files = &RegularFiles(Disk::default());
        let words = expand_response_files(call.args.clone(), files)
            .and_then(|words| expand_option_files(words, files));
        Ok(Self { words: words.unwrap_or_else(|_| call.args.clone()), ..call })
    }

    pub fn is_link(&self) -> bool {
        ["link", "wrap", "dlink"].contains(&self.command)
    }

    /// The name of the tool that does the same job.
    pub fn tool(&self) -> &'static str {
        let names_arch = |word: &OsString| {
            word.to_string_lossy().starts_with("-arch")
                || word.to_string_lossy().starts_with("--arch")
        };
        match (self.alias, self.command) {
            (Some("amdgcn-amdhsa-ld.lld"), _) => "ld.lld",
            (Some(alias), _) => alias,
            (None, "link") if self.words.iter().any(names_arch) => "nvlink",
            (None, "link") => "ld.lld",
            (None, "wrap") => "clang-linker-wrapper",
            (None, _) => "nvcc",
        }
    }

    pub fn real_program(&self) -> Option<PathBuf> {
        process::real_program(self.tool())
    }

    /// A script or another option of gpuld's, which would be lost on the real tool.
    pub fn own_option(&self) -> Option<&OsString> {
        let tool = self.tool();
        self.words.iter().find(|word| match self.command {
            "link" => own_option(tool, word),
            "wrap" => is_own_in_wrap(word),
            _ => false,
        })
    }
}

/// Leaves pipes unread, for the command.
pub struct RegularFiles(pub Disk);

impl Files for RegularFiles {
    fn read(&self, path: &Path) -> std::io::Result<&[u8]> {
        if self.exists(path) { self.0.read(path) } else { Err(std::io::ErrorKind::NotFound.into()) }
    }

    fn exists(&self, path: &Path) -> bool {
        self.0.exists(path)
    }
}

fn is_own_in_wrap(word: &OsStr) -> bool {
    let text = word.to_string_lossy();
    let Some(option) = text.strip_prefix("--") else { return false };
    let (name, mut value) = option.split_once('=').unwrap_or((option, ""));
    // The value may start with the target that it is for.
    if let Some((_, scoped)) = value.split_once('=').filter(|_| !value.starts_with('-')) {
        value = scoped;
    }
    match name {
        "device-linker" | "linker-arg" => own_option("ld.lld", value.as_ref()),
        _ => ["emit-object", "pin", "llvm"].contains(&name),
    }
}
