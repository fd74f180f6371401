//! Whether a link takes the device runtime, `libcudadevrt.a`.
//!
//! nvcc names it in every link, and it has kernels and data that stay once it is linked. nvlink
//! takes it if any function is still undefined when its turn comes, whichever function that is.

use super::check::is_driver_function;
use crate::base::workers::Workers;
use crate::input::InputFile;
use gpuld_formats::elf::{Elf, Place, Symbol};
use object::elf;

pub fn is_runtime(file: &InputFile) -> bool {
    let name = file.path.file_name().unwrap_or_default();
    file.member.is_some() && name.to_string_lossy().contains("cudadevrt")
}

/// Whether one of `users` names a function that neither `definers` nor the driver supplies.
pub fn lacks_a_function(users: &[&[u8]], definers: &[&[u8]], workers: &Workers) -> bool {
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
