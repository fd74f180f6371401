//! The rules of `docs/architecture.md` for the source tree.

mod imports;

use gpuld_testsuite::{case_path, entries};
use imports::Imports;
use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

const SHARED: &str = "base script input resolve graph layout report";

/// For each top module of a crate, the others of that crate that it may use. Cargo keeps the
/// crates themselves in order, and a crate's root may use anything.
const LAYERS: &[(&str, &str, &[&str])] = &[
    ("gpuld_linker", SHARED, &[SHARED]),
    ("gpuld_linker", "amdgpu cuda", &[SHARED, "options"]),
    ("gpuld_linker", "options", &[SHARED, "amdgpu cuda"]),
    ("gpuld", "sys flags offload", &[]),
    ("gpuld", "slim", &["flags"]),
    ("gpuld", "inspect", &["sys flags offload slim"]),
    ("gpuld", "driver", &["flags offload slim"]),
    // It implements the driver's traits.
    ("gpuld", "toolchain", &["sys flags offload driver"]),
    ("gpuld", "api", &["flags offload slim driver inspect toolchain"]),
    ("gpuld", "cli", &["sys flags offload slim driver inspect toolchain api"]),
    ("gpuld", "main", &["cli"]),
];

/// Outside modules, and the only ones of ours that may use them.
const CONFINED: &[(&str, &str)] = &[
    ("std::os rustix nix libc signal_hook", "gpuld::sys gpuld_linker::base::path"),
    ("clap", "gpuld::cli gpuld::flags"),
];

const MOST_FILES: usize = 16;

/// Whether `path` is one of the modules, which are separated by spaces, or lies inside one.
fn is_within(path: &str, modules: &str) -> bool {
    modules.split(' ').any(|module| path == module || path.starts_with(&format!("{module}::")))
}

#[track_caller]
fn assert_none(problems: impl IntoIterator<Item = String>) {
    let problems = Vec::from_iter(problems);
    assert!(problems.is_empty(), "\n{}", problems.join("\n"));
}

#[test]
fn a_module_uses_only_the_layers_below_it() {
    let is_allowed = |from: &str, to: &str| {
        let (from, to) = (Vec::from_iter(from.split("::")), Vec::from_iter(to.split("::")));
        if from[0] == "gpuld_formats" || from[0] != to[0] || from.len() == 1 {
            return true;
        }
        let layer = LAYERS.iter().find(|layer| layer.0 == from[0] && is_within(from[1], layer.1));
        let (_, _, allowed) = layer.unwrap_or_else(|| panic!("LAYERS has no row for {from:?}"));
        to.get(1).is_none_or(|&to| to == from[1] || is_within(to, &allowed.join(" ")))
    };
    let edges = Imports::of_the_product().edges();
    let wrong = edges.iter().filter(|(from, to)| !is_allowed(from, to));
    assert_none(wrong.map(|(from, to)| format!("{from} uses {to}")));
}

#[test]
fn the_operating_system_and_clap_stay_in_their_modules() {
    let edges = Imports::of_the_product().edges();
    for (outside, users) in CONFINED {
        let uses = Vec::from_iter(edges.iter().filter(|(_, to)| is_within(to, outside)));
        assert!(!uses.is_empty(), "nothing uses {outside}");
        let wrong = uses.iter().filter(|(from, _)| !is_within(from, users));
        assert_none(wrong.map(|(from, to)| format!("{from} uses {to}")));
    }
}

/// The shortest circle through each module that is on one. A module may use those that it is in.
fn circles(imports: &Imports) -> BTreeSet<String> {
    let edges = imports.edges();
    let mut uses = BTreeMap::<&str, Vec<&str>>::new();
    for (from, to) in edges.iter().filter(|(from, to)| !is_within(from, to)) {
        uses.entry(from).or_default().push(to);
    }
    let circle = |start: &str| {
        let (mut paths, mut seen) = (vec![vec![start]], BTreeSet::new());
        for index in 0.. {
            let mut path = paths.get(index)?.clone();
            for &next in uses.get(path.last()?).into_iter().flatten() {
                if next == start {
                    let first = (0..path.len()).min_by_key(|&index| path[index])?;
                    path.rotate_left(first);
                    return Some(format!("{} -> {}", path.join(" -> "), path[0]));
                } else if seen.insert(next) {
                    paths.push([&path[..], &[next]].concat());
                }
            }
        }
        None
    };
    uses.keys().filter_map(|start| circle(start)).collect()
}

#[test]
fn no_files_use_each_other_in_a_circle() {
    let sample = Imports::of(&[
        ("top", "use a::A;"),
        ("top::a", "use super::{b::B, Top};"),
        ("top::b", "use crate::a::A;"),
    ]);
    assert_eq!(Vec::from_iter(circles(&sample)), ["top::a -> top::b -> top::a"]);
    assert_none(circles(&Imports::of_the_product()));
}

#[test]
fn no_source_folder_is_crowded() {
    fn crowded(folder: &Path) -> Vec<String> {
        let (folders, files): (Vec<_>, Vec<_>) =
            entries(folder).into_iter().partition(|path| path.is_dir());
        let own = format!("{} has {} files", folder.display(), files.len());
        let below = folders.iter().filter(|path| !path.ends_with("__pycache__"));
        let below = below.flat_map(|folder| crowded(folder));
        below.chain((files.len() > MOST_FILES).then_some(own)).collect()
    }
    let root = case_path("../..").canonicalize().unwrap();
    let folders = "formats linker wrapper scripts testsuite/src testsuite/tests testsuite/tools
                   testsuite/conformance testsuite/fuzz/src";
    assert_none(folders.split_whitespace().flat_map(|folder| crowded(&root.join(folder))));
}
