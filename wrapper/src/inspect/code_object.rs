//! The two places where an AMDGPU code object tells about its kernels.

use gpuld_formats::amdgpu::descriptor::{self, Descriptor};
use gpuld_formats::elf::{Elf, Note, Place, Symbol, SymbolTable, notes};
use gpuld_formats::{Error, Result};
use object::elf;
use std::collections::BTreeMap;

/// The full symbol table, or the dynamic one of a stripped file.
pub fn best_symbols<'a>(file: &Elf<'a>) -> Result<SymbolTable<'a>> {
    let symbols = file.symbols(elf::SHT_SYMTAB)?;
    if symbols.is_empty() { file.symbols(elf::SHT_DYNSYM) } else { Ok(symbols) }
}

/// Each symbol that names a kernel descriptor, and the descriptor.
pub fn descriptors<'a>(file: &Elf<'a>) -> Result<Vec<(Symbol<'a>, Descriptor)>> {
    let read = |symbol: Symbol<'a>| {
        let Place::Section(index) = symbol.place() else { return None };
        let section = file.section(index);
        let offset = symbol.value().checked_sub(section.address())?;
        Some((symbol, Descriptor::parse(section.data(), offset).ok()?))
    };
    let is_descriptor = |symbol: &Symbol| {
        symbol.kind() == elf::STT_OBJECT && symbol.name().ends_with(descriptor::SUFFIX)
    };
    Ok(best_symbols(file)?.iter().filter(is_descriptor).filter_map(read).collect())
}

/// Each note once, and whether a segment holds it. Readers try segments first, then sections.
pub fn all_notes<'a>(file: &Elf<'a>) -> Result<Vec<(Note<'a>, bool)>> {
    let sections = file.sections().filter(|section| section.kind() == elf::SHT_NOTE);
    let segments = file.segments()?.into_iter().filter(|segment| segment.p_type == elf::PT_NOTE);
    let spans = (sections.map(|part| (false, part.file_offset(), part.size(), part.align())))
        .chain(segments.map(|part| (true, part.p_offset, part.p_filesz, part.p_align)));
    let mut by_position = BTreeMap::new();
    for (is_segment, offset, size, align) in spans {
        for note in notes(Error::slice(file.bytes(), offset, size, "a note")?, align)? {
            by_position.insert(note.owner.as_ptr(), (note, is_segment));
        }
    }
    Ok(by_position.into_values().collect())
}
