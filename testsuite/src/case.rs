//! The links that `scripts/record-snapshots` recorded from case folders.
//!
//! Each snapshot carries its own command line, so nothing here reads a case's option files.

use crate::order::table_order;
use crate::{Reference, Sandbox, case_path, difference, entries, repairs};
use std::fs;
use std::path::{Path, PathBuf};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Mode {
    /// What users run.
    Default,
    NoRepair,
}

/// One link of one case for one target: `VENDOR/CASE/recorded/TARGET/LINK.snap`.
#[derive(Clone)]
pub struct Recording {
    case: PathBuf,
    target: String,
    link: String,
}

/// The recorded links of a case such as `amdgpu/comdat`; none if it has not been recorded.
pub fn recordings(case: &Path) -> Vec<Recording> {
    let recorded = case_path(case).join("recorded");
    let targets = if recorded.exists() { entries(&recorded) } else { Vec::new() };
    let name = |path: &Path| path.file_name().unwrap().to_str().unwrap().to_owned();
    let recording = |file: PathBuf| {
        let link = name(&file).strip_suffix(".snap")?.into();
        Some(Recording { case: case.into(), target: name(file.parent()?), link })
    };
    targets.iter().flat_map(|target| entries(target)).filter_map(recording).collect()
}

impl Recording {
    pub fn name(&self) -> String {
        format!("{}/{}/{}", self.case.display(), self.target, self.link)
    }

    /// Asserts that gpuld does what the reference linker did, apart from the mode's repairs.
    pub fn check(&self, mode: Mode) {
        let sandbox = Sandbox::of_case(&self.case, &self.target);
        let reference = self.reference(&self.link, mode);
        let repairs = if mode == Mode::Default { repairs::of_link(&self.name()) } else { vec![] };
        self.link_inputs(&self.link, mode, &sandbox);
        let outcome = sandbox.gpuld(&reference.command);
        let output = format!("{}.out", self.link);
        if let Some(message) = reference.text.strip_prefix("fails with:") {
            if repairs.is_empty() {
                outcome.fails_with(&[message.trim()]);
                assert!(!sandbox.path(output).exists(), "a failed link left its output");
            } else {
                outcome.succeeds();
            }
            return;
        }
        outcome.succeeds();
        let dump = sandbox.gpuld(&format!("dump {output}")).succeeds();
        if repairs.is_empty() {
            reference.assert_matches(&dump);
            if self.case.starts_with("cuda") {
                let text = fs::read_to_string(self.file(&self.link, "order")).unwrap();
                Reference { text, ..reference }.assert_matches(&table_order(&sandbox.read(output)));
            }
        } else {
            let name = repairs[0].name;
            assert!(difference(&reference.text, &dump).is_some(), "no longer true here: {name}");
            let text = repairs::untouched(&reference.text, &repairs);
            Reference { text, ..reference }.assert_matches(&repairs::untouched(&dump, &repairs));
        }
    }

    fn file(&self, link: &str, extension: &str) -> PathBuf {
        let folder = case_path(&self.case).join("recorded").join(&self.target);
        folder.join(format!("{link}.{extension}"))
    }

    fn reference(&self, link: &str, mode: Mode) -> Reference {
        let mut reference = Reference::read(&self.file(link, "snap"));
        if mode == Mode::Default {
            reference.command = reference.command.replacen(" --no-repair", "", 1);
        }
        reference
    }

    /// Runs the earlier links whose outputs `link` reads.
    fn link_inputs(&self, link: &str, mode: Mode, sandbox: &Sandbox) {
        let command = self.reference(link, mode).command;
        let outputs = command.split(' ').filter_map(|word| word.strip_suffix(".out"));
        for earlier in outputs.filter(|&name| name != link) {
            self.link_inputs(earlier, mode, sandbox);
            sandbox.gpuld(&self.reference(earlier, mode).command).succeeds();
        }
    }
}
