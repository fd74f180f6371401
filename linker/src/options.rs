use crate::input::Vendor;
use crate::report::explain::Explain;
use crate::{amdgpu, cuda};
use std::num::NonZeroUsize;
use std::path::PathBuf;

/// What a link is asked to do. Each back end has its own part.
#[derive(Debug, Clone, Default)]
pub struct Options {
    /// The back end to use when no input tells.
    pub vendor: Option<Vendor>,
    /// Where libraries and included scripts are looked for.
    pub library_paths: Vec<PathBuf>,
    /// Write an object for a later link (`-r`).
    pub relocatable: bool,
    /// Names that count as used: they extract archive members and survive collection (`-u`).
    pub undefined: Vec<String>,
    /// `NAME=EXPRESSION` assignments (`--defsym`).
    pub definitions: Vec<String>,
    /// Remove what nothing can reach (`--gc-sections`). A cubin loses such functions in any case.
    pub gc_sections: bool,
    pub icf: Icf,
    /// Symbols that are not folded (`--keep-unique`).
    pub keep_unique: Vec<String>,
    /// Give exactly the reference linker's result, even where that is wrong (`--no-repair`).
    pub no_repair: bool,
    /// The most threads to use; by default, as many as there are cores.
    pub threads: Option<NonZeroUsize>,
    pub explain: Explain,
    pub amdgpu: amdgpu::Options,
    pub cuda: cuda::Options,
}

/// Identical code folding (`--icf`).
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Icf {
    #[default]
    None,
    /// Only what has no address that the program could compare.
    Safe,
    All,
}
