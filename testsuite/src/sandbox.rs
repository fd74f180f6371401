//! A temporary folder to run gpuld in.

use crate::{case_path, entries, executable};
use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use tempfile::TempDir;

pub struct Sandbox {
    folder: TempDir,
}

impl Sandbox {
    pub fn empty() -> Self {
        Self { folder: TempDir::new().unwrap() }
    }

    /// Holds a copy of a folder under `testsuite/cases`.
    pub fn copy_of(folder: impl AsRef<Path>) -> Self {
        let sandbox = Self::empty();
        copy_tree(&case_path(folder), sandbox.root());
        sandbox
    }

    /// Holds a case's files and what was compiled from them: `of_case("amdgpu/comdat", "gfx1100")`.
    pub fn of_case(case: impl AsRef<Path>, target: &str) -> Self {
        let sandbox = Self::copy_of(&case);
        copy_tree(&case_path(case).join("recorded").join(target), sandbox.root());
        sandbox
    }

    pub fn root(&self) -> &Path {
        self.folder.path()
    }

    pub fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.root().join(name)
    }

    pub fn write(&self, name: impl AsRef<Path>, contents: impl AsRef<[u8]>) {
        let path = self.path(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, contents).unwrap();
    }

    #[track_caller]
    pub fn read(&self, name: impl AsRef<Path>) -> Vec<u8> {
        let path = self.path(name);
        fs::read(&path).unwrap_or_else(|error| panic!("{}: {error}", path.display()))
    }

    /// Runs gpuld on a line that is split as a shell would: `gpuld("link a.o -o 'my file'")`.
    pub fn gpuld(&self, line: &str) -> Outcome {
        let words = shlex::split(line).expect("a quote is not closed");
        Outcome::of(self.command(executable()).args(words))
    }

    /// Any program, set to run in this folder; [`Outcome::of`] runs it.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        // No test may pass because the real tool did the work.
        command.current_dir(self.root()).env("GPULD_STRICT", "1").env_remove("GPULD_CACHE_DIR");
        command
    }
}

/// Leaves out what a recorded case holds for other targets, and the snapshots.
fn copy_tree(from: &Path, to: &Path) {
    fs::create_dir_all(to).unwrap();
    for path in entries(from) {
        let copy = to.join(path.file_name().unwrap());
        if path.ends_with("recorded")
            || path.extension().is_some_and(|end| end == "snap" || end == "order")
        {
            continue;
        } else if path.is_dir() {
            copy_tree(&path, &copy);
        } else {
            fs::copy(&path, copy).unwrap();
        }
    }
}

/// What a finished program left.
#[must_use]
#[derive(Debug)]
pub struct Outcome {
    command: String,
    /// `None` if a signal ended it.
    pub status: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Outcome {
    pub fn of(command: &mut Command) -> Self {
        let output = command.output().unwrap_or_else(|error| panic!("{command:?}: {error}"));
        Self {
            command: format!("{command:?}"),
            status: output.status.code(),
            stdout: String::from_utf8_lossy(&output.stdout).into(),
            stderr: String::from_utf8_lossy(&output.stderr).into(),
        }
    }

    /// Asserts success, and returns the standard output.
    #[track_caller]
    pub fn succeeds(self) -> String {
        self.exits_with(0).stdout
    }

    /// Asserts an orderly failure whose message holds every part, and returns the message.
    #[track_caller]
    pub fn fails_with(self, parts: &[&str]) -> String {
        let Self { command, stderr, .. } = self.exits_with(1);
        for part in parts {
            assert!(stderr.contains(part), "{command}\ndoes not say {part:?}:\n{stderr}");
        }
        stderr
    }

    #[track_caller]
    pub fn exits_with(self, expected: i32) -> Self {
        let Self { command, status, stdout, stderr } = &self;
        assert_eq!(*status, Some(expected), "{command}\n{stdout}{stderr}");
        self
    }
}
