//! What the files around the cubins tell about the program: the kernels and variables that the host
//! code uses, and the alignments that the PTX declares.

use super::modules::{Contents, Module};
use super::names::Names;
use crate::cuda::options::Options;
use crate::cuda::symbol_kinds::is_dynamic_shared;
use crate::{Code, Diagnostic, Report, Result};
use gpuld_formats::cuda::Arch;
use gpuld_formats::elf::{Elf, Place};
use gpuld_formats::fatbin::Kind;
use gpuld_formats::ptx;
use object::elf;

/// What the files around the cubins tell about the program.
pub struct Hints {
    /// `None` if every kernel may be launched.
    pub launches: Option<Names>,
    /// `None` if the host may use every variable that it registers or can look up.
    pub used_variables: Option<Names>,
    pub dynamic_arrays: Vec<Declaration>,
}

/// As under nvlink, kernels are removed only if every input lists its launches, and some list has one.
pub fn launches(contents: &Contents, options: &Options, no_repair: bool) -> Option<Names> {
    if !options.kernels_used.is_empty() || (no_repair && !options.variables_used.is_empty()) {
        return Some(Names::containing(&options.kernels_used));
    }
    let keeps_all =
        options.ignore_host_info || contents.has_unlisted_launches || contents.launched.is_empty();
    (!keeps_all).then(|| Names::new(contents.launched.iter().chain(&contents.launched_by_runtime)))
}

/// What `--gc-variables` can rely on. Only nvcc lists the variables that a file's own host code uses.
pub fn used_variables(
    contents: &Contents,
    options: &Options,
    report: &mut Report,
) -> Option<Names> {
    if !options.gc_variables {
        return None;
    }
    let unseen = options.has_unseen_host_code.then_some("an object from clang");
    let Some(file) = contents.user_of_any_variable.as_deref().or(unseen) else {
        return Some(Names::new(&contents.used_variables));
    };
    let message = "--gc-variables removes no more than --gc-sections in this link";
    let note = format!("{file} does not list the device variables that its host code uses");
    report.warn(Diagnostic::warning(Code::Usage, message).note(note));
    None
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
