//! What nvcc's host objects say about their device code.

use crate::base::glob::Glob;
use gpuld_formats::elf::Elf;
use std::collections::BTreeSet;

/// The device half of one host object.
pub struct Module<'a> {
    /// The fatbins of the relocatable device code.
    pub fatbins: &'a [u8],
    /// One id for each fatbin, in the same order.
    pub ids: Vec<&'a [u8]>,
    /// The modules that an earlier device link in this object has already registered.
    pub linked_ids: Vec<&'a [u8]>,
    /// Patterns of the kernels that the host code names; `None` if its compiler does not say.
    pub kernels: Option<Vec<&'a [u8]>>,
}

impl<'a> Module<'a> {
    pub fn read(object: &Elf<'a>) -> Self {
        let mut module =
            Self { fatbins: &[], ids: Vec::new(), linked_ids: Vec::new(), kernels: None };
        for section in object.sections() {
            let strings = || section.data().split(|&byte| byte == 0).filter(|it| !it.is_empty());
            match section.name() {
                b"__nv_relfatbin" => module.fatbins = section.data(),
                b"__nv_module_id" => strings().for_each(|id| match id.strip_prefix(b"def ") {
                    Some(id) => module.linked_ids.push(id),
                    None => module.ids.push(id),
                }),
                // Kernels with external and with internal linkage.
                b".nvHRKE" | b".nvHRKI" => module.kernels.get_or_insert_default().extend(strings()),
                _ => {}
            }
        }
        module
    }
}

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
