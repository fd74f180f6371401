//! One test for each recorded link of each case: gpuld's result equals the reference linker's.

use gpuld_testsuite::{case_path, entries, recordings};
use libtest_mimic::{Arguments, Trial};
use std::path::Path;

fn main() {
    let vendors = ["amdgpu", "cuda"].map(case_path);
    let folders = vendors.iter().filter(|it| it.exists()).flat_map(|vendor| entries(vendor));
    let trials = folders.filter(|it| it.is_dir()).flat_map(|folder| trials(&folder)).collect();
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
    let trials = recordings.into_iter().map(|recording| {
        Trial::test(recording.name(), move || {
            recording.check();
            Ok(())
        })
    });
    trials.collect()
}

/// Its `record` file lists no target.
fn is_live_only(folder: &Path) -> bool {
    let is_blank = |line: &str| line.trim().is_empty() || line.starts_with('#');
    std::fs::read_to_string(folder.join("record")).is_ok_and(|text| text.lines().all(is_blank))
}
