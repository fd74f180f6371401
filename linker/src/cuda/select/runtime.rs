//! Whether a link takes the device runtime, `libcudadevrt.a`.
//!
//! nvcc names it in every link, and it has kernels and data that stay once it is linked. nvlink
//! takes it if any function is still undefined when its turn comes, whichever function that is.

use super::forms::image;
use super::modules::Module;
use crate::Result;
use crate::base::workers::Workers;
use crate::cuda::symbol_kinds::is_driver_function;
use crate::input::codegen::Codegen;
use gpuld_formats::FileKind;
use gpuld_formats::cuda::Arch;
use gpuld_formats::elf::{Elf, Place, Symbol};
use object::elf;
use std::borrow::Cow;

/// Takes the runtime where nvlink does. Where a later input needs it, which is an error for
/// nvlink, it is offered to resolution like a member of an archive.
pub fn add_runtime<'a>(
    modules: &mut [Module<'a>],
    images: &mut [Option<Cow<'a, [u8]>>],
    target: Arch,
    codegen: &dyn Codegen,
    workers: &Workers,
) -> Result<()> {
    let Some(turn) = modules.iter().position(Module::is_optional_runtime) else { return Ok(()) };
    let cubins = |is_wanted: &dyn Fn(usize) -> bool| -> Vec<&[u8]> {
        let wanted = images.iter().enumerate().filter(|&(index, _)| is_wanted(index));
        wanted.filter_map(|(_, image)| image.as_deref()).collect()
    };
    let earlier = cubins(&|index| index < turn && !modules[index].file.on_demand);
    let available = cubins(&|index| index < turn || modules[index].file.on_demand);
    let all = cubins(&|_| true);
    let is_taken = lacks_a_function(&earlier, &available, workers);
    let has_bitcode = modules.iter().any(|module| module.file.kind == FileKind::Bitcode);
    if is_taken
        || has_bitcode
        || (all.len() > earlier.len() && lacks_a_function(&all, &all, workers))
    {
        for (module, slot) in modules.iter_mut().zip(images) {
            if module.is_optional_runtime() {
                *slot = image(module, target, codegen)?;
                module.file.on_demand = !is_taken || slot.is_none();
            }
        }
    }
    Ok(())
}

/// Whether one of `users` names a function that neither `definers` nor the driver supplies.
fn lacks_a_function(users: &[&[u8]], definers: &[&[u8]], workers: &Workers) -> bool {
    let is_undefined = |symbol: &Symbol| symbol.place() == Place::Undefined;
    let wanted = workers.map(users, |cubin| {
        let names = functions(cubin).filter(is_undefined).map(|symbol| symbol.name());
        names.filter(|name| !is_driver_function(name)).collect::<Vec<_>>()
    });
    let mut wanted: foldhash::HashSet<_> = wanted.into_iter().flatten().collect();
    if wanted.is_empty() {
        return false;
    }
    let found = workers.map(definers, |cubin| {
        let defined = functions(cubin).filter(|symbol| !is_undefined(symbol));
        defined.map(|symbol| symbol.name()).filter(|name| wanted.contains(name)).collect::<Vec<_>>()
    });
    found.into_iter().flatten().for_each(|name| _ = wanted.remove(name));
    !wanted.is_empty()
}

/// A damaged cubin has none here; resolution reports it.
fn functions(cubin: &[u8]) -> impl Iterator<Item = Symbol<'_>> {
    let symbols = Elf::parse(cubin).and_then(|cubin| cubin.symbols(elf::SHT_SYMTAB));
    let symbols = symbols.unwrap_or_default().iter();
    symbols.filter(|symbol| symbol.kind() == elf::STT_FUNC && !symbol.is_local())
}
