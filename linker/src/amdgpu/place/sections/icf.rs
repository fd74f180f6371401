//! Identical code folding (`--icf`).
//!
//! Two sections are identical if their bytes are, and their relocations lead to the same or to
//! identical sections. That definition is circular, and is solved by partition refinement: sections
//! with equal bytes start in one class, and classes are split until their members' targets agree.

use super::contents::Contents;
use super::places::Fate;
use crate::amdgpu::relocations::{Reference, relocations};
use crate::amdgpu::select::classify::SHT_LLVM_ADDRSIG;
use crate::amdgpu::select::markers::is_c_identifier;
use crate::graph::partition;
use crate::input::extract::GlobalId;
use crate::input::object::{Object, SectionId, SymbolRef};
use crate::layout::{Origin, PieceId};
use crate::report::explain;
use crate::resolve::Location;
use crate::{Icf, Report};
use object::elf;

/// What a relocation leads to, as far as it is known before folding.
#[derive(PartialEq, Eq, Hash)]
enum Target {
    /// A place in a section that may itself be folded.
    Candidate(u64),
    Fixed(PieceId, u64),
    Number(u64),
    Global(GlobalId, i64),
    Local(SymbolRef, i64),
}

pub fn fold(image: &mut Contents, report: &mut Report) {
    if image.config.icf == Icf::None {
        return;
    }
    let _span = image.workers.span("fold");
    let candidates = candidates(image);
    let numbers: foldhash::HashMap<PieceId, usize> =
        candidates.iter().map(|&(piece, _)| piece).zip(0..).collect();
    let (keys, edges): (Vec<_>, Vec<_>) = image
        .workers
        .map(&candidates, |&(piece, id)| {
            let (object, section) = image.resolution.section(id);
            let mut edges = Vec::new();
            let describe = |reference: Reference| {
                (
                    reference.offset,
                    reference.kind,
                    target(image, object, reference.symbol, reference.addend, &numbers, &mut edges),
                )
            };
            let references: Vec<_> = relocations(object, section).map(describe).collect();
            let (piece, bytes) =
                (&image.layout()[piece], &*image.sections.contents[piece.0 as usize]);
            ((piece.output, piece.flags, piece.size, bytes, references), edges)
        })
        .into_iter()
        .unzip();

    let classes = partition::refine(keys, &edges);
    let mut folded = Vec::new();
    for (&(piece, id), &(kept, kept_id)) in
        candidates.iter().zip(classes.iter().map(|&class| &candidates[class]))
    {
        if piece == kept {
            continue;
        }
        let sections = &mut image.sections;
        sections.layout[kept].align = sections.layout[kept].align.max(sections.layout[piece].align);
        sections.places.fates[id.index()] = Fate::Folded(kept);
        folded.push(piece);
        if image.config.explain.icf_sections {
            report.explanations.push(explain::folded(&image.resolution, id, kept_id));
        }
    }
    if !folded.is_empty() {
        folded.extend(drop_descriptions(image));
    }
    image.sections.layout.remove_pieces(folded);
}

/// Drops the `SHF_LINK_ORDER` sections that describe a folded one, and returns their pieces.
fn drop_descriptions(image: &mut Contents) -> Vec<PieceId> {
    let (pieces, fates) = (&image.sections.layout.pieces, &mut image.sections.places.fates);
    let mut dropped = Vec::new();
    for (piece, number) in
        pieces.iter().zip(0..).filter(|(piece, _)| piece.has(elf::SHF_LINK_ORDER))
    {
        let Origin::Input(id) = piece.origin else { continue };
        let (object, section) = image.resolution.section(id);
        if matches!(fates[object.section_id(section.link()).index()], Fate::Folded(_)) {
            fates[id.index()] = Fate::Dropped;
            dropped.push(PieceId(number));
        }
    }
    dropped
}

