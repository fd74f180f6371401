//! Applies relocations to the bytes of the output.

use crate::Icf;
use crate::amdgpu::place::action::{Action, Failure, Problem, decide};
use crate::amdgpu::place::placed::Placed;
use crate::amdgpu::place::scan::{GotSlot, Needs};
use crate::amdgpu::place::sections::pieces::Table;
use crate::amdgpu::place::sections::places::{Fate, Split, value_at};
use crate::amdgpu::relocations::Reference;
use crate::amdgpu::select::classify::is_debug;
use crate::base::glob::Glob;
use crate::input::object::{Object, SectionId};
use crate::layout::PieceId;
use crate::resolve::Location;
use gpuld_formats::amdgpu::reloc::{self, Formula, Row};
use gpuld_formats::elf::Place;
use gpuld_formats::reloc::{Field, Range};
use object::elf;

const RECENT_SYMBOLS: usize = 16;

/// Debug information refers to a few section symbols over and over, so their places are kept.
#[derive(Default)]
struct Recent<'i> {
    symbol: u32,
    /// If it is a live section's symbol: the address of its piece, and the parts if it has any.
    start: Option<(u64, Option<&'i Split>)>,
}

impl<'i> Recent<'i> {
    /// S + A, in the common cases.
    #[inline]
    fn value(&mut self, image: &'i Placed, object: &Object, reference: Reference) -> Option<u64> {
        if self.symbol != reference.symbol {
            *self = Self {
                symbol: reference.symbol,
                start: Self::start(image, object, reference.symbol),
            };
        }
        let (start, split) = self.start?;
        let offset = reference.addend as u64;
        Some(start.wrapping_add(split.map_or(Some(offset), |split| split.find(offset))?))
    }

    fn start(image: &'i Placed, object: &Object, symbol: u32) -> Option<(u64, Option<&'i Split>)> {
        let (symbol, places) = (object.symbols.get(symbol), &image.sections.places);
        let Place::Section(index) = symbol.place() else { return None };
        let (piece, split) = match places.fates[object.section_id(index).index()] {
            _ if symbol.kind() != elf::STT_SECTION || !symbol.is_local() || symbol.value() != 0 => {
                return None;
            }
            Fate::Piece(piece) => (piece, None),
            Fate::Split(index) => {
                (places.splits[index as usize].container, Some(&places.splits[index as usize]))
            }
            Fate::Dropped | Fate::Folded(_) => return None,
        };
        Some((image.layout().address(piece)?, split))
    }
}

/// Applies relocations to the bytes of one piece.
pub struct Relocator<'r, 'a> {
    image: &'r Placed<'a>,
    needs: &'r Needs,
    got: u64,
    tombstones: Vec<(Glob, u64)>,
    has_long_literals: bool,
}

impl<'r, 'a> Relocator<'r, 'a> {
    pub fn new(image: &'r Placed<'a>, needs: &'r Needs) -> Self {
        let tombstones = image
            .config
            .sections
            .tombstones
            .iter()
            .map(|(pattern, value)| (Glob::new(pattern.as_bytes()), *value));
        let name = image.target().processor.name().unwrap_or_default();
        Self {
            image,
            needs,
            got: image.sections.address_of(Table::Got).unwrap_or(0),
            tombstones: tombstones.rev().collect(),
            has_long_literals: image.config.repair
                && ["gfx125", "gfx12-5", "gfx13"].iter().any(|prefix| name.starts_with(prefix)),
        }
    }

    /// `references` are those of `section`, with offsets in `piece`.
    #[inline]
    pub fn apply(
        &self,
        (piece, bytes): (PieceId, &mut [u8]),
        section: SectionId,
        references: impl Iterator<Item = Reference>,
        failures: &mut Vec<Failure>,
    ) {
        let (image, header) = (self.image, &self.image.layout()[piece]);
        let mut recent: [Recent; RECENT_SYMBOLS] = Default::default();
        let object = image.resolution.section(section).0;
        let address = image.layout().address(piece).unwrap_or(0);
        let tombstone = if header.has(elf::SHF_ALLOC) { None } else { self.tombstone(header.name) };
        let is_loaded = header.has(elf::SHF_ALLOC);
        for reference in references.filter(|reference| reference.kind != reloc::NONE) {
            let applied = match reloc::row(reference.kind) {
                None => Err(Problem::UnknownType),
                Some(row) if is_loaded => self.apply_loaded(object, reference, row, address, bytes),
                Some(row) => match recent[reference.symbol as usize % RECENT_SYMBOLS]
                    .value(image, object, reference)
                    .filter(|_| row.formula == Formula::Absolute)
                {
                    Some(value) => store(row, value, 0, bytes, reference.offset),
                    None => self.apply_unloaded(object, reference, row, tombstone, piece, bytes),
                },
            };
            if let Err(problem) = applied {
                failures.push(Failure { section, reference, problem });
            }
        }
    }

