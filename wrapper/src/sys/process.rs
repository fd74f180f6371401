//! Running other programs: the host linker, and the user's compiler.

use crate::sys::interrupt;
use gpuld_linker::base::path::joined;
use gpuld_linker::base::text::Escaped;
use gpuld_linker::{Code, Diagnostic, Result};
use rustix::process::{Pid, Signal, WaitId, WaitIdOptions};
use std::ffi::{OsStr, OsString};
use std::io::{Read, Seek, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::{self, Path, PathBuf};
use std::process::{Command, ExitStatus, Stdio};
use std::{env, fs, io};

/// Longer command lines go through a response file. Linux always allows twice as much.
const MAX_COMMAND_LINE: usize = 64 << 10;

/// A temporary folder that goes away with this value, or when a signal ends the process.
pub struct Scratch {
    folder: tempfile::TempDir,
    _cleanup: interrupt::Guard,
}

impl Scratch {
    pub fn new() -> Result<Self> {
        Self::inside(&env::temp_dir())
    }

    pub fn inside(parent: &Path) -> Result<Self> {
        let made = interrupt::guard(|| {
            let private = fs::Permissions::from_mode(0o700);
            let folder = tempfile::Builder::new()
                .prefix(".gpuld")
                .permissions(private)
                .tempdir_in(parent)?;
            let path = folder.path().to_owned();
            Ok((folder, move || drop(fs::remove_dir_all(path))))
        });
        // The crate's message names the temporary folder, which means nothing to the user.
        let failed =
            |error: io::Error| Diagnostic::io("make a folder in", parent, error.kind().into());
        let (folder, _cleanup) = made.map_err(failed)?;
        Ok(Self { folder, _cleanup })
    }

    pub fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.folder.path().join(name)
    }

    /// The names of the files in it, in order.
    pub fn names(&self) -> Result<Vec<String>> {
        let entries = self.path("").read_dir().and_then(Iterator::collect::<io::Result<Vec<_>>>);
        let files = entries.map_err(unreadable)?.into_iter().filter(|entry| entry.path().is_file());
        let mut names =
            Vec::from_iter(files.filter_map(|file| file.file_name().into_string().ok()));
        names.sort();
        Ok(names)
    }

    pub fn read(&self, name: &str) -> Result<Vec<u8>> {
        Ok(fs::read(self.path(name)).map_err(unreadable)?)
    }

    pub fn write(&self, name: impl AsRef<Path>, parts: &[&[u8]]) -> Result<PathBuf> {
        let path = self.path(name);
        let written = fs::File::create(&path)
            .and_then(|mut file| parts.iter().try_for_each(|part| file.write_all(part)));
        written.map_err(|error| {
            Diagnostic::io("write a temporary file in", &env::temp_dir(), error)
        })?;
        Ok(path)
    }
}

fn unreadable(error: io::Error) -> Diagnostic {
    Diagnostic::io("read a temporary file in", &env::temp_dir(), error)
}

/// A program and its arguments.
#[derive(Clone)]
pub struct Tool {
    /// What the program is to the user, such as "the host linker".
    role: &'static str,
    program: PathBuf,
    args: Vec<OsString>,
}

impl Tool {
    pub fn new(role: &'static str, program: impl Into<PathBuf>) -> Self {
        Self { role, program: program.into(), args: Vec::new() }
    }

    pub fn program(&self) -> &Path {
        &self.program
    }

    pub fn words(&self) -> &[OsString] {
        &self.args
    }

    pub fn arg(&mut self, word: impl AsRef<OsStr>) -> &mut Self {
        self.args([word])
    }

    pub fn args(&mut self, words: impl IntoIterator<Item: AsRef<OsStr>>) -> &mut Self {
        self.args.extend(words.into_iter().map(|word| word.as_ref().to_owned()));
        self
    }

