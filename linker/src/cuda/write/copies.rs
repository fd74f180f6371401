//! Under `--icf`, the equal sections of different kernels share their bytes in the file.
//!
//! Each keeps its header, its symbol and its relocations, so the driver still sees two kernels.
//! Sections count as equal only if the driver would also relocate them alike.

use super::Writer;
use super::outline::{Class, SectionEntry};
use super::sections::Key;
use crate::base::workers::Workers;
use crate::cuda::relocate::fixups::RelocationTable::{Rel, Rela};
use crate::input::object::SymbolRef;
use foldhash::fast::FixedState;
use object::write::elf::SectionHeader;
use std::hash::BuildHasher;

/// All that two sections have to agree in.
#[derive(PartialEq, Eq, Hash)]
struct Contents {
    /// A segment is the stretch of the file that holds one class.
    class: Class,
    align: u64,
    bytes: Vec<u8>,
    /// The offset, the type and the addend, and the symbol unless it is the kernel itself.
    relocations: Vec<(u64, u32, i64, Option<u32>)>,
}

/// Returns, by the position of each copy, that of the first section like it.
pub fn find(
    writer: &Writer,
    headers: &[SectionHeader],
    workers: &Workers,
) -> foldhash::HashMap<usize, usize> {
    let _span = workers.span("share");
    let sections = &writer.tables.outline.sections;
    let contents = |position: usize| contents(writer, &sections[position], &headers[position]);
    // Keeping only digests, and comparing those that agree, saves holding the whole file twice.
    let digest = |position| Some(FixedState::default().hash_one(contents(position)?));
    let mut firsts = foldhash::HashMap::default();
    let digests = workers.map_indices(sections.len(), digest).into_iter().enumerate();
    let pairs = digests.filter_map(|(position, digest)| {
        let first = *firsts.entry(digest?).or_insert(position);
        (first != position).then_some((position, first))
    });
    let confirm = |pair @ (copy, first)| (contents(copy) == contents(first)).then_some(pair);
    workers.map_owned(pairs.collect(), confirm).into_iter().flatten().collect()
}

/// `None` for a section that is not shared.
fn contents(writer: &Writer, entry: &SectionEntry, header: &SectionHeader) -> Option<Contents> {
    let (linked, outline) = (writer.tables.linked, writer.tables.outline);
    let (analysis, section) = (linked.analysis, entry.section);
    let Key::Own(kernel, _) = section.key else { return None };
    let size = writer.stored_size(section, header);
    let is_shareable = analysis.program.function(kernel).is_kernel
        && !analysis.folds.is_kept_unique(kernel)
        && !linked.has_image_slots(section.key);
    // The size of a bank is checked only later, with that of the file.
    if !is_shareable || size == 0 || size > super::LARGEST_FILE {
        return None;
    }
    let mut bytes = vec![0; size as usize];
    writer.write_section(section, &mut bytes, &mut Vec::new());

    let itself = outline.symbol_index(linked, analysis.program.symbol_of(kernel));
    let mut relocations = Vec::new();
    for piece in linked.pieces(section.key, section.view).filter(|_| section.relocations.is_none())
    {
        for listed in
            [Rel, Rela].map(|table| linked.listed(piece, section.view, table)).into_iter().flatten()
        {
            let symbol = SymbolRef { file: piece.file, index: listed.symbol };
            let symbol =
                Some(outline.symbol_index(linked, symbol)).filter(|&index| index != itself);
            let offset = piece.offset + u64::from(listed.offset);
            relocations.push((offset, listed.kind, listed.addend, symbol));
        }
    }
    Some(Contents { class: entry.class, align: header.sh_addralign, bytes, relocations })
}
