//! Snapshots of a reference tool's output.
//!
//! They are insta's files, but we only ever read them. `insta::assert_snapshot!` would let
//! `cargo insta accept` or `INSTA_UPDATE` replace the reference's output with our own.

use insta::Snapshot;
use insta::internals::SnapshotContents;
use similar::TextDiff;
use std::path::Path;

pub struct Reference {
    /// The arguments with which gpuld has to give the same result.
    pub command: String,
    pub text: String,
}

impl Reference {
    pub fn read(path: &Path) -> Self {
        let snapshot =
            Snapshot::from_file(path).unwrap_or_else(|error| panic!("{}: {error}", path.display()));
        let SnapshotContents::Text(text) = snapshot.contents() else {
            panic!("{} does not hold text", path.display());
        };
        let command = snapshot.metadata().expression().unwrap_or_default().into();
        Self { command, text: text.to_string() }
    }

    #[track_caller]
    pub fn assert_matches(&self, ours: &str) {
        if let Some(difference) = difference(&self.text, ours) {
            panic!("gpuld {}\n{difference}", self.command);
        }
    }
}

/// A unified diff, if the texts differ by more than the white space that insta trims.
pub fn difference(reference: &str, ours: &str) -> Option<String> {
    let (reference, ours) = (reference.trim_end(), ours.trim_end());
    (reference != ours).then(|| {
        TextDiff::from_lines(reference, ours)
            .unified_diff()
            .header("reference", "gpuld")
            .to_string()
    })
}
