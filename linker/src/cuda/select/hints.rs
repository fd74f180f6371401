//! What the files around the cubins tell about the program: the kernels that the host code launches,
//! and the alignments that the PTX declares.

use super::modules::{Contents, Module};
use crate::Result;
use crate::base::glob::Glob;
use crate::cuda::options::Options;
use crate::cuda::symbol_kinds::is_dynamic_shared;
use gpuld_formats::cuda::Arch;
use gpuld_formats::elf::{Elf, Place};
use gpuld_formats::fatbin::Kind;
use gpuld_formats::ptx;
use object::elf;
use std::collections::BTreeSet;

/// What the files around the cubins tell about the program.
pub struct Hints {
    /// `None` if every kernel may be launched.
    pub launches: Option<Launches>,
    pub dynamic_arrays: Vec<Declaration>,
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

/// As under nvlink, kernels are removed only if every input lists its launches, and some list has one.
pub fn launches(contents: &Contents, options: &Options, no_repair: bool) -> Option<Launches> {
    if !options.kernels_used.is_empty() || (no_repair && !options.variables_used.is_empty()) {
        return Some(Launches::containing(&options.kernels_used));
    }
    let keeps_all =
        options.ignore_host_info || contents.has_unlisted_launches || contents.launched.is_empty();
    (!keeps_all)
        .then(|| Launches::new(contents.launched.iter().chain(&contents.launched_by_runtime)))
}

/// The name of an array in PTX, and its alignment.
pub type Declaration = (Vec<u8>, u64);

/// The dynamic shared arrays in a module's PTX for `target`, if its cubin lacks their alignments.
pub fn declared_arrays(
    module: &Module,
    cubin: Option<&[u8]>,
    target: Arch,
) -> Result<Vec<Declaration>> {
    let texts = module.entries.iter().filter(|entry| entry.kind == Kind::PTX);
    let nearest = texts.filter(|text| text.arch.compiles_for(target)).max_by_key(|text| text.arch);
    let Some(entry) = nearest.filter(|_| cubin.is_some_and(lacks_an_alignment)) else {
        return Ok(Vec::new());
    };
    let text = module.file.blame(entry.contents())?;
    Ok(ptx::dynamic_shared_arrays(&text).map(|(name, align)| (name.to_vec(), align)).collect())
}

/// Whether a cubin has a dynamic array whose alignment it does not tell.
fn lacks_an_alignment(cubin: &[u8]) -> bool {
    let symbols = Elf::parse(cubin).and_then(|cubin| cubin.symbols(elf::SHT_SYMTAB));
    symbols.unwrap_or_default().iter().any(|symbol| {
        symbol.place() == Place::Undefined && is_dynamic_shared(symbol) && symbol.value() == 0
    })
}