    #[inline]
    fn apply_loaded(
        &self,
        object: &Object,
        reference: Reference,
        row: Row,
        start: u64,
        bytes: &mut [u8],
    ) -> Result<(), Problem> {
        let Reference { offset, symbol, addend, .. } = reference;
        let defined =
            || self.image.value(object, symbol, addend).map_or(addend as u64, |value| value.number);
        let mut field = row.field;
        // The scan has already refused what may not be written to.
        let target = match decide(self.image, object, reference, row, true)? {
            Action::Rebase | Action::Import if !self.image.config.dynamic.store_addends => {
                return field.read(bytes, offset).map(drop).map_err(Problem::Field);
            }
            Action::Apply | Action::Rebase => defined(),
            Action::Import => addend as u64,
            Action::ThroughGot => {
                if reference.kind == reloc::GOTPCREL
                    && self.has_long_literals
                    && is_long_literal(bytes, offset)
                {
                    field = Field::new(0, 64, Range::Wraps);
                }
                self.got
                    .wrapping_add(self.needs.offset_of(GotSlot::of(object, symbol)))
                    .wrapping_add_signed(addend)
            }
        };
        store(Row { field, ..row }, target, start.wrapping_add(offset), bytes, offset)
    }

    #[inline]
    fn apply_unloaded(
        &self,
        object: &Object,
        reference: Reference,
        row: Row,
        tombstone: Option<u64>,
        piece: PieceId,
        bytes: &mut [u8],
    ) -> Result<(), Problem> {
        let (image, Reference { offset, symbol, addend, .. }) = (self.image, reference);
        if row.formula == Formula::GotRelative {
            return Err(Problem::NotPositionIndependent);
        }
        let mut value = image.value(object, symbol, addend).map(|value| value.number);
        // A tombstone is better than lld's answer, which is the address of some other constant.
        if value.is_none()
            && !image.config.repair
            && let (Location::Section { section, offset }, addend) =
                image.resolution.locate_plus(object, symbol, addend)
        {
            let place = image.sections.places.of_dead_part(section, offset);
            let start = place.and_then(|place| value_at(image.layout(), place));
            value = start.map(|start| start.number.wrapping_add_signed(addend));
        }
        // Line tables keep a folded function's lines, so that a breakpoint can still be set there.
        if image.config.icf != Icf::None
            && let Location::Section { section, .. } = image.resolution.locate(object, symbol)
            && matches!(image.fate(section), Fate::Folded(_))
            && tombstone.is_some()
            && image.layout()[piece].name != b".debug_line"
        {
            value = None;
        }
        match (value, tombstone.filter(|_| row.formula == Formula::Absolute)) {
            (None, Some(tombstone)) => Field { range: Range::Wraps, ..row.field }
                .write(bytes, offset, tombstone as i64)
                .map_err(Problem::Field),
            _ => store(
                row,
                value.unwrap_or(addend as u64),
                image.layout()[piece].offset.wrapping_add(offset),
                bytes,
                offset,
            ),
        }
    }

    /// What stands for the address of dead code in a section that is not loaded. In old range and
    /// location lists a 0 would end the list.
    fn tombstone(&self, section: &[u8]) -> Option<u64> {
        let chosen = self
            .tombstones
            .iter()
            .find(|(pattern, _)| pattern.matches(section))
            .map(|&(_, value)| value);
        chosen.or(match section {
            b".debug_loc" | b".debug_ranges" => Some(1),
            b".debug_names" => Some(u64::MAX),
            _ => is_debug(section).then_some(0),
        })
    }
}

#[inline]
fn store(row: Row, target: u64, place: u64, bytes: &mut [u8], offset: u64) -> Result<(), Problem> {
    let value = match row.formula {
        Formula::Absolute => target,
        Formula::Relative | Formula::GotRelative => target.wrapping_sub(place),
        Formula::Branch => target.wrapping_sub(place).wrapping_sub(4),
    };
    row.field.write(bytes, offset, value as i64).map_err(Problem::Field)
}

/// Whether the instruction word before `offset` takes a 64-bit literal, which gfx1250 introduced.
/// The compiler puts the 32-bit `GOTPCREL` on such a literal, whose upper half must then be set too.
fn is_long_literal(bytes: &[u8], offset: u64) -> bool {
    const LITERAL_64: u32 = 254;
    let Some(Ok(word)) =
        offset.checked_sub(4).map(|at| Field::new(0, 32, Range::Unsigned).read(bytes, at))
    else {
        return false;
    };
    let word = word as u32;
    let (first, second) = (word & 0xff == LITERAL_64, word >> 8 & 0xff == LITERAL_64);
    match word >> 23 {
        0b1_0111_1101 => first,                                          // SOP1
        0b1_0111_1110 | 0b1_0000_0000..0b1_0110_0000 => first || second, // SOPC, SOP2
        ..0b1_0000_0000 => word & 0x1ff == LITERAL_64,                   // VOP1, VOP2, VOPC
        _ => false,
    }
}
