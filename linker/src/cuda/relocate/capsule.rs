//! Relocations within a function's Mercury code.

use gpuld_formats::cuda::capsule;
use gpuld_formats::cuda::reloc::{self, Action};
use gpuld_formats::elf::Relocation;
use gpuld_formats::reloc::Field;
use gpuld_formats::{Error, Result};

/// Where in a capsule each relocation that is applied to a function goes.
///
/// `native` and `twins` are the two views' relocations. Mercury's offsets count in an expansion of
/// the capsule that only NVIDIA's tools can make, but the two lists correspond in order, and the
/// capsule tells which record stands for which machine instruction. An instruction without a record
/// of its own is recovered from the patched machine code, so it needs nothing.
pub fn place_in_capsule<T>(
    capsule: &[u8],
    code_size: u64,
    mut native: Vec<Relocation>,
    mut twins: Vec<(Relocation, T)>,
) -> Result<Vec<(u64, Field, T)>> {
    let unmatched =
        || Error::malformed("Mercury image", "its relocations do not match the machine code's");
    if native.len() != twins.len() {
        return Err(unmatched());
    }
    native.sort_by_key(|relocation| relocation.offset);
    twins.sort_by_key(|(relocation, _)| relocation.offset);
    let explicit = capsule::explicit_instructions(capsule, code_size)?;
    let mut places = Vec::new();
    for (native, (twin, value)) in native.into_iter().zip(twins) {
        let Some(Action::Address(field)) =
            reloc::action(twin.kind).filter(|_| native.symbol == twin.symbol)
        else {
            return Err(unmatched());
        };
        let next = explicit.partition_point(|instruction| instruction.code.end <= native.offset);
        if let Some(instruction) =
            explicit.get(next).filter(|explicit| explicit.code.contains(&native.offset))
        {
            // Records are multiples of 16 bytes, and an operand lies in the last 16.
            places.push((instruction.record.end - 16 + twin.offset % 16, field, value));
        }
    }
    Ok(places)
}
