//! A list of patterns for the names of kernels or variables, which may be as long as the program.

use crate::base::glob::Glob;
use std::collections::BTreeSet;

#[derive(Default)]
pub struct Names {
    /// By the literal start of the pattern, so that a name is not tried against them all.
    patterns: foldhash::HashMap<Vec<u8>, Vec<Glob>>,
    prefix_lengths: BTreeSet<usize>,
}

impl Names {
    /// In a pattern, `*` stands for any text.
    pub fn new<P: AsRef<[u8]>>(patterns: impl IntoIterator<Item = P>) -> Self {
        let mut names = Self::default();
        for glob in patterns.into_iter().map(|pattern| Glob::new(pattern.as_ref())) {
            names.prefix_lengths.insert(glob.prefix().len());
            names.patterns.entry(glob.prefix().to_vec()).or_default().push(glob);
        }
        names
    }

    /// The names that contain any of `parts`.
    pub fn containing(parts: &[String]) -> Self {
        Self::new(parts.iter().map(|part| format!("*{part}*")))
    }

    pub fn include(&self, name: &[u8]) -> bool {
        let lengths = self.prefix_lengths.range(..=name.len());
        lengths
            .filter_map(|&length| self.patterns.get(&name[..length]))
            .flatten()
            .any(|glob| glob.matches(name))
    }
}
