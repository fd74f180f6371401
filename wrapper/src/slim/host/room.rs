//! Finds room for more program headers in a linked file.
//!
//! `strip`, `patchelf` and kernels before 5.18 all expect the table right after the file header, so
//! it grows there if it can. The notes after it slide up, which keeps the build ID in the first page,
//! where core dumps have it. As many of the loader's tables as are then in the way move to freed space.

use gpuld_formats::Result;
use gpuld_formats::elf::loaded::Loaded;
use gpuld_formats::elf::shrink::{
    FILE_HEADER_SIZE, SEGMENT_HEADER_SIZE, Shrinker, overlap, segment_range,
};
use gpuld_formats::elf::{Elf, Place, Section, SymbolTable};
use object::elf::{self, DynamicTag, SectionType, Sym64};
use object::{LittleEndian as LE, pod};
use std::mem::offset_of;
use std::ops::Range;

/// The sections that hold no address, and that only a program header points to.
const NOTES: [&[u8]; 6] = [
    b".interp\0",
    b".note.gnu.",
    b".note.ABI-tag\0",
    b".note.package\0",
    b".note.dlopen\0",
    b".note.go.",
];
/// The tables that only this entry of the dynamic section points to.
const TABLES: [(SectionType, DynamicTag); 7] = [
    (elf::SHT_HASH, elf::DT_HASH),
    (elf::SHT_GNU_HASH, elf::DT_GNU_HASH),
    (elf::SHT_DYNSYM, elf::DT_SYMTAB),
    (elf::SHT_STRTAB, elf::DT_STRTAB),
    (elf::SHT_GNU_VERSYM, elf::DT_VERSYM),
    (elf::SHT_GNU_VERDEF, elf::DT_VERDEF),
    (elf::SHT_GNU_VERNEED, elf::DT_VERNEED),
];
pub const ALIGN: u64 = 8;

/// How the start of the file has to change for a longer table.
pub struct Room<'a> {
    /// The address of the file's first byte.
    base: u64,
    notes: Vec<Section<'a>>,
    /// How far the notes slide.
    slide: u64,
    evicted: Vec<Section<'a>>,
}

/// The sections that have bytes, in the order of the file.
fn in_file_order<'a>(file: &Elf<'a>) -> Vec<Section<'a>> {
    let mut sections = Vec::from_iter(file.sections().filter(|section| !section.data().is_empty()));
    sections.sort_by_key(Section::file_offset);
    sections
}

fn is_note(section: &Section) -> bool {
    NOTES.iter().any(|name| section.name_starts_with(name)) && section.align() <= ALIGN
}

/// The addresses of the notes that may slide.
pub fn addresses_of_notes(file: &Elf) -> Range<u64> {
    let notes = Vec::from_iter(in_file_order(file).into_iter().take_while(is_note));
    let end = |last: &Section| last.address().saturating_add(last.size());
    notes.first().map_or(0, Section::address)..notes.last().map_or(0, end)
}

impl<'a> Room<'a> {
    /// Room for `count` program headers; `None` if something that cannot move is in the way.
    pub fn find(file: &Elf<'a>, loaded: &Loaded, count: usize) -> Option<Self> {
        let first = loaded.segments.iter().find(|segment| segment.p_offset == 0)?;
        let sections = in_file_order(file);
        let (notes, rest) =
            sections.split_at(sections.iter().take_while(|note| is_note(note)).count());
        let table_end = FILE_HEADER_SIZE + count as u64 * SEGMENT_HEADER_SIZE;
        let block = notes.first().zip(notes.last());
        let block = block.map(|(first, last)| first.file_offset()..last.file_range().end);
        let slide = block.as_ref().map_or(0, |block| table_end.saturating_sub(block.start));
        let slide = slide.next_multiple_of(ALIGN);
        let end = block.as_ref().map_or(table_end, |block| block.end + slide);
        let evicted = &rest[..rest.partition_point(|section| section.file_offset() < end)];

        let may_go = |section: &Section| {
            let tag = TABLES.iter().find(|(kind, _)| *kind == section.kind());
            let address = tag.and_then(|&(_, tag)| loaded.value(tag));
            address == Some(section.address()) && section.align() <= ALIGN
        };
        // Any other segment that starts here must slide as a whole.
        let slides = |range: &Range<u64>| {
            block.as_ref().is_some_and(|block| block.start <= range.start && range.end <= block.end)
        };
        let is_clear = file.segments().ok()?.iter().all(|segment| {
            let range = segment_range(segment);
            segment.p_type == elf::PT_PHDR
                || segment.p_type == elf::PT_LOAD && range.start == 0
                || !overlap(&range, &(0..end))
                || segment.p_type != elf::PT_LOAD && slides(&range)
        });
        let is_possible =
            !sections.is_empty() && end <= first.p_filesz && is_clear && evicted.iter().all(may_go);
        let base = first.p_vaddr;
        is_possible.then(|| Self { base, notes: notes.into(), slide, evicted: evicted.into() })
    }

