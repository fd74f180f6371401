//! What the test programs share. `docs/testing.md` has the conventions.
//!
//! Tests use gpuld as its users do: they fill a [`Sandbox`] with files, run the executable in it,
//! and look at the [`Outcome`].

mod case;
mod order;
mod repairs;
mod sandbox;
mod snapshot;

pub use case::{Mode, Recording, recordings};
pub use repairs::repaired_links;
pub use sandbox::{Outcome, Sandbox};
pub use snapshot::{Reference, difference};

use std::path::{Path, PathBuf};

/// The executable that cargo built beside this test program, or `$GPULD`.
pub fn executable() -> PathBuf {
    let path = std::env::var_os("GPULD").map_or_else(beside_test_program, PathBuf::from);
    path.canonicalize().unwrap_or_else(|error| {
        panic!("{}: {error}; run `cargo build` or `cargo test --workspace`", path.display())
    })
}

/// Test programs are in `target/PROFILE/deps`, and executables in `target/PROFILE`.
fn beside_test_program() -> PathBuf {
    let test_program = std::env::current_exe().unwrap();
    test_program.ancestors().nth(2).unwrap().join("gpuld")
}

/// A path under `testsuite/cases`.
pub fn case_path(relative: impl AsRef<Path>) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("cases").join(relative)
}

/// The entries of a folder, in order of name.
pub fn entries(folder: &Path) -> Vec<PathBuf> {
    let listing = folder.read_dir().unwrap_or_else(|error| panic!("{}: {error}", folder.display()));
    let mut paths: Vec<_> = listing.map(|entry| entry.unwrap().path()).collect();
    paths.sort();
    paths
}
