//! One run of a compiler: files go in, and files and messages come out.
//!
//! It runs in a folder of its own and names its files without that folder. So its result depends on
//! nothing but what a [`Step`] holds, which lets the cache stand in for it.

use crate::sys::process::{Scratch, Tool};
use gpuld_linker::{Diagnostic, Result};
use indexmap::IndexMap;
use std::path::{Path, PathBuf};
use std::process::Command;

/// Contents by name.
pub type Files = IndexMap<String, Vec<u8>>;

#[derive(Clone)]
pub struct Step<'a> {
    pub tool: Tool,
    /// The files in its folder when it starts.
    pub inputs: Vec<(String, &'a [u8])>,
    /// A folder that its arguments name, with more of the compiler in `lib64`.
    pub library_root: Option<PathBuf>,
    /// Files outside its folder whose size and time go into its result.
    pub stamped: Vec<PathBuf>,
}

/// What a step that has succeeded leaves.
#[derive(Default)]
pub struct Made {
    /// Empty files are left out.
    pub files: Files,
    /// All that it printed.
    pub messages: Vec<u8>,
}

pub struct Failure {
    pub error: Box<Diagnostic>,
    pub messages: Vec<u8>,
}

impl<'a> Step<'a> {
    /// `role` is what the program is to the user, such as "the compiler".
    pub fn new(role: &'static str, program: impl Into<PathBuf>) -> Self {
        let (inputs, library_root, stamped) = Default::default();
        Self { tool: Tool::new(role, program), inputs, library_root, stamped }
    }

    /// Adds a file, and its name as an argument.
    pub fn input(&mut self, name: impl Into<String>, bytes: &'a [u8]) -> &mut Tool {
        let name = name.into();
        self.inputs.push((name.clone(), bytes));
        self.tool.arg(name)
    }

    pub fn execute(&self) -> std::result::Result<Made, Failure> {
        let mut messages = Vec::new();
        match self.files(&mut messages) {
            Ok(files) => Ok(Made { files, messages }),
            Err(mut errors) => Err(Failure { error: Box::new(errors.0.swap_remove(0)), messages }),
        }
    }

    fn files(&self, messages: &mut Vec<u8>) -> Result<Files> {
        let scratch = Scratch::new()?;
        for (name, bytes) in &self.inputs {
            scratch.write(name, &[bytes])?;
        }
        self.tool.run_in(&scratch, messages)?;
        let inputs = foldhash::HashSet::from_iter(self.inputs.iter().map(|(name, _)| name));
        let outputs = scratch.names()?.into_iter().filter(|name| !inputs.contains(name));
        let mut files = Files::new();
        for name in outputs {
            let bytes = scratch.read(&name)?;
            files.extend((!bytes.is_empty()).then_some((name, bytes)));
        }
        Ok(files)
    }
}

pub fn is_lto2(program: &Path) -> bool {
    program.file_name().unwrap_or_default().to_string_lossy().contains("llvm-lto2")
}

/// What the program answers to `--version`.
pub fn version_text(program: &Path) -> Option<Vec<u8>> {
    let subcommand = is_lto2(program).then_some("run");
    Some(Command::new(program).args(subcommand).arg("--version").output().ok()?.stdout)
}