    /// How much freed space the tables need.
    pub fn size(&self) -> u64 {
        self.evicted.iter().map(|section| section.size().next_multiple_of(ALIGN)).sum()
    }

    /// Moves the notes and the tables. The tables go to this file offset and address, and are
    /// returned. The table of program headers then follows the file header, at the returned address.
    pub fn clear(
        &self,
        file: &Elf<'a>,
        loaded: &Loaded,
        (offset, address): (u64, u64),
        shrinker: &mut Shrinker<'a>,
    ) -> Result<(Vec<u8>, u64)> {
        let mut moves = Vec::new();
        for note in &self.notes {
            let (offset, address) = (note.file_offset(), note.address());
            moves.push((note, offset + self.slide, address.wrapping_add(self.slide)));
        }
        let mut distance = 0;
        for table in &self.evicted {
            moves.push((table, offset + distance, address + distance));
            let entries = loaded
                .dynamic
                .iter()
                .filter(|entry| TABLES.contains(&(table.kind(), entry.d_tag.get(LE))));
            for entry in entries {
                let place = super::regions::offset_in(file.bytes(), pod::bytes_of(&entry.d_val));
                shrinker.splice.set_word(place, address + distance);
            }
            distance += table.size().next_multiple_of(ALIGN);
        }
        for &(section, offset, address) in &moves {
            let header = &mut shrinker.sections[section.index() as usize];
            (header.sh_offset, header.sh_addr) = (offset, address);
            move_symbols(file, section, address, shrinker)?;
        }

        // The old copies stay, but for what is written over them.
        let mut tables = Vec::new();
        for table in &self.evicted {
            tables.extend_from_slice(&shrinker.splice.take(table.file_range())?.join());
            tables.resize(tables.len().next_multiple_of(ALIGN as usize), 0);
        }
        let start = self.notes.first().map_or(0, Section::file_offset);
        let block = start..self.notes.last().map_or(0, |last| last.file_range().end);
        let notes = &file.bytes()[block.start as usize..block.end as usize];
        shrinker.splice.overwrite(start + self.slide, notes);
        for segment in &mut shrinker.segments {
            let is_of_notes = ![elf::PT_LOAD, elf::PT_PHDR].contains(&segment.p_type);
            if is_of_notes && overlap(&segment_range(segment), &block) {
                for field in [&mut segment.p_offset, &mut segment.p_vaddr, &mut segment.p_paddr] {
                    *field = field.wrapping_add(self.slide);
                }
            }
        }
        shrinker.segments_offset = FILE_HEADER_SIZE;
        Ok((tables, self.base + FILE_HEADER_SIZE))
    }
}

fn move_symbols(
    file: &Elf,
    section: &Section,
    address: u64,
    shrinker: &mut Shrinker,
) -> Result<()> {
    for table in
        file.sections().filter(|table| [elf::SHT_SYMTAB, elf::SHT_DYNSYM].contains(&table.kind()))
    {
        let symbols = SymbolTable::parse(file, table)?.iter();
        for symbol in symbols.filter(|symbol| symbol.place() == Place::Section(section.index())) {
            let field =
                symbol.index() as usize * size_of::<Sym64<LE>>() + offset_of!(Sym64<LE>, st_value);
            let value = symbol.value().wrapping_sub(section.address()).wrapping_add(address);
            shrinker.splice.set_word(table.file_offset() + field as u64, value);
        }
    }
    Ok(())
}
