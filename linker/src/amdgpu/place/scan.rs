//! The pass over the loaded sections' relocations that finds what the output needs for them: GOT
//! slots and dynamic relocations. It is also where undefined symbols come to light.

use super::action::{self, Action, Failure, Problem, decide};
use super::bound::{Binding, Bound};
use super::sections::pieces::Table;
use super::sections::places::Fate;
use crate::amdgpu::relocations::{Reference, relocations};
use crate::input::extract::GlobalId;
use crate::input::object::{Object, SectionId, SymbolRef};
use crate::layout::{Origin, PieceId};
use crate::report::describe::Describer;
use crate::resolve::Location;
use crate::script::shown;
use crate::{Code, Diagnostic, Errors, Report, Result};
use gpuld_formats::amdgpu::reloc;
use gpuld_formats::names::demangle;
use object::elf;

pub const SLOT_SIZE: u64 = 8;

/// Whose address a GOT slot holds. The order of this type is the order of the slots.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum GotSlot {
    Global(GlobalId),
    Local(SymbolRef),
}

impl GotSlot {
    #[inline]
    pub fn of(object: &Object, symbol: u32) -> Self {
        object
            .global(symbol)
            .map_or(Self::Local(SymbolRef { file: object.id, index: symbol }), Self::Global)
    }
}

/// A 64-bit word that the loader fills.
#[derive(Debug, Clone, Copy)]
pub struct DynamicRelocation {
    pub piece: PieceId,
    pub offset: u64,
    pub symbol: SymbolRef,
    pub addend: i64,
    /// `Rebase` or `Import`.
    pub action: Action,
}

#[derive(Default)]
pub struct Needs {
    /// Sorted, each with one of the symbols that asked for it.
    pub slots: Vec<(GotSlot, SymbolRef)>,
    pub dynamic: Vec<DynamicRelocation>,
    undefined: Vec<(GlobalId, SectionId, u64)>,
    failures: Vec<Failure>,
}

impl Needs {
    /// The offset of a slot in the GOT.
    #[inline]
    pub fn offset_of(&self, slot: GotSlot) -> u64 {
        self.slots.partition_point(|&(other, _)| other < slot) as u64 * SLOT_SIZE
    }

    #[inline]
    fn visit(
        &mut self,
        image: &Bound,
        object: &Object,
        (section, piece): (SectionId, PieceId),
        reference: Reference,
    ) {
        if reference.kind == reloc::NONE {
            return;
        }
        let symbol = SymbolRef { file: object.id, index: reference.symbol };
        if let Some(id) = object.global(reference.symbol)
            && image.globals[id.index()].binding != Binding::Relative
            && is_missing(image, id)
        {
            // The two halves of an address are one reference to the reader.
            let is_upper_half = matches!(reference.kind, reloc::REL32_HI | reloc::GOTPCREL32_HI);
            if !is_upper_half
                || self.undefined.last().is_none_or(|last| (last.0, last.1) != (id, section))
            {
                self.undefined.push((id, section, reference.offset));
            }
            if !is_tolerated(image, id) {
                return;
            }
        }
        let is_writable =
            image.layout()[piece].has(elf::SHF_WRITE) || image.config.dynamic.text_relocations;
        let row = reloc::row(reference.kind).ok_or(Problem::UnknownType);
        match row.and_then(|row| decide(image, object, reference, row, is_writable)) {
            Ok(Action::Apply) => {}
            Ok(Action::ThroughGot) => {
                self.slots.push((GotSlot::of(object, reference.symbol), symbol))
            }
            Ok(action) => self.dynamic.push(DynamicRelocation {
                piece,
                offset: reference.offset,
                symbol,
                addend: reference.addend,
                action,
            }),
            Err(problem) => self.failures.push(Failure { section, reference, problem }),
        }
    }

    fn sort_slots(&mut self) {
        self.slots.sort_unstable();
        self.slots.dedup_by_key(|(slot, _)| *slot);
    }

