//! Finds and runs the host linker.

use crate::driver::host_tools::{Finish, HostLinker};
use crate::offload::hostlink::command::Command;
use crate::offload::hostlink::members::Family;
use crate::offload::hostlink::script::HostScript;
use crate::sys::process::{self, Scratch, Tool};
use crate::sys::{Disk, Staged, old_output, write_file};
use gpuld_linker::base::path::{joined, os_str};
use gpuld_linker::{Code, Diagnostic, Result};
use std::ffi::OsString;
use std::path::{Path, PathBuf};

/// The program to run, and its family, which is told by the name that its links lead to.
pub fn find(path: &Path) -> Result<(PathBuf, Family)> {
    const FAMILIES: [(&str, Family); 4] =
        [("lld", Family::Lld), ("mold", Family::Mold), ("gold", Family::Gold), ("ld", Family::Bfd)];
    let found = process::find_program(path);
    // With `-fuse-ld=lld`, clang finds our shim for the host link too.
    if found.as_deref().is_some_and(process::is_gpuld) {
        let message = format!("the host linker {} is gpuld itself", path.display());
        let help = "name the real one with clang's --ld-path";
        let error = Diagnostic::error(Code::Tool, message).help(help);
        return Ok((process::real_program("ld.lld").ok_or(error)?, Family::Lld));
    }
    let real = found.and_then(|found| found.canonicalize().ok());
    let name = real.as_deref().unwrap_or(path).file_name().unwrap_or_default().to_string_lossy();
    let named =
        FAMILIES.into_iter().find(|(word, _)| name.split(['-', '.']).any(|part| part == *word));
    Ok((path.into(), named.map_or(Family::Unknown, |(_, family)| family)))
}

/// lld and mold have none, and gold does not say. A linker that we do not know may be a script around
/// ld, or a compiler driver.
pub fn default_folders(linker: &HostLinker) -> Vec<PathBuf> {
    let ask = |program: &Path, question| {
        let answer = std::process::Command::new(program).arg(question).env("LC_ALL", "C").output();
        answer.map(|answer| answer.stdout).unwrap_or_default()
    };
    let of_ld = |program| HostScript::parse(&ask(program, "--verbose")).library_paths;
    match linker.family {
        Family::Bfd => of_ld(&linker.path),
        Family::Lld | Family::Mold => Vec::new(),
        Family::Gold | Family::Unknown => {
            let answer = ask("cc".as_ref(), "-print-search-dirs");
            let mut lines = answer.split(|&byte| byte == b'\n');
            let list = lines.find_map(|line| line.strip_prefix(b"libraries: =")).unwrap_or(b"");
            std::env::split_paths(os_str(list)).chain(of_ld("ld".as_ref())).collect()
        }
    }
}

pub fn link_image(linker: &HostLinker, command: &Command) -> Result<Vec<u8>> {
    let scratch = Scratch::new()?;
    let output = scratch.path("image");
    run(linker, command, |words| words.extend(["-o".into(), output.clone().into()]))?;
    let unread = |error| Diagnostic::io("read", "the host linker's output".as_ref(), error).into();
    std::fs::read(&output).map_err(unread)
}

pub fn link_program(linker: &HostLinker, command: &Command, finish: Finish) -> Result<()> {
    let line = command.line;
    let check = |output: &Path| {
        // A disk of its own, since the output is no dependency.
        let disk = Disk::default();
        let replacement = if output.is_file() { finish(disk.open(output)?)? } else { None };
        replacement.map_or(Ok(()), |parts| write_file(output, &parts.slices()))
    };
    let staged = (!line.needs_real_output(linker.family)).then(|| Staged::beside(&line.output));
    let Some(staged) = staged.flatten() else {
        return old_output::protect(&line.output, command.inputs, || {
            run(linker, command, |_| {}).and_then(|()| check(&line.output))
        });
    };
    let linked = run(linker, command, |words| command.redirect(words, &staged.path));
    line.map.iter().try_for_each(|map| staged.correct_name_in(&map_file(map, &line.output)))?;
    linked.and_then(|()| check(&staged.path))?;
    staged.commit()
}

/// GNU ld also takes the folder for a map.
fn map_file(map: &Path, output: &Path) -> PathBuf {
    match map.is_dir() {
        true => map.join(joined(output.file_name().unwrap_or_default(), ".map")),
        false => map.into(),
    }
}

fn run(
    linker: &HostLinker,
    command: &Command,
    edit: impl FnOnce(&mut Vec<OsString>),
) -> Result<()> {
    let scratch = (!command.objects.is_empty()).then(Scratch::new).transpose()?;
    let paths = scratch.iter().flat_map(|scratch| {
        command.objects.iter().map(|(name, contents)| scratch.write(name, &contents.slices()))
    });
    let mut tool = Tool::new("the host linker", &linker.path);
    let mut words = command.words(paths.collect::<Result<Vec<_>>>()?);
    edit(&mut words);
    tool.args(words);
    if linker.is_verbose {
        tool.show();
    }
    tool.run()
}
