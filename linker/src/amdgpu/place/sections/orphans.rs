//! The output section for each piece that no rule of a script takes. Without a script, that is all.

use super::pieces::{Sections, Synthetic, Table};
use super::places::Fate;
use crate::amdgpu::config::Config;
use crate::base::workers::Workers;
use crate::input::object::SectionId;
use crate::layout::{Home, Origin, OutputId, Piece, PieceId, Rules};
use crate::resolve::Resolution;
use crate::script::shown;
use crate::{Code, Diagnostic, Errors, Report, Result, Severity};
use object::elf;

/// What `-z keep-text-section-prefix` keeps apart from `.text`.
const TEXT_PREFIXES: [&str; 6] =
    [".text.hot", ".text.unknown", ".text.unlikely", ".text.startup", ".text.exit", ".text.split"];

pub fn adopt<'a>(
    sections: &mut Sections<'a>,
    mut orphans: Vec<PieceId>,
    resolution: &Resolution,
    rules: &Rules<'a>,
    config: &Config,
    workers: &Workers,
    report: &mut Report,
) -> Result<()> {
    if config.copies_relocations() {
        orphans.sort_by_cached_key(|&piece| input_order(sections, piece, resolution, config));
    }
    let names = workers.map(&orphans, |&piece| output_name(&sections.layout[piece], rules, config));
    let listed_steps = sections.layout.steps.len();
    let mut errors = Errors::default();
    // Under -r, what describes a section stays apart as long as that section does.
    let mut by_subject: foldhash::HashMap<(&[u8], Option<OutputId>), OutputId> = Default::default();
    for (&id, name) in orphans.iter().zip(names) {
        let piece = sections.layout[id].clone();
        let input = if let Origin::Input(section) = piece.origin { Some(section) } else { None };
        if input.is_some_and(|section| sections.places.fates[section.index()] == Fate::Dropped) {
            continue;
        }
        if let Some(severity) =
            config.sections.report_orphans.filter(|_| config.script.replaces_layout)
            && (input.is_some() || sections.synthetic(id) == Some(Synthetic::Bytes))
        {
            let file = piece
                .file
                .map_or("<linker>".into(), |file| resolution.object(file).file.to_string());
            let message =
                format!("{file}:({}) is being placed in '{}'", shown(piece.name), shown(name));
            let problem =
                Diagnostic::error(Code::Layout, message).file(file).help("name it in the script");
            if severity == Severity::Error { errors.push(problem) } else { report.warn(problem) }
        }
        let is_listed = || {
            sections.layout.find(name).is_some_and(|output| sections.layout[output].rule.is_some())
        };
        let is_grouped = piece.kind == elf::SHT_GROUP || piece.has(elf::SHF_GROUP);
        if config.sections.unique_orphans || (is_grouped && !is_listed()) {
            sections.layout.adopt(id, Home::Alone(name.into()));
        } else if let Some(section) =
            input.filter(|_| config.relocatable && piece.has(elf::SHF_LINK_ORDER) && !is_listed())
        {
            let (object, section) = resolution.section(section);
            let subject = sections.places.find(object.section_id(section.link()), 0);
            let key = (name, subject.and_then(|(piece, _)| sections.layout[piece].output));
            match by_subject.get(&key) {
                Some(&output) => sections.layout.append(id, output),
                None => {
                    _ = by_subject.insert(key, sections.layout.adopt(id, Home::Alone(name.into())))
                }
            }
        } else {
            sections.layout.adopt(id, Home::Shared(name.into()));
        }
    }
    // Without SECTIONS a script's statements come last, where they can see every section.
    if !config.script.replaces_layout {
        sections.layout.steps.rotate_left(listed_steps);
    }
    errors.check()
}

/// When relocations are copied, lld meets two kinds of orphan early: `.eh_frame` through its first
/// input's relocations, and under `-r` an `SHF_LINK_ORDER` section right after its subject.
pub fn input_order(
    sections: &Sections,
    piece: PieceId,
    resolution: &Resolution,
    config: &Config,
) -> (SectionId, bool) {
    const LAST: SectionId = SectionId(u32::MAX);
    match sections.layout[piece].origin {
        Origin::Input(id)
            if config.relocatable && sections.layout[piece].has(elf::SHF_LINK_ORDER) =>
        {
            let (object, section) = resolution.section(id);
            (object.section_id(section.link()), true)
        }
        Origin::Input(id) => (id, false),
        _ if sections.synthetic(piece) == Some(Synthetic::Table(Table::EhFrame)) => {
            let mut inputs = resolution.objects.iter().flat_map(|object| object.sections());
            (
                inputs
                    .find(|(_, section)| section.name() == b".rela.eh_frame")
                    .map_or(LAST, |(id, _)| id),
                false,
            )
        }
        _ if sections.layout[piece].name == b"COMMON" => (SectionId(0), false),
        Origin::Made(_) => (LAST, false),
    }
}

fn output_name<'a>(piece: &Piece<'a>, rules: &Rules<'a>, config: &Config) -> &'a [u8] {
    if config.relocatable || (config.script.replaces_layout && piece.name != b"COMMON") {
        return piece.name;
    }
    let has_prefix =
        |prefix: &&[u8]| matches!(piece.name.strip_prefix(*prefix), Some([] | [b'.', ..]));
    let kept = config
        .sections
        .keep_text_prefixes
        .then(|| TEXT_PREFIXES.map(str::as_bytes).into_iter().find(has_prefix));
    kept.flatten().or_else(|| rules.default_name(piece)).unwrap_or(piece.name)
}