    fn absorb(&mut self, other: Self) {
        self.slots.extend(other.slots);
        self.dynamic.extend(other.dynamic);
        self.undefined.extend(other.undefined);
        self.failures.extend(other.failures);
    }
}

/// Whether references to a symbol are to be reported. One that is not of default visibility can
/// never come from the loader.
fn is_missing(image: &Bound, id: GlobalId) -> bool {
    let global = image.resolution.global(id);
    !global.is_defined()
        && !global.weak
        && (image.config.reports_undefined() || global.visibility != elf::STV_DEFAULT)
}

fn is_tolerated(image: &Bound, id: GlobalId) -> bool {
    image.config.symbols.warn_undefined
        && image.resolution.global(id).visibility == elf::STV_DEFAULT
}

pub fn scan(image: &Bound, report: &mut Report) -> Result<Needs> {
    let _span = image.workers.span("scan relocations");
    let mut needs = Needs::default();
    if image.config.relocatable {
        return Ok(needs);
    }
    let of_object = |object: &Object| {
        let mut needs = Needs::default();
        for (id, section) in object.sections() {
            if let Fate::Piece(piece) = image.fate(id)
                && section.has(elf::SHF_ALLOC)
            {
                relocations(object, section)
                    .for_each(|reference| needs.visit(image, object, (id, piece), reference));
            }
        }
        needs.sort_slots();
        needs
    };
    image
        .workers
        .map(&image.resolution.objects, of_object)
        .into_iter()
        .for_each(|found| needs.absorb(found));
    if let Some(piece) = image.sections.table(Table::EhFrame) {
        for &(section, reference) in &image.eh_frame.relocations {
            needs.visit(image, image.resolution.section(section).0, (section, piece), reference);
        }
    }
    needs.sort_slots();

    let (tolerated, undefined): (Vec<_>, Vec<_>) =
        needs.undefined.drain(..).partition(|&(id, ..)| is_tolerated(image, id));
    let mut describer = Describer::new(&image.resolution);
    describer.undefined(tolerated).into_iter().for_each(|warning| report.warn(warning));
    let mut errors = Errors(describer.undefined(undefined));
    errors.0.extend(action::describe(image, std::mem::take(&mut needs.failures)));
    errors.0.extend(cross_references(image));
    errors.check().map(|()| needs)
}

/// The references that `NOCROSSREFS` forbids.
fn cross_references(image: &Bound) -> Vec<Diagnostic> {
    let (layout, mut describer, mut errors) =
        (image.layout(), Describer::new(&image.resolution), Vec::new());
    for rule in &image.config.script.no_cross_references {
        let listed: Vec<_> = rule.sections.iter().map(|name| layout.find(name)).collect();
        let (sources, targets) = match rule.only_to_first {
            true => {
                listed.split_at_checked(1).map_or((&[][..], &[][..]), |(first, rest)| (rest, first))
            }
            false => (&*listed, &*listed),
        };
        for (from, piece) in sources
            .iter()
            .flatten()
            .flat_map(|&from| layout[from].pieces().map(move |piece| (from, piece)))
        {
            let Origin::Input(id) = layout[piece].origin else { continue };
            let (object, section) = image.resolution.section(id);
            for Reference { symbol, offset, addend, .. } in relocations(object, section) {
                if let (Location::Section { section, offset: within }, _) =
                    image.resolution.locate_plus(object, symbol, addend)
                    && let Some(to) = image
                        .sections
                        .places
                        .find(section, within)
                        .and_then(|(piece, _)| layout[piece].output)
                    && to != from
                    && targets.contains(&Some(to))
                {
                    let (from, to, name) = (
                        shown(&layout[from].name),
                        shown(&layout[to].name),
                        demangle(object.symbol_name(symbol)),
                    );
                    let error = Diagnostic::error(
                        Code::Script,
                        format!("prohibited cross reference from '{from}' to '{name}' in '{to}'"),
                    );
                    errors.push(
                        error
                            .file(&object.file)
                            .note(format!("referenced by {}", describer.place(id, offset))),
                    );
                }
            }
        }
    }
    errors
}
