//! The alignment that each `extern __shared__` array is declared with.
//!
//! Before CUDA 13.5 a cubin does not record it, and nvlink aligns every such array to 16 bytes. The
//! module's PTX still has it, and nvcc usually puts that beside the cubin. From 13.5 nvlink takes
//! the first declaration of a name, even if a later one needs more. We take the largest.

use crate::cuda::program::Program;
use crate::cuda::select::hints::Declaration;
use crate::cuda::symbol_kinds::is_dynamic_shared;
use crate::input::extract::GlobalId;
use crate::input::object::SymbolRef;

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
