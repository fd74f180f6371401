//! Which output sections there are, in which order, and in which memory region.

use super::bound::Bound;
use super::sections::pieces::{Sections, Synthetic, Table};
use crate::amdgpu::config::Config;
use crate::layout::{Item, Layout, OutputId, OutputSection, Start, Step};
use crate::script::ast::{Insertion, Reference, Region, SectionProperty, Statement, Term};
use crate::script::symbols::takes_effect;
use crate::script::{Script, shown};
use crate::{Code, Diagnostic, Errors, Result};
use object::elf::{self, SectionFlags};

/// A section's sort key in the default order: its properties, the most significant first, then its
/// address if the command line gives one. Two sections are more alike if their keys share a longer prefix.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Rank([bool; 10], u64);

impl Rank {
    fn of(sections: &Sections, id: OutputId, config: &Config) -> Self {
        let section = &sections.layout[id];
        if let Start::At(address) = section.start {
            return Self([false; 10], address);
        }
        let is_loaded = section.has(elf::SHF_ALLOC);
        let [writable, executable] =
            [elf::SHF_WRITE, elf::SHF_EXECINSTR].map(|flag| is_loaded && section.has(flag));
        let (is_data, is_constant) =
            (writable && !executable, is_loaded && !writable && !executable);
        let is_early = section.kind == elf::SHT_NOTE || *section.name == *b".interp";
        let answers = [
            true, // It has no address from the command line.
            !is_loaded,
            is_data,
            writable && executable,
            executable && !writable,
            is_constant && !is_early && section.kind == elf::SHT_PROGBITS,
            is_data && !is_relro(sections, id, config),
            is_loaded && section.kind == elf::SHT_NOBITS,
            is_constant && !is_early && section.kind != elf::SHT_PROGBITS,
            is_constant && section.kind == elf::SHT_NOTE,
        ];
        Self(answers, 0)
    }

    fn likeness(self, other: Self) -> usize {
        self.0.iter().zip(other.0).take_while(|(a, b)| *a == b).count()
    }
}

/// Whether only the loader writes to a section, so that it may be protected afterwards.
pub fn is_relro(sections: &Sections, id: OutputId, config: &Config) -> bool {
    const NAMES: [&str; 5] = [".dynamic", ".data.rel.ro", ".bss.rel.ro", ".eh_frame", ".jcr"];
    const ARRAYS: [&str; 5] = [".ctors", ".dtors", ".init_array", ".fini_array", ".preinit_array"];
    let section = &sections.layout[id];
    let by_contents = || {
        matches!(section.kind, elf::SHT_INIT_ARRAY | elf::SHT_FINI_ARRAY | elf::SHT_PREINIT_ARRAY)
            || NAMES.iter().chain(&ARRAYS).any(|name| name.as_bytes() == &*section.name)
            || [Table::Got, Table::RelroPadding]
                .iter()
                .any(|&table| sections.output_of(table) == Some(id))
            // The GOT has this effect even when it is empty.
            || section.removed.iter().any(|&piece| sections.synthetic(piece) == Some(Synthetic::Table(Table::Got)))
    };
    let is_data = section.has(elf::SHF_ALLOC) && section.has(elf::SHF_WRITE);
    config.has_relro()
        && (section.rule.is_some_and(|rule| rule.in_relro) || (is_data && by_contents()))
}

pub fn arrange(image: &mut Bound) -> Result<()> {
    let config = image.config;
    let mut needed: foldhash::HashSet<_> = image.definitions.markers.marked_sections().collect();
    let has_effect = |item: &Item| match item {
        Item::Pieces(pieces) => !pieces.is_empty(),
        Item::Statement(statement) => takes_effect(statement, &image.definitions.script),
        Item::Data { .. } => true,
    };
    let outputs = image.layout().order();
    needed.extend(outputs.filter(|&id| image.layout()[id].items.iter().any(has_effect)));

    let sections = image.sections_mut();
    for (name, address) in &config.segments.section_starts {
        let outputs = sections.layout.sections.iter_mut();
        let named = outputs.filter(|section| *section.name == *name.as_bytes());
        named.for_each(|section| section.start = Start::At(*address));
    }
    if !config.relocatable {
        if !config.script.replaces_layout {
            let mut steps = std::mem::take(&mut sections.layout.steps);
            steps.sort_by_cached_key(|step| {
                step.section().map(|id| Rank::of(sections, id, config)).ok_or(())
            });
            sections.layout.steps = steps;
        }
        for insertion in &config.script.insertions {
            insert(&mut sections.layout, insertion, config.script)?;
        }
    }
    drop_empty(sections, needed, config);
    if config.script.replaces_layout && !config.relocatable {
        place_orphans(sections, config);
    }

    let layout = &mut sections.layout;
    let order: Vec<_> = layout.order().collect();
    for &id in &order {
        layout[id].space = (layout[id].has(elf::SHF_ALLOC) && !config.relocatable).then_some(0);
    }
    choose_regions(layout, &order, config.script)
}

