//! The roots and edges of `--gc-sections`.

use super::classify::Kind;
use super::exports::Exports;
use super::markers::{Definitions, is_c_identifier};
use super::unwind::records;
use crate::amdgpu::config::Config;
use crate::amdgpu::relocations::{Reference, relocations};
use crate::base::glob::Glob;
use crate::base::workers::Workers;
use crate::graph::gc::Live;
use crate::input::extract::GlobalId;
use crate::input::object::{Object, SectionId};
use crate::layout::{Piece, Rules};
use crate::resolve::{Location, Resolution};
use gpuld_formats::elf::Section;
use object::elf;

/// Which input sections and symbols stay, and how each section is treated.
pub struct Kept {
    /// By `SectionId`.
    pub kinds: Vec<Kind>,
    pub live: Live,
    /// By `GlobalId`, for symbols outside input sections: a live section or a root refers to it.
    /// `None` if nothing is collected.
    used: Option<Vec<bool>>,
    /// The places in loaded mergeable sections that are referred to, sorted.
    constants: Vec<(SectionId, u64)>,
}

impl Kept {
    pub fn of_kind(&self, kind: Kind) -> impl Iterator<Item = SectionId> {
        (0..self.kinds.len() as u32).map(SectionId).filter(move |id| self.kinds[id.index()] == kind)
    }

    pub fn is_used(&self, id: GlobalId) -> bool {
        self.used.as_ref().is_none_or(|used| used.get(id.index()) != Some(&false))
    }

    /// The offsets in a loaded mergeable section that are in use; `None` if all are.
    pub fn used_constants(&self, section: SectionId) -> Option<impl Iterator<Item = u64>> {
        let from =
            &self.constants[self.constants.partition_point(|&(holder, _)| holder < section)..];
        self.used.as_ref().map(|_| {
            from.iter()
                .take_while(move |&&(holder, _)| holder == section)
                .map(|&(_, offset)| offset)
        })
    }
}

pub fn collect(
    resolution: &Resolution,
    kinds: Vec<Kind>,
    rules: &Rules,
    exports: &Exports,
    definitions: &Definitions,
    config: &Config,
    workers: &Workers,
) -> Kept {
    let _span = workers.span("collect");
    let mut live = Live::new(kinds.len());
    if !config.gc_sections {
        let contents =
            kinds.iter().zip((0..).map(SectionId)).filter(|(kind, _)| **kind != Kind::Dropped);
        contents.for_each(|(_, id)| {
            live.keep(id, "is kept, as nothing is collected without --gc-sections")
        });
        return Kept { kinds, live, used: None, constants: Vec::new() };
    }

    let by_object = workers.map(&resolution.objects, |object| {
        ObjectEdges::of(resolution, object, &kinds, rules, config)
    });
    let mut walk = Walk {
        resolution,
        kinds: &kinds,
        used: vec![false; resolution.globals.len()],
        constants: Vec::new(),
    };
    for id in resolution.global_ids().filter(|&id| exports.is_exported(resolution, id)) {
        walk.root_symbol(&mut live, id, "holds an exported symbol");
    }
    for (id, reason) in named_roots(resolution, definitions, config) {
        walk.root_symbol(&mut live, id, reason);
    }
    let mut by_marker: foldhash::HashMap<GlobalId, Vec<SectionId>> = Default::default();
    for (object, found) in resolution.objects.iter().zip(&by_object) {
        found.unloaded.iter().for_each(|&id| live.keep(id, "is not loaded"));
        found.roots.iter().for_each(|&(id, reason)| walk.root(&mut live, id, 0, reason));
        found.unwinding.iter().for_each(|&id| walk.root_unwinding(&mut live, object, id));
        for &(id, name) in &found.marked {
            let markers = [&b"__start_"[..], b"__stop_"]
                .map(|prefix| resolution.find(&[prefix, name].concat()));
            markers
                .into_iter()
                .flatten()
                .for_each(|marker| by_marker.entry(marker).or_default().push(id));
        }
    }

    live.propagate(|from, live| {
        let edges = &by_object[resolution.owner(from).index()].edges;
        let first = edges.partition_point(|&(section, _)| section < from);
        for &(_, edge) in edges[first..].iter().take_while(|&&(section, _)| section == from) {
            match (walk.follow(edge), edge) {
                (Some(to), _) => live.reach(from, to),
                (None, Edge::Symbol(id)) => {
                    by_marker.remove(&id).into_iter().flatten().for_each(|to| live.reach(from, to))
                }
                (None, _) => {}
            }
        }
    });
    walk.constants.sort_unstable();
    Kept { live, used: Some(walk.used), constants: walk.constants, kinds }
}

