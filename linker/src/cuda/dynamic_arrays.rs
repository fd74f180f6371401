//! The alignment that each `extern __shared__` array is declared with.
//!
//! Before CUDA 13.5 a cubin does not record it, and nvlink aligns every such array to 16 bytes. The
//! module's PTX still has it, and nvcc usually puts that beside the cubin. From 13.5 nvlink takes
//! the first declaration of a name, even if a later one needs more. We take the largest.

use super::check::is_dynamic_shared;
use super::program::Program;
use crate::input::extract::GlobalId;
use crate::input::object::SymbolRef;
use gpuld_formats::elf::{Elf, Place};
use object::elf;

/// The name of an array in PTX, and its alignment.
pub type Declaration = (Vec<u8>, u64);

/// Whether a cubin has a dynamic array whose alignment it does not tell.
pub fn lacks_an_alignment(cubin: &[u8]) -> bool {
    let symbols = Elf::parse(cubin).and_then(|cubin| cubin.symbols(elf::SHT_SYMTAB));
    symbols.unwrap_or_default().iter().any(|symbol| {
        symbol.place() == Place::Undefined && is_dynamic_shared(symbol) && symbol.value() == 0
    })
}

#[derive(Default)]
pub struct Alignments(foldhash::HashMap<GlobalId, u64>);

impl Alignments {
    pub fn gather(program: &Program, in_ptx: &[Declaration]) -> Self {
        let in_cubins = program.objects().flat_map(|(object, unit)| {
            let symbols = unit.placed_per_kernel.iter().map(|&index| object.symbols.get(index));
            let arrays = symbols.filter(|&symbol| is_dynamic_shared(symbol));
            arrays.filter_map(|array| Some((object.global(array.index())?, array.value())))
        });
        let in_ptx = in_ptx
            .iter()
            .filter_map(|(name, align)| Some((program.resolution.find(name)?, *align)));
        let mut largest = foldhash::HashMap::default();
        for (array, align) in in_cubins.chain(in_ptx) {
            largest.entry(array).and_modify(|known| *known = align.max(*known)).or_insert(align);
        }
        Self(largest)
    }

    /// 0 if no declaration tells.
    pub fn of(&self, program: &Program, array: SymbolRef) -> u64 {
        let id = program.object(array.file).global(array.index);
        id.and_then(|id| self.0.get(&id)).copied().unwrap_or(0)
    }
}
