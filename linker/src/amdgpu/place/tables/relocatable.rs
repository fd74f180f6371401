//! What `-r` and `--emit-relocs` carry over from the inputs: relocations and section groups.

use super::dynamic::RELOCATION_SIZE;
use super::symtab::{Entry, SymbolTable};
use super::unit_list;
use crate::amdgpu::place::bound::{Binding, Bound};
use crate::amdgpu::place::placed::Placed;
use crate::amdgpu::place::sections::orphans;
use crate::amdgpu::place::sections::pieces::{Synthetic, Table};
use crate::amdgpu::place::sections::places::Fate;
use crate::amdgpu::relocations::{Reference, relocations};
use crate::amdgpu::units;
use crate::input::object::{Object, SectionId, SymbolRef};
use crate::layout::{Home, Origin, OutputId, Piece, PieceId};
use crate::script::eval::Anchor;
use gpuld_formats::amdgpu::reloc;
use gpuld_formats::elf::encoder;
use object::elf;
use object::write::elf::Rel;

#[derive(Default)]
pub struct Copied {
    /// Each output section that has relocations, with the piece for them.
    relocations: indexmap::IndexMap<OutputId, PieceId, foldhash::fast::FixedState>,
    symbol_indices: foldhash::HashMap<Entry, u32>,
    /// The pieces that the list of translation units refers to, one for each record.
    listed: Vec<PieceId>,
}

impl Copied {
    /// Adds a relocation section for each output section that needs one, and sizes the groups.
    pub fn plan(image: &mut Bound) -> Self {
        let mut copied = Self::default();
        if !image.config.copies_relocations() {
            return copied;
        }
        copied.listed = unit_list::plan(image);
        for target in image.layout().order().collect::<Vec<_>>() {
            let count = references(image, target).count() + copied.listed_in(image, target).len();
            let size = count * RELOCATION_SIZE;
            if size > 0 {
                let section = &image.layout()[target];
                let (name, flags) = (
                    [b".rela", &*section.name].concat(),
                    section.flags & elf::SHF_GROUP | elf::SHF_INFO_LINK,
                );
                let piece = Piece {
                    size: size as u64,
                    entry_size: RELOCATION_SIZE as u64,
                    ..Piece::made(0, b".rela", elf::SHT_RELA, flags, 8)
                };
                let piece = image.sections_mut().add(Synthetic::Relocations(target), piece);
                let output = image.sections_mut().layout.adopt(piece, Home::Alone(name.into()));
                let section = &mut image.sections_mut().layout[output];
                (section.kind, section.flags, section.input_align, section.entry_size) =
                    (elf::SHT_RELA, flags, 8, RELOCATION_SIZE as u64);
                copied.relocations.insert(target, piece);
            }
        }
        if image.config.relocatable {
            restore_input_order(image);
        }
        for (piece, section) in groups(image) {
            let size = 4 + 4 * copied.members(image, section).len() as u64;
            image.sections_mut().layout[piece].size = size;
        }
        copied
    }

    fn listed_in(&self, image: &Bound, output: OutputId) -> &[PieceId] {
        if image.sections.output_of(Table::Units) == Some(output) { &self.listed } else { &[] }
    }

    pub fn index_symbols(&mut self, image: &Bound, symbols: &SymbolTable) {
        if image.config.copies_relocations() {
            self.symbol_indices = symbols.entries().zip(0..).collect();
        }
    }

    pub fn fill(&self, image: &mut Placed) {
        let tables: Vec<_> = self.relocations.iter().collect();
        let contents = image.workers.map(&tables, |&(&target, _)| {
            let mut bytes = Vec::new();
            for (piece, object, reference) in references(image, target) {
                let relocation = self.translate(image, piece, object, reference);
                encoder(elf::EM_AMDGPU).relocation(&mut bytes, true, &relocation);
            }
            let list = image.sections.address_of(Table::Units).unwrap_or(0);
            for (&piece, r_offset) in
                self.listed_in(image, target).iter().zip((list..).step_by(units::RECORD_SIZE))
            {
                let piece = &image.layout()[piece];
                let symbol = piece
                    .output
                    .and_then(|output| self.symbol_indices.get(&Entry::Section(output)));
                let (r_sym, r_type) =
                    (symbol.copied().unwrap_or(0), elf::RelocationType(reloc::ABS64));
                let relocation = Rel { r_offset, r_sym, r_type, r_addend: piece.offset as i64 };
                encoder(elf::EM_AMDGPU).relocation(&mut bytes, true, &relocation);
            }
            bytes
        });
        tables
            .into_iter()
            .zip(contents)
            .for_each(|((_, &piece), bytes)| image.sections_mut().set(piece, bytes));
        for (piece, section) in groups(image) {
            let flags = image.resolution.section(section).1.data()[..4].to_vec();
            let indices = self
                .members(image, section)
                .into_iter()
                .flat_map(|output| image.section_index(output).to_le_bytes());
            let bytes = flags.into_iter().chain(indices).collect();
            image.sections_mut().set(piece, bytes);
        }
    }

    /// The output's index for one of an object's symbols, other than a section symbol.
    pub fn symbol_index(&self, object: &Object, symbol: u32) -> Option<u32> {
        let entry = object
            .global(symbol)
            .map_or(Entry::Local(SymbolRef { file: object.id, index: symbol }), Entry::Global);
        self.symbol_indices.get(&entry).copied()
    }