fn named_roots(
    resolution: &Resolution,
    definitions: &Definitions,
    config: &Config,
) -> Vec<(GlobalId, &'static str)> {
    let entry = config
        .entry()
        .into_iter()
        .chain(config.init_and_fini())
        .map(|name| (name, "holds an entry point"));
    let undefined =
        config.undefined.iter().map(|name| (name.as_bytes(), "holds a symbol named by -u"));
    let scripted = config
        .script
        .roots(&definitions.script)
        .into_iter()
        .map(|name| (name, "holds a symbol that the script uses"));
    let named = entry.chain(undefined).chain(scripted);
    let mut roots: Vec<_> =
        named.filter_map(|(name, reason)| Some((resolution.find(name)?, reason))).collect();
    for pattern in
        config.symbols.undefined_patterns.iter().map(|pattern| Glob::new(pattern.as_bytes()))
    {
        let matching = resolution.global_ids().filter(|&id| pattern.matches(resolution.name(id)));
        roots.extend(matching.map(|id| (id, "holds a symbol named by --undefined-glob")));
    }
    roots
}

/// What one object says about liveness. Reading each object front to back, in parallel, is faster
/// than following edges through the inputs themselves.
#[derive(Default)]
struct ObjectEdges<'a> {
    roots: Vec<(SectionId, &'static str)>,
    /// Kept, but they keep nothing: debug information must not hold code alive.
    unloaded: Vec<SectionId>,
    unwinding: Vec<SectionId>,
    /// Sorted. Besides relocations, edges run around each group and to `SHF_LINK_ORDER` sections.
    edges: Vec<(SectionId, Edge)>,
    /// Sections that a reference to their `__start_` or `__stop_` symbol keeps.
    marked: Vec<(SectionId, &'a [u8])>,
}

impl<'a> ObjectEdges<'a> {
    fn of(
        resolution: &Resolution,
        object: &Object<'a>,
        kinds: &[Kind],
        rules: &Rules,
        config: &Config,
    ) -> Self {
        let mut found = Self::default();
        let companion = |(from, to)| {
            Some((object.section_id(from), Edge::to_place(kinds, object.section_id(to), 0)?))
        };
        let kind = |index| kinds[object.section_id(index).index()];
        let mut is_grouped = vec![false; object.elf.section_count() as usize];
        for group in &object.groups {
            // lld keeps a dead group's own section, whose signature then suppresses live copies later.
            let header = config.repair.then_some(group.section);
            let members =
                group.members().chain(header).filter(|&index| kind(index) != Kind::Dropped);
            if members.clone().any(|index| object.elf.section(index).has(elf::SHF_ALLOC)) {
                members.clone().for_each(|index| is_grouped[index as usize] = true);
                let ring =
                    members.clone().zip(members.cycle().skip(1)).filter(|(from, to)| from != to);
                found.edges.extend(ring.filter_map(companion));
            }
        }
        for (id, section) in object.sections().filter(|(id, _)| kinds[id.index()] != Kind::Dropped)
        {
            let is_grouped = is_grouped[section.index() as usize];
            if kinds[id.index()] == Kind::EhFrame {
                found.unwinding.push(id);
                continue;
            } else if section.has(elf::SHF_GNU_RETAIN) {
                found.roots.push((id, "is marked to be retained"));
            } else if section.has(elf::SHF_LINK_ORDER) {
                found.edges.extend(companion((section.link(), section.index())));
            } else if rules.has_keep() && rules.keeps(&Piece::input(object.id, id, section)) {
                found.roots.push((id, "is under KEEP in the script"));
            } else if let Some(reason) = reserved(section, is_grouped) {
                found.roots.push((id, reason));
            } else if !section.has(elf::SHF_ALLOC) && !is_grouped {
                found.unloaded.push(id);
                continue;
            } else if config.sections.start_stop_keeps && is_c_identifier(section.name()) {
                found.marked.push((id, section.name()));
            }
            for edge in relocations(object, section)
                .filter_map(|reference| Edge::of(resolution, kinds, object, reference))
            {
                // Most references take two relocations, one for each half of the address.
                if found.edges.last() != Some(&(id, edge)) {
                    found.edges.push((id, edge));
                }
            }
        }
        found.edges.sort_by_key(|&(from, _)| from);
        found
    }
}

/// Why the loader or the runtime needs a section that nothing refers to.
#[inline]
fn reserved(section: Section, is_grouped: bool) -> Option<&'static str> {
    const CONSTRUCTORS: &str = "holds constructors or destructors";
    match section.kind() {
        elf::SHT_INIT_ARRAY | elf::SHT_FINI_ARRAY | elf::SHT_PREINIT_ARRAY => Some(CONSTRUCTORS),
        elf::SHT_NOTE => (!is_grouped).then_some("is a note"),
        _ => {
            const NAMES: [&[u8]; 6] =
                [b".init_array", b".ctors", b".dtors", b".init\0", b".fini\0", b".jcr\0"];
            NAMES.iter().any(|name| section.name_starts_with(name)).then_some(CONSTRUCTORS)
        }
    }
}

