//! The answers to `--why-live`, `--why-extract`, `--print-gc-sections` and `--trace-symbol`.

use crate::Report;
use crate::base::glob::{Glob, GlobIndex};
use crate::graph::gc::Live;
use crate::input::object::{FileId, SectionId, SymbolRef};
use crate::resolve::{Location, Resolution, own_location};
use gpuld_formats::elf::{Place, Section};
use gpuld_formats::names::demangle;
use object::elf;
use std::collections::BTreeSet;

/// What the [report](crate::Report) should tell besides problems.
#[derive(Debug, Clone, Default)]
pub struct Explain {
    pub map: bool,
    /// Patterns of symbols whose reason to be kept is wanted.
    pub why_live: Vec<String>,
    pub why_extract: bool,
    pub gc_sections: bool,
    pub icf_sections: bool,
    pub trace_symbols: Vec<String>,
    /// What the compiler makes of the bitcode, in place of an image.
    pub generated_code: bool,
}

/// What is known after resolution.
pub fn symbols(resolution: &Resolution, explain: &Explain, report: &mut Report) {
    if explain.why_extract {
        report.extractions.extend(resolution.extractions.iter().map(|extraction| {
            let file = |id| resolution.object(id).file.to_string();
            let referrer =
                extraction.referrer.map_or_else(|| "<command line or script>".into(), file);
            [referrer, file(extraction.member), demangle(resolution.name(extraction.symbol))]
        }));
    }
    if explain.trace_symbols.is_empty() {
        return;
    }
    let traced = foldhash::HashMap::from_iter(
        explain.trace_symbols.iter().map(|name| (name.as_bytes(), name)),
    );
    // A link with bitcode is resolved before code generation and again after it.
    let mut said = foldhash::HashSet::from_iter(report.explanations.iter().cloned());
    for object in &resolution.objects {
        for symbol in object.symbols.iter().filter(|symbol| !symbol.is_local()) {
            let Some(name) = traced.get(symbol.name()) else { continue };
            let role = match symbol.place() {
                Place::Undefined => "reference to",
                Place::Common => "common definition of",
                _ => "definition of",
            };
            let line = format!("{}: {role} {name}", object.file);
            if said.insert(line.clone()) {
                report.explanations.push(line);
            }
        }
    }
}

/// What collection has decided for a symbol.
pub enum Fate {
    Dead,
    /// `referrers` lead back to a root, and `reason` says why that is one.
    Live {
        referrers: Vec<String>,
        reason: &'static str,
    },
}

impl Fate {
    fn tell(self, name: &str, place: &str, lines: &mut Vec<String>) {
        let Self::Live { referrers, reason } = self else {
            return lines.push(format!("dead symbol: {name} in {place}"));
        };
        lines.push(format!("live symbol: {name} in {place}"));
        lines.extend(referrers.iter().map(|referrer| format!("  referenced by {referrer}")));
        lines.push(format!("  which {reason}"));
    }
}

/// What is known after collection. `is_collectable` picks the sections worth listing when dead.
/// `own_fate` answers for the symbols that do not share the fate of their section.
pub fn liveness(
    resolution: &Resolution,
    live: &Live,
    is_collectable: impl Fn(Section) -> bool,
    own_fate: impl Fn(SymbolRef) -> Option<Fate>,
    explain: &Explain,
    report: &mut Report,
) {
    if explain.gc_sections {
        for (id, section) in resolution.objects.iter().flat_map(|object| object.sections().skip(1))
        {
            if !live.contains(id) && !resolution.is_duplicate(id) && is_collectable(section) {
                report
                    .explanations
                    .push(format!("removing unused section {}", section_name(resolution, id)));
            }
        }
    }
    if !explain.why_live.is_empty() {
        report.explanations.extend(why_live(resolution, live, own_fate, &explain.why_live));
    }
}

