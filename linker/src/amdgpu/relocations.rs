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
    object.first_relocations(section.index()).iter().map(move |it| {
        let stored = || {
            let field = Field::new(0, reloc::row(it.kind)?.field.width, Range::Signed);
            field.read(section.data(), it.offset).ok()
        };
        Reference {
            offset: it.offset,
            symbol: it.symbol,
            kind: it.kind,
            addend: it.addend.or_else(stored).unwrap_or(0),
        }
    })
}
