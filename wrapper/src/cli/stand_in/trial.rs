//! One run of a link for verification, and how it differs from another.

use super::call::{Call, RegularFiles};
use crate::cli::console;
use crate::flags::link::Request;
use crate::flags::{args::option_lookup, wrap};
use crate::inspect::images::{Image, Reader};
use crate::inspect::{Scope, diff};
use crate::offload::across::LIBRARY_SYMBOLS;
use crate::offload::hostlink::line::{HostLine, partition};
use crate::sys::Disk;
use clap::CommandFactory;
use gpuld_formats::cuda::Arch;
use gpuld_linker::{Diagnostic, Result};
use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};

/// Turns verification on. The runs that it makes do not see it.
pub const VARIABLE: &str = "GPULD_VERIFY";

/// What a link writes that the program depends on.
pub struct Outputs {
    pub image: PathBuf,
    /// nvlink's list of the modules to register.
    modules: Option<PathBuf>,
}

impl Outputs {
    /// `None` if the call links nothing, or writes to a stream.
    pub fn of(call: &Call) -> Option<Self> {
        let words = call.words.clone();
        let outputs = if call.command == "link" {
            let mut request = Request::default();
            request.is_nvlink = call.tool() == "nvlink";
            request.apply_command_line(words, &RegularFiles(Disk::default())).ok()?;
            let links = !request.inputs.is_empty()
                && request.host_script.is_none()
                && request.codegen.emit.is_none();
            links.then(|| Self {
                image: request.output().into(),
                modules: request.reports.registration_file.clone(),
            })?
        } else {
            let links = !words
                .iter()
                .any(|word| word == "--dry-run" || word == "--version" || word == "--help");
            links.then(|| Self {
                image: HostLine::parse(partition(words, option_lookup(wrap::Options::command())).1)
                    .output,
                modules: None,
            })?
        };
        let is_stream = outputs.image == Path::new("-")
            || fs::metadata(&outputs.image).is_ok_and(|file| !file.is_file());
        (!is_stream).then_some(outputs)
    }

    pub fn run(&self, command: &mut Command) -> Result<Trial> {
        let output = command.env_remove(VARIABLE).output();
        let output =
            output.map_err(|error| Diagnostic::io("run", command.get_program().as_ref(), error))?;
        let list: String = self.modules.iter().flat_map(fs::read_to_string).collect();
        let modules = list.lines().map(String::from).collect();
        Ok(Trial { output, image: fs::read(&self.image).unwrap_or_default(), modules })
    }
}

pub struct Trial {
    output: Output,
    image: Vec<u8>,
    modules: BTreeSet<String>,
}

impl Trial {
    pub fn succeeded(&self) -> bool {
        self.output.status.success()
    }

    pub fn said(&self, text: &str) -> bool {
        String::from_utf8_lossy(&self.output.stderr).contains(text)
    }

    /// Whether the link has taken a waiting library's device code, which no real tool does.
    pub fn took_libraries(&self) -> bool {
        let registers = |text: &[u8]| {
            LIBRARY_SYMBOLS.iter().any(|name| memchr::memmem::find(text, name.as_bytes()).is_some())
        };
        self.succeeded()
            && (registers(&self.image)
                || self.modules.iter().any(|line| registers(line.as_bytes())))
    }

    /// Empty if gpuld, in `ours`, has done the same as the real tool in `self`.
    pub fn compare(&self, ours: &Self) -> String {
        let describe = |trial: &Self| {
            format!("{}\n{}", trial.output.status, String::from_utf8_lossy(&trial.output.stderr))
        };
        match (self.succeeded(), ours.succeeded()) {
            (true, true) => {
                let modules = self.modules.symmetric_difference(&ours.modules);
                let modules: String =
                    modules.map(|line| format!("only one registers: {line}\n")).collect();
                modules + &self.compare_images(ours).unwrap_or_else(|errors| errors.to_string())
            }
            (false, false) => String::new(),
            _ => format!("the real tool: {}gpuld: {}", describe(self), describe(ours)),
        }
    }

    fn compare_images(&self, ours: &Self) -> Result<String> {
        let disk = Disk::default();
        let reader = Reader::new(&disk, None);
        let first = reader.search("the real tool's output".as_ref(), &self.image)?.images;
        let second = reader.search("gpuld's output".as_ref(), &ours.image)?.images;
        // From sm_100 nvlink assigns the scoreboards anew, and either assignment is right.
        let arch = |image: &Image| image.target.parse::<Arch>().ok();
        let no_scoreboards = first.iter().filter_map(arch).any(|arch| arch.sm >= 100);
        diff::text(&first, &second, Scope { no_scoreboards, ..Scope::default() }, &reader.workers)
    }

    /// Shows what a successful run has said, and returns whether it was one.
    pub fn replay(&self) -> Result<bool> {
        if self.succeeded() {
            console::trace(&self.output.stderr);
            console::print(&self.output.stdout)?;
        }
        Ok(self.succeeded())
    }
}
