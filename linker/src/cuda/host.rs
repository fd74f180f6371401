//! The kernels that the host code can launch.

use crate::base::glob::Glob;
use std::collections::BTreeSet;

/// The kernels that the host can launch.
#[derive(Default)]
pub struct Launches {
    /// By the literal start of the pattern, so that a name is not tried against them all.
    patterns: foldhash::HashMap<Vec<u8>, Vec<Glob>>,
    prefix_lengths: BTreeSet<usize>,
}

impl Launches {
    /// In a pattern, `*` stands for any text.
    pub fn new<P: AsRef<[u8]>>(patterns: impl IntoIterator<Item = P>) -> Self {
        let mut launches = Self::default();
        for glob in patterns.into_iter().map(|pattern| Glob::new(pattern.as_ref())) {
            launches.prefix_lengths.insert(glob.prefix().len());
            launches.patterns.entry(glob.prefix().to_vec()).or_default().push(glob);
        }
        launches
    }

    /// The kernels whose names contain any of `parts`.
    pub fn containing(parts: &[String]) -> Self {
        Self::new(parts.iter().map(|part| format!("*{part}*")))
    }

    pub fn include(&self, kernel: &[u8]) -> bool {
        let lengths = self.prefix_lengths.range(..=kernel.len());
        lengths
            .filter_map(|&length| self.patterns.get(&kernel[..length]))
            .flatten()
            .any(|glob| glob.matches(kernel))
    }
}
