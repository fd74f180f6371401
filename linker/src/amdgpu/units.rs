//! Translation units: which parts of an object one run of the compiler saw together.
//!
//! The compiler's figures for a kernel, and the LDS addresses that it builds into code, hold only
//! within one unit. A compiled object is one unit. `-r` joins several, and lists them in a section
//! of its own, so that a later link can repair them as if they were still apart.
//!
//! That section has a 24-byte record for each loaded input section: its address, as an
//! `R_AMDGPU_ABS64`, its size, and its unit's tag. A tag is a hash of the compiled object, with
//! the [`Origin`] in its two lowest bits.

use crate::input::object::{FileId, Object, SectionId};
use crate::resolve::{Location, own_location};
use gpuld_formats::amdgpu::{metadata, reloc};
use gpuld_formats::elf::{Section, notes};
use memchr::memmem;
use object::elf;
use std::ops::Range;

pub const SECTION: &str = ".gpuld.units";
pub const RECORD_SIZE: usize = 24;

/// What compiled a unit, as far as the repair cares.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Origin {
    Other = 0,
    /// It has its own calling convention.
    Gcc = 1,
    /// Its functions hand each other only generic pointers, never bare LDS addresses.
    Hip = 2,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Unit {
    pub file: FileId,
    /// Tells the units of one file apart.
    tag: u64,
    pub origin: Origin,
    /// It stands for several units that another tool has joined without a record.
    pub is_mixed: bool,
}

/// A part of a section that one unit brought.
struct Part {
    section: SectionId,
    range: Range<u64>,
    unit: Unit,
    /// The unit's position among the inputs of `-r`, and that of this part's record.
    order: (u64, u64),
}

/// The units of one object.
pub struct Units {
    /// Sorted by place.
    listed: Vec<Part>,
    /// Of all that is not listed.
    rest: Unit,
}

impl Units {
    pub fn read(object: &Object) -> Self {
        let (mut listed, mut is_mixed, mut note_count) = (Vec::new(), false, 0);
        let is_hip = memmem::find(object.symbols.strings(), b"__hip_cuid_").is_some();
        let mut origin = if is_hip { Origin::Hip } else { Origin::Other };
        for section in object.elf.sections().filter(|section| !section.has(elf::SHF_EXECINSTR)) {
            if section.kind() == elf::SHT_NOTE {
                note_count += metadata_notes(section);
            } else if section.has(elf::SHF_EXCLUDE) && section.name() == SECTION.as_bytes() {
                listed.extend(records(object, section));
                is_mixed = true;
            } else if section.has(elf::SHF_STRINGS) && section.name() == b".comment" {
                let mentions = |compiler| memmem::find(section.data(), compiler).is_some();
                origin =
                    if mentions(b"GCC: ") && !mentions(b"clang") { Origin::Gcc } else { origin };
            }
        }
        is_mixed |= note_count > 1;
        if is_mixed && origin == Origin::Hip {
            origin = Origin::Other;
        }
        listed.sort_by_key(|part| (part.section, part.range.start));
        // Every link keeps the metadata notes in the order of its inputs.
        let is_note = |part: &&Part| {
            object.elf.section(object.section_index(part.section)).kind() == elf::SHT_NOTE
        };
        let positions: foldhash::HashMap<_, _> =
            listed.iter().filter(is_note).map(|part| part.unit).zip(0..).collect();
        listed
            .iter_mut()
            .for_each(|part| part.order.0 = positions.get(&part.unit).copied().unwrap_or(u64::MAX));
        Self { listed, rest: Unit { file: object.id, tag: 0, origin, is_mixed } }
    }

    /// The object's only unit, if it has just one.
    pub fn only(&self) -> Option<Unit> {
        Some(self.rest).filter(|unit| !unit.is_mixed)
    }

    #[inline]
    fn part(&self, section: SectionId, offset: u64) -> Option<&Part> {
        let end = self
            .listed
            .partition_point(|part| (part.section, part.range.start) <= (section, offset));
        self.listed[..end]
            .last()
            .filter(|part| part.section == section && part.range.contains(&offset))
    }

    #[inline]
    pub fn at(&self, section: SectionId, offset: u64) -> Unit {
        self.part(section, offset).map_or(self.rest, |part| part.unit)
    }

    /// A key that sorts places as they were before `-r` grouped them by section.
    pub fn original_order(&self, section: SectionId, offset: u64) -> Option<(u64, u64)> {
        Some(self.part(section, offset)?.order)
    }

    /// Whether `unit` has a part of this section.
    pub fn is_in(&self, unit: Unit, section: SectionId) -> bool {
        let from = &self.listed[self.listed.partition_point(|part| part.section < section)..];
        unit == self.rest
            || from.iter().take_while(|part| part.section == section).any(|part| part.unit == unit)
    }
}

pub fn metadata_notes(section: Section) -> usize {
    let all = notes(section.data(), section.align()).unwrap_or_default();
    all.iter().filter(|note| metadata::is_metadata(note)).count()
}

/// A record that cannot be read leaves its code in the mixed rest, for which nothing is assumed.
fn records(object: &Object, section: Section) -> impl Iterator<Item = Part> {
    let addresses = object.relocations(section.index()).filter(|entry| entry.kind == reloc::ABS64);
    addresses.filter_map(move |address| {
        let record = section.data().get(usize::try_from(address.offset).ok()?..)?;
        let &[_, size, tag] = record.as_chunks::<8>().0.first_chunk()?;
        let [size, tag] = [size, tag].map(u64::from_le_bytes);
        let symbol = object.symbols.get(address.symbol);
        let Location::Section { section, offset } = own_location(object, symbol) else {
            return None;
        };
        let start = offset.checked_add_signed(address.addend?)?;
        let origin = *[Origin::Other, Origin::Gcc, Origin::Hip].get(tag as usize & 3)?;
        let unit = Unit { file: object.id, tag, origin, is_mixed: false };
        Some(Part {
            section,
            range: start..start.checked_add(size)?,
            unit,
            order: (0, address.offset),
        })
    })
}

/// The tag under which `-r` lists a compiled object.
pub fn tag(object: &Object, unit: Unit) -> u64 {
    twox_hash::XxHash3_64::oneshot(object.file.bytes) << 2 | unit.origin as u64
}
