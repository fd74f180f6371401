//! `--reproduce=FILE`: a tar archive of all that a link has read, with its command line.
//!
//! As in lld's, each file lies at its absolute path under one folder, and `response.txt` holds the
//! arguments with their paths changed to match.

use super::call::Call;
use crate::sys::process::quoted;
use crate::sys::{Disk, write_through};
use gpuld_linker::base::path::{joined, os_str};
use gpuld_linker::{Diagnostic, Result};
use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::path::{self, Component, Path, PathBuf};

/// Does what the option does, for a build whose link line is hard to reach.
pub const VARIABLE: &str = "GPULD_REPRODUCE";
/// Their files go to the folder in which the link is repeated.
const OUTPUTS: [&str; 7] = [
    "o",
    "output",
    "output-file",
    "Map",
    "register-link-binaries",
    "dependency-file",
    "why-extract",
];
/// These name programs, which stay where they are.
const PROGRAMS: [&str; 6] =
    ["cuda-path", "ptxas-path", "nvvmpath", "llvm", "linker-path", "host-ccbin"];

/// Takes the option out of the call, and returns the archive's name.
pub fn take_option(call: &mut Call) -> Option<PathBuf> {
    let prefixes: &[_] = match call.alias {
        _ if !call.is_link() => return None,
        // Among clang-linker-wrapper's arguments, the plain option is the host linker's.
        Some("clang-linker-wrapper") => &["--device-linker=--reproduce"],
        _ => &["--reproduce", "-reproduce", "--device-linker=--reproduce"],
    };
    let found = call.words.iter().enumerate().find_map(|(index, word)| {
        match prefixes
            .iter()
            .find_map(|prefix| word.as_encoded_bytes().strip_prefix(prefix.as_bytes()))?
        {
            [b'=', name @ ..] => Some((index..=index, PathBuf::from(os_str(name)))),
            [] => Some((index..=index + 1, call.words.get(index + 1)?.into())),
            _ => None,
        }
    });
    let Some((range, mut name)) = found else {
        return std::env::var_os(VARIABLE).filter(|name| !name.is_empty()).map(PathBuf::from);
    };
    call.words.drain(range);
    call.args = call.words.clone();
    // nvcc gives the same options to the link for each architecture.
    if call.words.iter().any(|word| word == "-report-arch") {
        let arch = call.words.iter().find_map(|word| word.to_str()?.strip_prefix("--arch="));
        arch.inspect(|arch| crate::driver::side_files::add_target(&mut name, arch));
    }
    Some(name)
}

pub fn write(archive: &Path, call: &Call, disk: &Disk) -> Result<()> {
    let read = disk.paths().into_iter().filter(|path| path.is_file());
    let files: BTreeMap<_, _> = read.map(|path| (inner_path(path), path)).collect();
    let holds = |inner: &Path| {
        files.range(inner.to_owned()..).next().is_some_and(|(file, _)| file.starts_with(inner))
    };
    let previous = [OsStr::new("")].into_iter().chain(call.words.iter().map(OsString::as_os_str));
    let relocated =
        call.words.iter().zip(previous).map(|(word, previous)| relocate(word, previous, holds));
    let mut words: Vec<_> = relocated.collect();
    if call.command == "link" {
        // Scripts name files from the folder that the link ran in.
        words.push(joined("-L./", inner_path(".".as_ref())));
        words.extend(
            call.alias.filter(|alias| alias.ends_with("lld")).map(|_| "-melf64_amdgpu".into()),
        );
    }
    let lines: Vec<_> =
        words.iter().flat_map(|word| [quoted(word), b"\n".into()].concat()).collect();
    let version = format!(
        "gpuld {} {}, in place of {}\n",
        env!("CARGO_PKG_VERSION"),
        call.command,
        call.tool()
    );

    let (mut tar, contents) = (tar::Builder::new(Vec::new()), Disk::default());
    let failed = |error| Diagnostic::io("write", archive, error);
    let mut add = |name: &Path, bytes: &[u8]| {
        let mut header = tar::Header::new_gnu();
        header.set_size(bytes.len() as u64);
        header.set_mode(0o644);
        tar.append_data(&mut header, Path::new("repro").join(name), bytes).map_err(failed)
    };
    add("response.txt".as_ref(), &lines)?;
    add("version.txt".as_ref(), version.as_bytes())?;
    for (name, path) in &files {
        add(name, contents.open(path)?)?;
    }
    write_through(archive, &[&tar.into_inner().map_err(failed)?])
}

/// The word as it has to be in the unpacked archive. `holds` tells of a file or folder that is there.
fn relocate(word: &OsStr, previous: &OsStr, holds: impl Fn(&Path) -> bool) -> OsString {
    let bytes = word.as_encoded_bytes();
    // A value follows an `=`, or the letter of a short option.
    let starts: Vec<_> = match bytes {
        [b'-', _, ..] => memchr::memchr_iter(b'=', bytes).map(|at| at + 1).chain([2]).collect(),
        _ => vec![0],
    };
    for start in starts.into_iter().filter(|&start| start < bytes.len()) {
        let (option, value) = (os_str(&bytes[..start]), Path::new(os_str(&bytes[start..])));
        let name = if start == 0 { previous } else { option }.to_string_lossy();
        let name = name.strip_prefix('-').unwrap_or_default().trim_matches(['-', '=']);
        if PROGRAMS.contains(&name) {
            break;
        } else if OUTPUTS.contains(&name) {
            return joined(option, value.file_name().unwrap_or(value.as_os_str()));
        } else if value.exists() && holds(&inner_path(value)) {
            return joined(option, Path::new(".").join(inner_path(value)));
        }
    }
    word.into()
}

/// The absolute path, without its root and without `..`.
fn inner_path(path: &Path) -> PathBuf {
    let mut inner = PathBuf::new();
    for part in path::absolute(path).unwrap_or(path.into()).components() {
        match part {
            Component::Normal(name) => inner.push(name),
            Component::ParentDir => _ = inner.pop(),
            _ => {}
        }
    }
    inner
}