fn insert(layout: &mut Layout, insertion: &Insertion, script: &Script) -> Result<()> {
    let position = |layout: &Layout, name: &[u8]| {
        layout
            .steps
            .iter()
            .position(|step| step.section().is_some_and(|id| *layout[id].name == *name))
    };
    let moved: Vec<_> = insertion
        .sections
        .iter()
        .filter_map(|name| position(layout, name).map(|at| layout.steps.remove(at)))
        .collect();
    let Reference { name, span } = &insertion.anchor;
    let anchor = position(layout, name).ok_or_else(|| {
        script.error(*span, format!("unable to insert: there is no section {}", shown(name)))
    })?;
    let at = anchor + usize::from(insertion.after);
    layout.steps.splice(at..at, moved);
    Ok(())
}

/// Drops the sections that are not `needed` and that the script does not refer to. An empty one that stays takes
/// its permissions from the section before, so that it does not start a segment.
fn drop_empty(sections: &mut Sections, mut needed: foldhash::HashSet<OutputId>, config: &Config) {
    config.script.walk(|term| {
        if let Term::Section(SectionProperty::Address | SectionProperty::LoadAddress, name) = term {
            needed.extend(sections.layout.find(name));
        }
    });
    let padding = sections.output_of(Table::RelroPadding);
    let (mut flags_before, mut has_relro) = (elf::SHF_ALLOC, false);
    let mut steps = std::mem::take(&mut sections.layout.steps);
    steps.retain(|step| {
        let Some(id) = step.section() else { return true };
        let section = &mut sections.layout[id];
        if Some(id) == padding && !has_relro {
            let pieces = section.pieces().collect();
            sections.layout.remove_pieces(pieces);
            return false;
        }
        if !needed.contains(&id) {
            return false;
        }
        if section.had_pieces {
            flags_before = section.flags;
        }
        if section.pieces().next().is_none() {
            let is_unallocated = section.rule.is_some_and(|rule| rule.unallocated);
            section.flags = flags_before
                & if is_unallocated { elf::SHF_WRITE } else { elf::SHF_WRITE | elf::SHF_ALLOC };
        }
        has_relro |= is_relro(sections, id, config);
        true
    });
    sections.layout.steps = steps;
    if let Some(padding) = padding {
        sections.layout[padding].pad_to = Some(config.common_page);
    }
}

/// Moves each section that the script does not list next to the listed one that is most like it.
fn place_orphans(sections: &mut Sections, config: &Config) {
    let mut steps = std::mem::take(&mut sections.layout.steps);
    let sections_ref = &*sections;
    let rank = |id| Rank::of(sections_ref, id, config);
    let first_orphan = steps
        .iter()
        .position(|step| step.section().is_some_and(|id| sections.layout[id].is_orphan));
    let mut orphans: Vec<_> = steps
        .drain(first_orphan.unwrap_or(steps.len())..)
        .filter_map(|step| step.section())
        .collect();
    orphans.sort_by_cached_key(|&id| rank(id));

    // A script that opens by setting the location counter means that for the whole image.
    let opening = steps.iter().position(|step| !is_symbol_assignment(step)).unwrap_or(steps.len());
    let start = opening + usize::from(matches!(steps.get(opening), Some(Step::Statement(_))));
    for alike in orphans.chunk_by(|&a, &b| rank(a).0 == rank(b).0) {
        let ends_relro = steps.iter().position(|step| matches!(step, Step::RelroEnd));
        let position = match ends_relro
            .filter(|_| sections.output_of(Table::RelroPadding) == Some(alike[0]))
        {
            _ if !sections.layout[alike[0]].has(elf::SHF_ALLOC) => None,
            Some(at) => Some(at),
            None => {
                let anchor = |step: &Step| {
                    step.section().filter(|&id| sections.layout[id].had_pieces).map(rank)
                };
                let anchors: Vec<_> = steps
                    .iter()
                    .enumerate()
                    .skip(start)
                    .filter_map(|(at, step)| Some((at, anchor(step)?)))
                    .collect();
                orphan_position(rank(alike[0]), &anchors, start, config.script)
                    // Symbols that follow a section mark its end, and stay with it.
                    .map(|at| {
                        at + steps[at..]
                            .iter()
                            .take_while(|step| is_symbol_assignment(step))
                            .count()
                    })
            }
        };
        let at = position.unwrap_or(steps.len());
        steps.splice(at..at, alike.iter().copied().map(Step::Section));
    }
    sections.layout.steps = steps;
}