    /// Prints the command on standard error, as `clang -###` does.
    pub fn show(&self) {
        let words =
            [self.program.as_os_str()].into_iter().chain(self.args.iter().map(|word| &**word));
        let line =
            String::from_iter(words.map(|word| format!(" {}", Escaped::text(&quoted(word)))));
        // If standard error is closed there is nobody left to tell.
        let _ = io::stderr().write_all((line + "\n").as_bytes());
    }

    /// Runs the program to its end. Its messages go straight to the user.
    pub fn run(&self) -> Result<()> {
        self.run_as(Command::new(&self.program))
    }

    /// Runs it in a folder, so that its arguments need not name that folder. All that it prints goes to
    /// `messages`.
    pub fn run_in(&self, folder: &Scratch, messages: &mut Vec<u8>) -> Result<()> {
        let mut log = tempfile::tempfile_in(folder.path("")).map_err(unreadable)?;
        let stream = || log.try_clone().map_err(unreadable);
        let mut command =
            Command::new(path::absolute(&self.program).unwrap_or(self.program.clone()));
        command
            .current_dir(folder.path(""))
            .stdin(Stdio::null())
            .stdout(stream()?)
            .stderr(stream()?);
        let result = self.run_as(command);
        log.rewind().and_then(|()| log.read_to_end(messages)).map_err(unreadable)?;
        result
    }

    fn run_as(&self, mut command: Command) -> Result<()> {
        let length: usize = self.args.iter().map(|word| word.len() + 1 + size_of::<usize>()).sum();
        let scratch = (length > MAX_COMMAND_LINE).then(Scratch::new).transpose()?;
        match &scratch {
            None => command.args(&self.args),
            Some(scratch) => {
                // A subcommand, or lld's flavor, is looked for before any file is read.
                let kept = match self.args[0].as_bytes() {
                    b"run" => 1,
                    b"-flavor" => 2,
                    _ => 0,
                };
                let prefix = if self.program.ends_with("nvlink") { "--options-file=" } else { "@" };
                let lines: Vec<_> = self.args[kept..].iter().map(|word| quoted(word)).collect();
                let file = scratch.write("arguments", &[&lines.join(&b'\n')])?;
                command.args(&self.args[..kept]).arg(joined(prefix, file))
            }
        };
        let problem = match wait(&mut command) {
            Ok(status) if status.success() => return Ok(()),
            Ok(status) => format!("failed ({status})"),
            Err(error) => format!("cannot be run: {error}"),
        };
        Err(self.failure(&problem).into())
    }

    pub fn failure(&self, problem: &str) -> Diagnostic {
        Diagnostic::error(Code::Tool, format!("{} {} {problem}", self.role, self.program.display()))
    }
}

fn wait(command: &mut Command) -> io::Result<ExitStatus> {
    // Waits without reaping, so that the number stays this child's for as long as the guard lives.
    let until_exit = |pid| {
        rustix::process::waitid(WaitId::Pid(pid), WaitIdOptions::EXITED | WaitIdOptions::NOWAIT)
    };
    let (mut child, stopper) = interrupt::guard(|| {
        let child = command.spawn()?;
        let pid = Pid::from_child(&child);
        Ok((child, move || {
            let _ = rustix::process::kill_process(pid, Signal::TERM).and_then(|()| until_exit(pid));
        }))
    })?;
    while let Err(rustix::io::Errno::INTR) = until_exit(Pid::from_child(&child)) {}
    drop(stopper);
    child.wait()
}

/// The word as a response file needs it.
pub fn quoted(word: &OsStr) -> Vec<u8> {
    let mut text = vec![b'"'];
    for &byte in word.as_bytes() {
        text.extend(b"\"\\".contains(&byte).then_some(b'\\'));
        text.push(byte);
    }
    text.push(b'"');
    text
}

pub fn is_executable(path: &Path) -> bool {
    fs::metadata(path).is_ok_and(|file| file.is_file() && file.permissions().mode() & 0o111 != 0)
}

