//! The names that options and scripts want, besides those that the objects do.

use crate::base::glob::Glob;
use crate::input::InputFile;
use crate::input::extract::{GlobalId, Selection};
use crate::input::object::{FileId, Object, SymbolRef};
use foldhash::{HashMap, HashSet};
use gpuld_formats::elf::Symbol;
use object::elf::SymbolVisibility;

/// What differs between links, as plain data.
#[derive(Default)]
pub struct Rules<'a, 'r> {
    /// Names that are wanted before any input is read (`-u`).
    pub required: &'a [String],
    /// Names that are wanted after the inputs: the entry point and those that a script reads.
    pub also_required: Vec<&'a [u8]>,
    /// Patterns of names that are wanted if an archive offers them.
    pub required_patterns: Vec<Glob>,
    /// `PROVIDE`d names, each with the names that its expression reads if it takes effect.
    pub provisions: Vec<(&'a [u8], Vec<&'a [u8]>)>,
    pub wraps: &'a [Wrap],
    pub allow_multiple_definition: bool,
    /// Merge symbols in a processor's special section (LDS) like commons, not like absolute ones.
    pub merge_special: bool,
    /// Whether a weak definition replaces the best one so far. Without this rule the first wins.
    pub replaces_weak: Option<&'r ReplacesWeak<'r>>,
    pub settled: Settled<'a>,
    /// The names that a script assigns to.
    pub assigned: Vec<&'a [u8]>,
}

/// What a resolution before code generation has decided. The generated code no longer shows it: that
/// code comes last, is from no archive, and lacks the mentions that the compiler has optimized away.
#[derive(Default)]
pub struct Settled<'a> {
    /// By `GlobalId`, which each name keeps.
    pub(super) names: Vec<(&'a [u8], SymbolVisibility)>,
    /// The bitcode file that defines a name, and whether it does so weakly.
    pub(super) sources: HashMap<GlobalId, (InputFile<'a>, bool)>,
    /// The definitions and COMDAT groups (by their section) of machine code that have lost.
    pub(super) lost_definitions: HashSet<SymbolRef>,
    pub(super) lost_groups: HashSet<(FileId, u32)>,
}

/// Its arguments are the old definition and the new one.
type ReplacesWeak<'r> = dyn Fn([(&Object, Symbol); 2]) -> bool + 'r;

/// `--wrap`: references to `name` go to `wrapper`, and those to `real` go to `name`.
#[derive(Debug, Clone)]
pub struct Wrap {
    pub(super) name: String,
    pub(super) wrapper: String,
    pub(super) real: String,
}

impl Wrap {
    pub fn new(name: &str) -> Self {
        Self {
            name: name.to_owned(),
            wrapper: format!("__wrap_{name}"),
            real: format!("__real_{name}"),
        }
    }
}

pub(super) fn select<'a>(selection: &mut Selection<'a, '_>, rules: &Rules<'a, '_>) {
    rules.settled.names.iter().for_each(|(name, _)| _ = selection.mention(name));
    rules.required.iter().for_each(|name| _ = selection.require(name.as_bytes()));
    selection.visit_all();
    rules.also_required.iter().for_each(|name| _ = selection.require(name));
    for pattern in &rules.required_patterns {
        let matching: Vec<_> =
            selection.names.all().iter().copied().filter(|name| pattern.matches(name)).collect();
        matching.into_iter().for_each(|name| _ = selection.require(name));
    }

    // One provision's expression may be what makes another take effect.
    let mut waiting: indexmap::IndexMap<_, _> =
        rules.provisions.iter().map(|(name, reads)| (*name, reads)).collect();
    let mut wanted: Vec<&[u8]> = waiting.keys().rev().copied().collect();
    while let Some(name) = wanted.pop() {
        if selection.names.find(name).is_some_and(|id| !selection.is_defined(id)) {
            for &read in waiting.swap_remove(name).into_iter().flatten() {
                selection.require(read);
                wanted.push(read);
            }
        }
    }

    for wrap in rules.wraps {
        if selection.names.find(wrap.name.as_bytes()).is_some() {
            selection.require(wrap.wrapper.as_bytes());
            // After code generation the real name is known in any case, from the `mention` below.
            if rules.settled.names.is_empty()
                && selection.names.find(wrap.real.as_bytes()).is_some()
            {
                selection.require(wrap.name.as_bytes());
            }
            selection.mention(wrap.real.as_bytes());
        }
    }
}