/// What a relocation keeps alive.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Edge {
    Section(SectionId),
    /// One string or constant of a mergeable section.
    Constant(SectionId, u32),
    /// A symbol that lies in no input section.
    Symbol(GlobalId),
}

impl Edge {
    /// `None` if the section can never be live.
    #[inline]
    fn to_place(kinds: &[Kind], section: SectionId, offset: u64) -> Option<Self> {
        match kinds[section.index()] {
            Kind::Dropped | Kind::EhFrame => None,
            Kind::Mergeable => Some(Self::Constant(section, offset.try_into().unwrap_or(u32::MAX))),
            Kind::Plain => Some(Self::Section(section)),
        }
    }

    #[inline]
    fn of(
        resolution: &Resolution,
        kinds: &[Kind],
        object: &Object,
        reference: Reference,
    ) -> Option<Self> {
        match resolution.locate_plus(object, reference.symbol, reference.addend).0 {
            Location::Section { section, offset } => Self::to_place(kinds, section, offset),
            _ => object.global(reference.symbol).map(Self::Symbol),
        }
    }
}

struct Walk<'w> {
    resolution: &'w Resolution<'w>,
    kinds: &'w [Kind],
    used: Vec<bool>,
    constants: Vec<(SectionId, u64)>,
}

impl Walk<'_> {
    /// Notes the use, and returns the section that it needs.
    #[inline]
    fn follow(&mut self, edge: Edge) -> Option<SectionId> {
        match edge {
            Edge::Section(section) => return Some(section),
            Edge::Constant(section, offset) => {
                self.constants.push((section, offset.into()));
                return Some(section);
            }
            Edge::Symbol(id) => self.used[id.index()] = true,
        }
        None
    }

    fn root(&mut self, live: &mut Live, section: SectionId, offset: u64, reason: &'static str) {
        if let Some(section) =
            Edge::to_place(self.kinds, section, offset).and_then(|edge| self.follow(edge))
        {
            live.root(section, reason);
        }
    }

    fn root_symbol(&mut self, live: &mut Live, id: GlobalId, reason: &'static str) {
        match self.resolution.global(id).location {
            Location::Section { section, offset } => self.root(live, section, offset, reason),
            Location::Undefined => {}
            _ => self.used[id.index()] = true,
        }
    }

    /// Unwinding information follows its function's fate, but keeps whatever else it names.
    fn root_unwinding(&mut self, live: &mut Live, object: &Object, id: SectionId) {
        live.keep(id, "holds unwinding information");
        // A damaged section is reported when it is combined.
        for record in
            records(object, object.elf.section(object.section_index(id))).unwrap_or_default()
        {
            for relocation in &record.relocations {
                let edge = Edge::of(self.resolution, self.kinds, object, *relocation);
                let Some(target) = edge.and_then(|edge| self.follow(edge)) else {
                    continue;
                };
                let follows_code = elf::SHF_EXECINSTR | elf::SHF_LINK_ORDER | elf::SHF_GROUP;
                if record.cie.is_none() || !self.resolution.section(target).1.has(follows_code) {
                    live.root(target, "is named by unwinding information");
                }
            }
        }
    }
}
