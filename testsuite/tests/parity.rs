//! Two tests for each recorded link of each case. With `--no-repair`, gpuld's result equals the
//! reference linker's. In default mode it does so apart from what `src/repairs.rs` lists.

use gpuld_testsuite::{Mode, case_path, entries, recordings, repaired_links};
use libtest_mimic::{Arguments, Trial};
use std::path::Path;

fn main() {
    let vendors = ["amdgpu", "cuda"].map(case_path);
    let folders = vendors.iter().flat_map(|vendor| entries(vendor));
    let cases = folders.filter(|folder| folder.is_dir());
    let trials = Vec::from_iter(cases.flat_map(|folder| trials(&folder)));
    for link in repaired_links() {
        let is_recorded = trials.iter().any(|trial| trial.name() == link);
        assert!(is_recorded, "src/repairs.rs lists {link}, which is not a recorded link");
    }
    libtest_mimic::run(&Arguments::from_args(), trials).exit();
}

fn trials(folder: &Path) -> Vec<Trial> {
    let case = folder.strip_prefix(case_path("")).unwrap();
    let recordings = recordings(case);
    if recordings.is_empty() && !is_live_only(folder) {
        let name = case.display().to_string();
        let advice = format!("not recorded yet: run scripts/record-snapshots {name}");
        return vec![Trial::test(name, || Err(advice.into()))];
    }
    let trials = recordings.iter().flat_map(|recording| {
        [(Mode::NoRepair, ""), (Mode::Default, "/default")].map(|(mode, suffix)| {
            let recording = recording.clone();
            Trial::test(recording.name() + suffix, move || {
                recording.check(mode);
                Ok(())
            })
        })
    });
    trials.collect()
}

/// Its `record` file lists no target.
fn is_live_only(folder: &Path) -> bool {
    let is_blank = |line: &str| line.trim().is_empty() || line.starts_with('#');
    std::fs::read_to_string(folder.join("record")).is_ok_and(|text| text.lines().all(is_blank))
}