fn target(
    image: &Contents,
    object: &Object,
    symbol: u32,
    addend: i64,
    candidates: &foldhash::HashMap<PieceId, usize>,
    edges: &mut Vec<usize>,
) -> Target {
    let by_name = object
        .global(symbol)
        .map_or(Target::Local(SymbolRef { file: object.id, index: symbol }, addend), |id| {
            Target::Global(id, addend)
        });
    let is_preemptible =
        |id| image.exports.is_preemptible(&image.resolution, id, image.symbol_type(id), false);
    let (location, rest) = image.resolution.locate_plus(object, symbol, addend);
    match location {
        _ if object.global(symbol).is_some_and(is_preemptible) => by_name,
        Location::Absolute(number) => Target::Number(number.wrapping_add_signed(rest)),
        Location::Section { section, offset } => {
            let Some((piece, offset)) = image.sections.places.find(section, offset) else {
                return by_name;
            };
            let offset = offset.wrapping_add_signed(rest);
            edges.extend(candidates.get(&piece));
            if candidates.contains_key(&piece) {
                Target::Candidate(offset)
            } else {
                Target::Fixed(piece, offset)
            }
        }
        _ => by_name,
    }
}

/// The read-only input sections whose address nobody compares.
fn candidates(image: &Contents) -> Vec<(PieceId, SectionId)> {
    let significant = significant_sections(image);
    let pieces = image.layout().pieces.iter().zip((0..).map(PieceId));
    let candidates = pieces.filter_map(|(piece, id)| {
        let Origin::Input(section) = piece.origin else { return None };
        let is_constant = !piece.has(elf::SHF_WRITE)
            || matches!(piece.name.strip_prefix(b".data.rel.ro"), Some([] | [b'.', ..]));
        // Sections that are run in sequence or walked as an array need every member.
        let is_in_sequence = matches!(piece.name, b".init" | b".fini")
            || is_c_identifier(piece.name)
            || piece.has(elf::SHF_LINK_ORDER);
        let is_loaded = piece.output.is_some() && piece.has(elf::SHF_ALLOC);
        (is_loaded && is_constant && !is_in_sequence && !significant[section.index()])
            .then_some((id, section))
    });
    candidates.collect()
}

/// By `SectionId`.
fn significant_sections(image: &Contents) -> Vec<bool> {
    let (resolution, options) = (&image.resolution, image.config.sections);
    let mut significant = vec![false; resolution.section_count()];
    let mut mark = |location, always: bool| {
        if let Location::Section { section, .. } = location {
            let is_data = !resolution.section(section).1.has(elf::SHF_EXECINSTR);
            significant[section.index()] |= always
                || image.config.icf == Icf::Safe
                || (is_data && !options.ignore_data_address_equality);
        }
    };
    for id in image.config.keep_unique.iter().filter_map(|name| resolution.find(name.as_bytes())) {
        mark(resolution.global(id).location, true);
    }
    for id in resolution.global_ids().filter(|&id| image.exports.is_exported(resolution, id)) {
        mark(resolution.global(id).location, false);
    }
    for object in &resolution.objects {
        let listed = address_taken(object).unwrap_or_else(|| (0..object.symbols.len()).collect());
        listed.into_iter().for_each(|symbol| mark(resolution.locate(object, symbol), false));
    }
    significant
}

/// The compiler's list of symbols whose address matters, if the object has a sound one. A tool
/// that reorders the symbols without knowing the list leaves its link at 0.
fn address_taken(object: &Object) -> Option<Vec<u32>> {
    let table = object
        .elf
        .sections()
        .find(|section| section.kind() == SHT_LLVM_ADDRSIG && section.link() != 0)?;
    let numbers = table.data().split_inclusive(|byte| byte & 0x80 == 0).map(|leb128| {
        let number = leb128.iter().rev().try_fold(0u32, |number, byte| {
            Some(number.checked_mul(0x80)? | u32::from(byte & 0x7f))
        });
        number.filter(|&symbol| symbol < object.symbols.len())
    });
    numbers.collect()
}
