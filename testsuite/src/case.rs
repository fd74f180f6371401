//! The links that `scripts/record-snapshots` recorded from case folders.
//!
//! Each snapshot carries its own command line, so nothing here reads a case's option files.

use crate::{Reference, Sandbox, case_path, entries};
use std::path::{Path, PathBuf};

/// One link of one case for one target: `VENDOR/CASE/recorded/TARGET/LINK.snap`.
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

    /// Asserts that gpuld does what the reference linker did.
    pub fn check(&self) {
        let sandbox = Sandbox::of_case(&self.case, &self.target);
        let reference = self.reference(&self.link);
        self.link_inputs(&self.link, &sandbox);
        let outcome = sandbox.gpuld(&reference.command);
        let output = format!("{}.out", self.link);
        if let Some(message) = reference.text.strip_prefix("fails with:") {
            outcome.fails_with(&[message.trim()]);
            assert!(!sandbox.path(output).exists(), "a failed link left its output");
        } else {
            outcome.succeeds();
            reference.assert_matches(&sandbox.gpuld(&format!("dump {output}")).succeeds());
        }
    }

    fn reference(&self, link: &str) -> Reference {
        let folder = case_path(&self.case).join("recorded").join(&self.target);
        Reference::read(&folder.join(format!("{link}.snap")))
    }

    /// Runs the earlier links whose outputs `link` reads.
    fn link_inputs(&self, link: &str, sandbox: &Sandbox) {
        let command = self.reference(link).command;
        let outputs = command.split(' ').filter_map(|word| word.strip_suffix(".out"));
        for earlier in outputs.filter(|&name| name != link) {
            self.link_inputs(earlier, sandbox);
            sandbox.gpuld(&self.reference(earlier).command).succeeds();
        }
    }
}
