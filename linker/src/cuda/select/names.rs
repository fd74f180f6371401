//! A list of patterns for the names of kernels or variables, which may be as long as the program.

use crate::base::glob::{Glob, GlobIndex};

pub struct Names {
    patterns: Vec<Glob>,
    index: GlobIndex,
}

impl Names {
    /// In a pattern, `*` stands for any text.
    pub fn new<P: AsRef<[u8]>>(patterns: impl IntoIterator<Item = P>) -> Self {
        let patterns = Vec::from_iter(patterns.into_iter().map(|text| Glob::new(text.as_ref())));
        Self { index: GlobIndex::new(patterns.iter().enumerate()), patterns }
    }

    /// The names that contain any of `parts`.
    pub fn containing(parts: &[String]) -> Self {
        Self::new(parts.iter().map(|part| format!("*{part}*")))
    }

    pub fn include(&self, name: &[u8]) -> bool {
        let mut is_included = false;
        self.index
            .candidates(name, |id| is_included = is_included || self.patterns[id].matches(name));
        is_included
    }
}
