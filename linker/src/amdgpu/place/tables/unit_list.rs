//! Writes the section in which `-r` lists its inputs' translation units; see [`units`].

use crate::amdgpu::place::bound::Bound;
use crate::amdgpu::place::sections::pieces::Table;
use crate::amdgpu::place::sections::places::Fate;
use crate::amdgpu::units::{self, Units};
use crate::input::object::Object;
use crate::layout::PieceId;
use gpuld_formats::elf::Section;
use object::elf;

/// Fills the section but for its addresses, and returns the piece that each record is for. An input
/// that is itself the output of `-r` brings its own records along.
pub fn plan(image: &mut Bound) -> Vec<PieceId> {
    let Some(table) = image.sections.table(Table::Units) else { return Vec::new() };
    let objects = &image.resolution.objects;
    let count = |wanted: fn(Section) -> bool| {
        objects.iter().filter(|object| object.elf.sections().any(wanted)).count()
    };
    let has_code = count(|section| section.has(elf::SHF_EXECINSTR) && !section.data().is_empty());
    let has_metadata =
        count(|section| section.kind() == elf::SHT_NOTE && units::metadata_notes(section) > 0);
    // One unit needs no list, and neither does assembly code that no compiler had a part in.
    let is_needed = has_metadata > 1 || (has_metadata == 1 && has_code > 1);
    let listed = if is_needed {
        image.workers.map(objects, |object| of_object(image, object))
    } else {
        Vec::new()
    };
    let (pieces, records): (Vec<_>, Vec<_>) = listed.into_iter().flatten().unzip();
    let bytes: Vec<u8> = records.into_iter().flatten().flat_map(u64::to_le_bytes).collect();
    let size = bytes.len();
    image.sections_mut().set(table, bytes);
    image.sections_mut().reserve(Table::Units, size);
    pieces
}

fn of_object(image: &Bound, object: &Object) -> Vec<(PieceId, [u64; 3])> {
    let Some(unit) = Units::read(object).only() else { return Vec::new() };
    let tag = units::tag(object, unit);
    let loaded = object.sections().filter(|(_, section)| section.has(elf::SHF_ALLOC));
    let records = loaded.filter_map(|(id, section)| {
        let Fate::Piece(piece) = image.fate(id) else { return None };
        let size = section.data().len() as u64;
        (size > 0).then_some((piece, [0, size, tag]))
    });
    records.collect()
}