    fn translate(
        &self,
        image: &Placed,
        piece: PieceId,
        object: &Object,
        reference: Reference,
    ) -> Rel {
        let Reference { offset, symbol, kind, addend } = reference;
        // Input sections have no symbols of their own any more, so the addend takes up their offset.
        let through_section = || {
            let value = image.value(object, symbol, addend)?;
            let Anchor::Section(output) = value.anchor else { return None };
            Some((
                *self.symbol_indices.get(&Entry::Section(output))?,
                value.number.wrapping_sub(image.layout()[output].address) as i64,
            ))
        };
        let target =
            self.symbol_index(object, symbol).map(|index| (index, addend)).or_else(through_section);
        let kind = if is_dead(image, object, symbol) { reloc::NONE } else { kind };
        let (r_sym, r_addend) = target.unwrap_or((0, addend));
        let r_offset = image.layout().address(piece).unwrap_or(0).wrapping_add(offset);
        Rel { r_offset, r_sym, r_type: elf::RelocationType(kind), r_addend }
    }

    /// The output sections that hold a group's members.
    fn members(&self, image: &Bound, group: SectionId) -> indexmap::IndexSet<OutputId> {
        let (object, section) = image.resolution.section(group);
        let group =
            &object.groups[object.groups.partition_point(|group| group.section < section.index())];
        let output = |index| {
            image.layout()[image.sections.places.find(object.section_id(index), 0)?.0].output
        };
        let outputs = group.members().filter_map(|index| match object.elf.section(index) {
            table if matches!(table.kind(), elf::SHT_REL | elf::SHT_RELA) => {
                image.layout()[*self.relocations.get(&output(table.info())?)?].output
            }
            _ => output(index),
        });
        outputs.collect()
    }
}

/// Whether a relocation's target is gone, so that it is copied as `R_AMDGPU_NONE`.
fn is_dead(image: &Bound, object: &Object, symbol: u32) -> bool {
    image.binding(object, symbol) == Binding::Discarded
        && object.symbols.get(symbol).kind() == elf::STT_SECTION
}

/// Moves each relocation section to where its first input stood among the other inputs. The
/// order shows in the groups, which list their members by index.
fn restore_input_order(image: &mut Bound) {
    let mut steps = std::mem::take(&mut image.sections_mut().layout.steps);
    let (sections, resolution) = (&image.sections, &image.resolution);
    let first_table = |target: OutputId| {
        sections.layout[target].pieces().find_map(|piece| {
            let Origin::Input(id) = sections.layout[piece].origin else { return None };
            let (object, section) = resolution.section(id);
            let table = object.relocation_sections(section.index()).next()?;
            Some((object.section_id(table.index()), false))
        })
    };
    let mut first_merged = foldhash::HashMap::default();
    for (fate, id) in sections.places.fates.iter().zip((0..).map(SectionId)) {
        if let &Fate::Split(index) = fate {
            first_merged
                .entry(sections.places.splits[index as usize].container)
                .or_insert((id, false));
        }
    }
    steps.sort_by_cached_key(|step| {
        let section = &sections.layout[step.section()?];
        let piece = section.pieces().next().filter(|_| section.rule.is_none())?;
        match sections.synthetic(piece) {
            Some(Synthetic::Relocations(target)) => {
                first_table(target).or(Some((SectionId(u32::MAX), false)))
            }
            _ if first_merged.contains_key(&piece) => Some(first_merged[&piece]),
            _ => Some(orphans::input_order(sections, piece, resolution, image.config)),
        }
    });
    image.sections_mut().layout.steps = steps;
}

fn groups(image: &Bound) -> Vec<(PieceId, SectionId)> {
    let pieces = image
        .layout()
        .pieces
        .iter()
        .zip((0..).map(PieceId))
        .filter(|(piece, _)| piece.output.is_some());
    let groups = pieces.filter_map(|(piece, id)| match piece.origin {
        Origin::Input(section) if piece.kind == elf::SHT_GROUP => Some((id, section)),
        _ => None,
    });
    if image.config.keeps_groups() { groups.collect() } else { Vec::new() }
}

/// The relocations of all that an output section holds.
fn references<'i, 'a>(
    image: &'i Bound<'a>,
    output: OutputId,
) -> impl Iterator<Item = (PieceId, &'i Object<'a>, Reference)> {
    image.layout()[output].pieces().flat_map(move |piece| {
        let input = if let Origin::Input(id) = image.layout()[piece].origin {
            Some(image.resolution.section(id))
        } else {
            None
        };
        let own = input.into_iter().flat_map(|(object, section)| {
            relocations(object, section).map(move |reference| (object, reference))
        });
        // lld's collection does not reach the relocations of `.eh_frame`.
        let is_eh_frame = image.sections.synthetic(piece) == Some(Synthetic::Table(Table::EhFrame))
            && !image.config.gc_sections;
        let combined = image.eh_frame.relocations.iter().take_while(move |_| is_eh_frame);
        own.chain(
            combined.map(|&(section, reference)| (image.resolution.section(section).0, reference)),
        )
        .map(move |(object, reference)| (piece, object, reference))
    })
}