/// The step before which an orphan goes, given the position and rank of each section that has
/// contents; `None` for the very end.
fn orphan_position(
    orphan: Rank,
    anchors: &[(usize, Rank)],
    start: usize,
    script: &Script,
) -> Option<usize> {
    let best = anchors.iter().map(|&(_, rank)| orphan.likeness(rank)).max()?;
    let is_best = |&(_, rank): &(usize, Rank)| orphan.likeness(rank) == best;
    // How many anchors come before the orphan.
    let preceding = match anchors
        .iter()
        .rposition(|anchor| is_best(anchor) && anchor.1.0 <= orphan.0)
    {
        Some(last) => last + anchors[last..].iter().take_while(|anchor| is_best(anchor)).count(),
        None => {
            let first = anchors.iter().position(is_best)?;
            // Going before would change the flags of a listed segment, or leave the anchor's region.
            let must_follow = !script.segments.is_empty() || !script.regions.is_empty();
            first
                + anchors[first..]
                    .iter()
                    .take_while(|anchor| must_follow && is_best(anchor))
                    .count()
        }
    };
    (preceding < anchors.len())
        .then(|| preceding.checked_sub(1).map_or(start, |before| anchors[before].0 + 1))
}

fn is_symbol_assignment(step: &Step) -> bool {
    matches!(step, Step::Statement(Statement::Assign(_)))
}

fn choose_regions(layout: &mut Layout, order: &[OutputId], script: &Script) -> Result<()> {
    let mut errors = Errors::default();
    let named = |reference: Option<&Reference>| {
        let find = |Reference { name, span }: &Reference| {
            script.region(name).ok_or_else(|| {
                script.error(*span, format!("memory region '{}' is not declared", shown(name)))
            })
        };
        reference.map(find).transpose()
    };
    // An orphan stays in the region that was named for the section before it.
    let mut inherited = None;
    for &id in order {
        let section = &mut layout[id];
        section.load_region =
            errors.keep(named(section.rule.and_then(|rule| rule.load_region.as_ref()))).flatten();
        if !section.has(elf::SHF_ALLOC) {
            inherited = None;
            continue;
        }
        let Some(own) = errors.keep(named(section.rule.and_then(|rule| rule.region.as_ref())))
        else {
            continue;
        };
        inherited = own.or(inherited.filter(|_| section.is_orphan));
        section.region = inherited
            .or_else(|| script.regions.iter().position(|region| admits(region, section.flags)));
        if section.region.is_none() && !script.regions.is_empty() {
            errors.push(no_region(section, script));
        }
    }
    errors.check()
}

fn admits(region: &Region, flags: SectionFlags) -> bool {
    let mut passed = region
        .attributes
        .iter()
        .filter(|test| (flags & test.flag == test.flag) == test.set)
        .peekable();
    passed.peek().is_some() && passed.all(|test| !test.excludes)
}

fn no_region(section: &OutputSection, script: &Script) -> Diagnostic {
    let message = format!("no memory region specified for section '{}'", shown(&section.name));
    let error =
        script.error(section.rule.map_or(script.regions[0].span, |rule| rule.span), message);
    Diagnostic {
        code: Code::Layout,
        ..error.help("add >REGION after it, or give a region attributes that it has")
    }
}
