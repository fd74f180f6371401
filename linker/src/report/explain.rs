//! The answers to `--why-live`, `--why-extract`, `--print-gc-sections` and `--trace-symbol`.

use crate::Report;
use crate::base::glob::Glob;
use crate::graph::gc::Live;
use crate::input::object::SectionId;
use crate::resolve::{Location, Resolution, own_location};
use gpuld_formats::elf::{Place, Section};
use gpuld_formats::names::demangle;
use object::elf;

/// What the [report](crate::Report) should tell besides problems.
#[derive(Debug, Clone, Default)]
pub struct Explain {
    pub map: bool,
    /// Patterns of symbols whose reason to be kept is wanted.
    pub why_live: Vec<String>,
    pub why_extract: bool,
    pub gc_sections: bool,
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
    for object in &resolution.objects {
        for symbol in object.symbols.iter().filter(|symbol| !symbol.is_local()) {
            if let Some(name) =
                explain.trace_symbols.iter().find(|name| name.as_bytes() == symbol.name())
            {
                let role = match symbol.place() {
                    Place::Undefined => "reference to",
                    Place::Common => "common definition of",
                    _ => "definition of",
                };
                let line = format!("{}: {role} {name}", object.file);
                // A link with bitcode is resolved before code generation and again after it.
                if !report.explanations.contains(&line) {
                    report.explanations.push(line);
                }
            }
        }
    }
}

/// What is known after collection. `is_collectable` picks the sections worth listing when dead.
pub fn liveness(
    resolution: &Resolution,
    live: &Live,
    is_collectable: impl Fn(Section) -> bool,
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
    for pattern in &explain.why_live {
        let before = report.explanations.len();
        why_live(resolution, live, &Glob::new(pattern.as_bytes()), &mut report.explanations);
        if report.explanations.len() == before {
            report.explanations.push(format!("no defined symbol matches {pattern}"));
        }
    }
}

fn why_live(resolution: &Resolution, live: &Live, pattern: &Glob, lines: &mut Vec<String>) {
    for object in &resolution.objects {
        for symbol in object.symbols.iter().filter(|symbol| symbol.kind() != elf::STT_SECTION) {
            let location @ Location::Section { section, .. } = own_location(object, symbol) else {
                continue;
            };
            let name = demangle(symbol.name());
            let is_named = pattern.matches(symbol.name()) || pattern.matches(name.as_bytes());
            if !is_named || resolution.locate(object, symbol.index()) != location {
                continue;
            }
            if !live.contains(section) {
                lines.push(format!("dead symbol: {name} in {}", section_name(resolution, section)));
                continue;
            }
            let (chain, reason) = live.explain(section);
            lines.push(format!("live symbol: {name} in {}", section_name(resolution, section)));
            for &referrer in &chain[1..] {
                lines.push(format!(
                    "  referenced by {}{}",
                    contents(resolution, referrer),
                    section_name(resolution, referrer)
                ));
            }
            lines.push(format!("  which {reason}"));
        }
    }
}

fn section_name(resolution: &Resolution, id: SectionId) -> String {
    let (object, section) = resolution.section(id);
    format!("{}:({})", object.file, String::from_utf8_lossy(section.name()))
}

/// The first few functions and variables of a section, as the start of a phrase.
fn contents(resolution: &Resolution, id: SectionId) -> String {
    const LISTED: usize = 3;
    let (object, section) = resolution.section(id);
    let inside = object
        .symbols
        .iter()
        .filter(|symbol| symbol.place() == Place::Section(section.index()) && symbol.size() > 0);
    let mut names: Vec<_> = inside.take(LISTED + 1).map(|symbol| demangle(symbol.name())).collect();
    if let Some(surplus) = names.get_mut(LISTED) {
        *surplus = "...".into();
    }
    if names.is_empty() { String::new() } else { names.join(", ") + " in " }
}