/// The program that a shell would run for `name`.
pub fn find_program(name: impl AsRef<Path>) -> Option<PathBuf> {
    let name = name.as_ref();
    if name.components().count() > 1 {
        return is_executable(name).then(|| name.to_owned());
    }
    let folders = env::var_os("PATH")?;
    env::split_paths(&folders).map(|folder| folder.join(name)).find(|path| is_executable(path))
}

/// The clang that started this process, if one did.
pub fn calling_clang() -> Option<PathBuf> {
    let parent =
        fs::read_link(format!("/proc/{}/exe", std::os::unix::process::parent_id())).ok()?;
    let name = parent.file_name()?.to_str()?;
    let name =
        name.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.').trim_end_matches('-');
    (name.ends_with("clang") || name.ends_with("clang++")).then_some(parent)
}

/// The arguments of the nvcc that started this process, if one did, by itself or through a shell.
pub fn calling_nvcc() -> Option<Vec<OsString>> {
    let is = |process: &str, names: &[&str]| {
        let program = fs::read_link(format!("/proc/{process}/exe")).unwrap_or_default();
        names.iter().any(|name| program.ends_with(name))
    };
    let mut caller = std::os::unix::process::parent_id().to_string();
    if is(&caller, &["sh", "dash", "bash"]) {
        let status = fs::read_to_string(format!("/proc/{caller}/status")).ok()?;
        caller = status.lines().find_map(|line| line.strip_prefix("PPid:"))?.trim().into();
    }
    let line =
        is(&caller, &["nvcc"]).then(|| fs::read(format!("/proc/{caller}/cmdline")).ok())??;
    Some(
        line.split(|&byte| byte == 0)
            .map(|word| gpuld_linker::base::path::os_str(word).into())
            .collect(),
    )
}

/// The tool that a shim of this name hides: in the toolkit of the overlay that we were started
/// from, beside the clang that called, or else on the path.
pub fn real_program(name: &str) -> Option<PathBuf> {
    let beside_clang = calling_clang().and_then(|clang| Some(clang.parent()?.to_owned()));
    let path = env::var_os("PATH").unwrap_or_default();
    let mut folders =
        started_from(name).into_iter().chain(beside_clang).chain(env::split_paths(&path));
    folders.find_map(|folder| real_program_in(&folder, name))
}

/// The folder of the shim, if this process was started by a path to the one of this name.
pub fn started_from(name: &str) -> Option<PathBuf> {
    let program = env::args_os().next().map(PathBuf::from).filter(|path| path.ends_with(name))?;
    program.parent().filter(|folder| !folder.as_os_str().is_empty()).map(Path::to_owned)
}

/// In an overlay the name leads to gpuld, and the link to ptxas shows where the toolkit is.
pub fn real_program_in(folder: &Path, name: &str) -> Option<PathBuf> {
    let program = Some(folder.join(name)).filter(|program| is_executable(program))?;
    let in_toolkit = || Some(folder.join("ptxas").canonicalize().ok()?.with_file_name(name));
    let real = if is_gpuld(&program) { in_toolkit()? } else { program };
    (is_executable(&real) && !is_gpuld(&real)).then_some(real)
}

pub fn is_gpuld(program: &Path) -> bool {
    program.canonicalize().is_ok_and(|real| {
        real.file_name() == Some("gpuld".as_ref())
            || env::current_exe().is_ok_and(|own| own == real)
    })
}

/// Starts gpuld again, under the name that it was started by.
pub fn own_program() -> Result<Command> {
    let program = env::current_exe()
        .map_err(|error| Diagnostic::io("find", "gpuld's own executable".as_ref(), error))?;
    let mut command = Command::new(program);
    command.arg0(env::args_os().next().unwrap_or_default());
    Ok(command)
}

/// Replaces this process with another program, and returns only if that fails.
pub fn exec(command: &mut Command) -> Diagnostic {
    let error = command.exec();
    Diagnostic::io("run", command.get_program().as_ref(), error)
}
