//! The kernels that a script's `KERNEL_REGISTERS` and its like name, and their figures.

use super::map::model::{Kernel, Resource};
use crate::base::glob::{Glob, GlobIndex};
use crate::script::ast::Term;
use crate::script::{Script, shown};
use gpuld_formats::names::demangle;
use indexmap::IndexMap;

/// A script may have a budget for each of thousands of kernels, so all are matched in one pass.
pub struct Budgets<'a> {
    kernels: &'a [Kernel],
    /// By pattern: the indices of the kernels that it names, in rising order.
    named: IndexMap<&'a [u8], Vec<usize>>,
}

impl<'a> Budgets<'a> {
    pub fn new(script: &'a Script, kernels: &'a [Kernel]) -> Self {
        let mut named = IndexMap::<&[u8], Vec<usize>>::new();
        script.walk(|term| {
            if let Term::Kernel(_, pattern) = term {
                named.entry(pattern).or_default();
            }
        });
        let globs = Vec::from_iter(named.keys().map(|pattern| Glob::new(pattern)));
        let index = GlobIndex::new(globs.iter().enumerate());
        // Demangling a long name takes longer than linking its kernel.
        let is_for_mangled =
            |glob: &Glob| glob.matches_everything() || glob.prefix().starts_with(b"_Z");
        let needs_demangling = !globs.iter().all(is_for_mangled);
        for (number, kernel) in kernels.iter().enumerate() {
            let mut patterns = Vec::new();
            let mut try_name = |name: &str| {
                index.candidates(name.as_bytes(), |pattern| {
                    patterns.extend(globs[pattern].matches(name.as_bytes()).then_some(pattern))
                })
            };
            try_name(&kernel.name);
            if needs_demangling || !kernel.name.starts_with("_Z") {
                let signature = demangle(kernel.name.as_bytes());
                // A template's signature starts with the return type, which is `void` for a kernel.
                try_name(
                    signature.trim_start_matches("void ").split('(').next().unwrap_or_default(),
                );
                patterns.extend(named.get_index_of(signature.as_bytes()));
            }
            patterns.sort_unstable();
            patterns.dedup();
            patterns.into_iter().for_each(|pattern| named[pattern].push(number));
        }
        Self { kernels, named }
    }

    /// The indices of the kernels that one of the script's patterns names.
    pub fn matching(&self, pattern: &[u8]) -> &[usize] {
        self.named.get(pattern).map_or(&[], Vec::as_slice)
    }

    /// What the kernel with this index needs of a resource.
    pub fn need(&self, kernel: usize, resource: &str) -> Option<u64> {
        Some(self.kernels[kernel].resources.iter().find(|need| need.name == resource)?.value)
    }

    /// The largest need among those kernels, and a line that says whose it is.
    pub fn largest(&self, resource: &str, pattern: &[u8]) -> Result<(u64, String), String> {
        let (kernel, need) = self.neediest(resource, pattern)?;
        Ok((need.value, format!("{}: {need}", demangle(kernel.name.as_bytes()))))
    }

    pub fn neediest(&self, resource: &str, pattern: &[u8]) -> Result<(&Kernel, &Resource), String> {
        let needs = self.matching(pattern).iter().rev().filter_map(|&number| {
            let kernel = &self.kernels[number];
            Some((kernel, kernel.resources.iter().find(|need| need.name == resource)?))
        });
        needs
            .max_by_key(|(_, need)| need.value)
            .ok_or_else(|| format!("no kernel matches {}", shown(pattern)))
    }
}