/// The answers for each pattern in turn.
fn why_live(
    resolution: &Resolution,
    live: &Live,
    own_fate: impl Fn(SymbolRef) -> Option<Fate>,
    patterns: &[String],
) -> Vec<String> {
    let globs = Vec::from_iter(patterns.iter().map(|pattern| Glob::new(pattern.as_bytes())));
    let index = GlobIndex::new(globs.iter().enumerate());
    let mut chains =
        Chains { resolution, live, contents: Default::default(), steps: Default::default() };
    let mut answers = vec![Vec::new(); patterns.len()];
    for object in &resolution.objects {
        for symbol in object.symbols.iter().filter(|symbol| symbol.kind() != elf::STT_SECTION) {
            let location @ Location::Section { section, .. } = own_location(object, symbol) else {
                continue;
            };
            if resolution.locate(object, symbol.index()) != location {
                continue;
            }
            let (name, mut matching) = (demangle(symbol.name()), BTreeSet::new());
            for spelling in [symbol.name(), name.as_bytes()] {
                index.candidates(spelling, |id| {
                    matching.extend(globs[id].matches(spelling).then_some(id))
                });
            }
            for id in matching {
                let fate = own_fate(SymbolRef { file: object.id, index: symbol.index() });
                let fate = fate.unwrap_or_else(|| chains.fate(section));
                fate.tell(&name, &section_name(resolution, section), &mut answers[id]);
            }
        }
    }
    for (pattern, lines) in patterns.iter().zip(&mut answers).filter(|(_, lines)| lines.is_empty())
    {
        lines.push(format!("no defined symbol matches {pattern}"));
    }
    answers.into_iter().flatten().collect()
}

/// Puts the ways from a root into words. Many of them pass through the same sections.
struct Chains<'r, 'a> {
    resolution: &'r Resolution<'a>,
    live: &'r Live,
    /// By file and section number: the names of the functions and variables in it.
    contents: foldhash::HashMap<FileId, foldhash::HashMap<u32, Vec<&'a [u8]>>>,
    steps: foldhash::HashMap<SectionId, String>,
}

impl Chains<'_, '_> {
    fn fate(&mut self, section: SectionId) -> Fate {
        if !self.live.contains(section) {
            return Fate::Dead;
        }
        let (chain, reason) = self.live.explain(section);
        let describe = |&referrer: &SectionId| {
            if !self.steps.contains_key(&referrer) {
                let step = self.first_contents(referrer) + &section_name(self.resolution, referrer);
                self.steps.insert(referrer, step);
            }
            self.steps[&referrer].clone()
        };
        Fate::Live { referrers: chain[1..].iter().map(describe).collect(), reason }
    }

    /// The first few functions and variables of a section, as the start of a phrase.
    fn first_contents(&mut self, id: SectionId) -> String {
        const LISTED: usize = 3;
        let (object, section) = self.resolution.section(id);
        let by_section = self.contents.entry(object.id).or_insert_with(|| {
            let mut by_section = foldhash::HashMap::<_, Vec<_>>::default();
            for symbol in object.symbols.iter().filter(|symbol| symbol.size() > 0) {
                if let Place::Section(number) = symbol.place() {
                    by_section.entry(number).or_default().push(symbol.name());
                }
            }
            by_section
        });
        let Some(inside) = by_section.get(&section.index()) else { return String::new() };
        let names = Vec::from_iter(inside.iter().take(LISTED).map(|name| demangle(name)));
        format!("{}{} in ", names.join(", "), if inside.len() > LISTED { ", ..." } else { "" })
    }
}

/// The line of `--print-icf-sections` for a section that has been folded into `kept`.
pub fn folded(resolution: &Resolution, section: SectionId, kept: SectionId) -> String {
    let [section, kept] = [section, kept].map(|id| section_name(resolution, id));
    format!("removing identical section {section}, a copy of {kept}")
}

pub fn section_name(resolution: &Resolution, id: SectionId) -> String {
    let (object, section) = resolution.section(id);
    format!("{}:({})", object.file, String::from_utf8_lossy(section.name()))
}
