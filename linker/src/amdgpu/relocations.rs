//! Reads the relocations of an input section.

use crate::input::object::Object;
use gpuld_formats::amdgpu::reloc;
use gpuld_formats::elf::Section;
use gpuld_formats::reloc::{Field, Range};

/// A relocation, with its addend wherever that was stored.
#[derive(Debug, Clone, Copy)]
pub struct Reference {
    pub offset: u64,
    pub symbol: u32,
    pub kind: u32,
    pub addend: i64,
}

/// A section's relocations. PAL and Mesa objects keep their addends in the relocated fields.
#[inline]
pub fn relocations<'a>(
    object: &Object<'a>,
    section: Section<'a>,
) -> impl Iterator<Item = Reference> + use<'a> {
    object.first_relocations(section.index()).iter().map(move |entry| {
        let stored = || {
            let field = Field::new(0, reloc::row(entry.kind)?.field.width, Range::Signed);
            field.read(section.data(), entry.offset).ok()
        };
        Reference {
            offset: entry.offset,
            symbol: entry.symbol,
            kind: entry.kind,
            addend: entry.addend.or_else(stored).unwrap_or(0),
        }
    })
}
