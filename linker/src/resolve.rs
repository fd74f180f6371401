//! Symbol resolution: which objects are linked, and which definition each global name gets.

use crate::describe::Describer;
use crate::extract::{GlobalId, Mention, Names, Role, Selection};
use crate::glob::Glob;
use crate::input::InputFile;
use crate::object::{FileId, Object, SectionId, SymbolRef};
use crate::workers::Workers;
use crate::{Errors, Result};
use gpuld_formats::elf::{Place, Section, Symbol};
use object::elf::{self, SymbolInfo, SymbolOther, SymbolVisibility};

/// What differs between links, as plain data.
#[derive(Default)]
pub struct Rules<'a, 'r> {
    /// Names that are wanted before any input is read (`-u`).
    pub required: &'a [String],
    /// Names that are wanted after the inputs: the entry point and those that a script reads.
    pub also_required: Vec<&'a [u8]>,
    /// Patterns of names that are wanted if an archive offers them.
    pub required_patterns: &'r [Glob],
    /// `PROVIDE`d names, each with the names that its expression reads if it takes effect.
    pub provisions: Vec<(&'a [u8], Vec<&'a [u8]>)>,
    pub wraps: &'a [Wrap],
    pub allow_multiple_definition: bool,
    /// Merge symbols in a processor's special section (LDS) like commons, not like absolute ones.
    pub merge_special: bool,
    /// Of several weak definitions the cheapest wins, then the first.
    pub weak_cost: Option<&'r dyn Fn(&Object, Symbol) -> u32>,
}

/// `--wrap`: references to `name` go to `wrapper`, and those to `real` go to `name`.
#[derive(Debug, Clone)]
pub struct Wrap {
    name: String,
    wrapper: String,
    real: String,
}

impl Wrap {
    pub fn new(name: &str) -> Self {
        Self {
            name: name.to_owned(),
            wrapper: format!("__wrap_{name}"),
            real: format!("__real_{name}"),
        }
    }

    /// The symbol, its wrapper, and the name that still leads to it.
    pub fn names(&self) -> [&str; 3] {
        [&self.name, &self.wrapper, &self.real]
    }
}

/// What a symbol stands for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Location {
    Undefined,
    Section {
        section: SectionId,
        offset: u64,
    },
    Absolute(u64),
    /// To be allocated, with the largest size and alignment that any object gave.
    Common {
        align: u64,
    },
    /// As `Common`, in the processor's special section.
    Special {
        align: u64,
    },
    /// The linker or a script supplies the value.
    Linker,
}

#[derive(Debug, Clone, Copy)]
pub struct Global {
    pub location: Location,
    /// The winning definition or else the first reference; `None` if no linked object has the name.
    pub symbol: Option<SymbolRef>,
    /// The definition is weak or, if there is none, every reference is.
    pub weak: bool,
    /// The most restrictive that any object gave.
    pub visibility: SymbolVisibility,
    // Copied from `symbol`. Tables are written in another order than the inputs', where going back
    // to each symbol's own entry would miss the cache every time.
    pub info: SymbolInfo,
    pub other: SymbolOther,
    pub size: u64,
}

impl Global {
    const UNMENTIONED: Self = Self {
        location: Location::Undefined,
        symbol: None,
        weak: false,
        visibility: elf::STV_DEFAULT,
        info: SymbolInfo(0),
        other: SymbolOther(0),
        size: 0,
    };

    pub fn is_defined(&self) -> bool {
        self.location != Location::Undefined
    }

    pub fn restrict(&mut self, visibility: SymbolVisibility) {
        if self.visibility == elf::STV_DEFAULT
            || (visibility != elf::STV_DEFAULT && visibility < self.visibility)
        {
            self.visibility = visibility;
        }
    }
}

/// Why an archive member is linked.
pub struct Extraction {
    pub member: FileId,
    pub symbol: GlobalId,
    /// `None` if an option or a script wanted the symbol.
    pub referrer: Option<FileId>,
}

pub struct Resolution<'a> {
    /// By `FileId`.
    pub objects: Vec<Object<'a>>,
    /// By `GlobalId`.
    pub globals: Vec<Global>,
    pub extractions: Vec<Extraction>,
    names: Names<'a>,
    /// By `SectionId`.
    owners: Vec<FileId>,
    /// By `SectionId`: a member of a COMDAT group that lost.
    duplicates: Vec<bool>,
}

/// Parses the files in parallel, and reports all that are damaged.
pub fn parse<'a>(files: Vec<InputFile<'a>>, workers: &Workers) -> Result<Vec<Object<'a>>> {
    let _span = workers.span("parse");
    Errors::gather(workers.map_owned(files, Object::parse))
}

pub fn resolve<'a>(
    mut objects: Vec<Object<'a>>,
    rules: &Rules<'a, '_>,
    workers: &Workers,
) -> Result<Resolution<'a>> {
    let _span = workers.span("resolve");
    let candidates: Vec<_> = objects.iter_mut().map(Object::take_candidate).collect();
    let mut selection = Selection::new(&candidates);
    select(&mut selection, rules);
    let mut resolution = Resolution::enter(objects, selection, workers)?;
    resolution.drop_duplicate_groups();
    let clashes = resolution.choose_definitions(rules);
    if !rules.allow_multiple_definition {
        let mut describer = Describer::new(&resolution);
        Errors(
            clashes.into_iter().map(|(first, second)| describer.duplicate(first, second)).collect(),
        )
        .check()?;
    }
    resolution.wrap(rules.wraps);
    Ok(resolution)
}

fn select<'a>(selection: &mut Selection<'a, '_>, rules: &Rules<'a, '_>) {
    rules.required.iter().for_each(|name| _ = selection.require(name.as_bytes()));
    selection.visit_all();
    rules.also_required.iter().for_each(|name| _ = selection.require(name));
    for pattern in rules.required_patterns {
        let matching: Vec<_> =
            selection.names.all().iter().copied().filter(|name| pattern.matches(name)).collect();
        matching.into_iter().for_each(|name| _ = selection.require(name));
    }

    // One provision's expression may be what makes another take effect.
    let mut waiting: indexmap::IndexMap<_, _> =
        rules.provisions.iter().map(|(name, reads)| (*name, reads)).collect();
    let mut wanted: Vec<&[u8]> = waiting.keys().rev().copied().collect();
    while let Some(name) = wanted.pop() {
        if selection.names.find(name).is_some_and(|id| !selection.is_defined(id)) {
            for &read in waiting.swap_remove(name).into_iter().flatten() {
                selection.require(read);
                wanted.push(read);
            }
        }
    }

    for wrap in rules.wraps {
        if selection.names.find(wrap.name.as_bytes()).is_some() {
            selection.require(wrap.wrapper.as_bytes());
            if selection.names.find(wrap.real.as_bytes()).is_some() {
                selection.require(wrap.name.as_bytes());
            }
            selection.mention(wrap.real.as_bytes());
        }
    }
}

impl<'a> Resolution<'a> {
    fn enter(
        objects: Vec<Object<'a>>,
        selection: Selection<'a, '_>,
        workers: &Workers,
    ) -> Result<Self> {
        let mut file_ids = vec![FileId(0); objects.len()];
        let mut objects: Vec<_> = objects.into_iter().map(Some).collect();
        let mut owners = Vec::new();
        let mut linked = Vec::with_capacity(selection.order.len());
        for &candidate in &selection.order {
            let (Some(object), Some(ids)) = (objects[candidate].take(), &selection.ids[candidate])
            else {
                continue;
            };
            let (id, first_section) = (FileId(linked.len() as u32), owners.len());
            file_ids[candidate] = id;
            owners.resize(first_section + object.elf.section_count() as usize, id);
            linked.push((object, id, first_section as u32, ids));
        }
        let objects = workers.map_owned(linked, |(object, id, first_section, ids)| {
            object.enter(id, first_section, ids)
        });
        let extractions = selection.extracted.iter().map(|it| Extraction {
            member: file_ids[it.candidate],
            symbol: it.symbol,
            referrer: it.referrer.map(|referrer| file_ids[referrer]),
        });
        Ok(Self {
            objects: Errors::gather(objects)?,
            globals: vec![Global::UNMENTIONED; selection.names.all().len()],
            extractions: extractions.collect(),
            duplicates: vec![false; owners.len()],
            names: selection.names,
            owners,
        })
    }

    fn drop_duplicate_groups(&mut self) {
        let mut signatures =
            Names::with_capacity(self.objects.iter().map(|object| object.groups.len()).sum());
        for object in &self.objects {
            for group in &object.groups {
                if group.signature.is_some_and(|signature| !signatures.intern(&signature).1) {
                    for index in group.members().chain([group.section]) {
                        self.duplicates[object.section_id(index).index()] = true;
                    }
                }
            }
        }
    }

    /// Returns the pairs of strong definitions of one name.
    fn choose_definitions(&mut self, rules: &Rules) -> Vec<(SymbolRef, SymbolRef)> {
        let mut clashes = Vec::new();
        for object in &self.objects {
            for index in 0..object.symbols.len() {
                let Some(id) = object.global(index) else { continue };
                let (symbol, this) =
                    (object.symbols.get(index), SymbolRef { file: object.id, index });
                let location = match own_location(object, symbol) {
                    Location::Section { section, .. } if self.duplicates[section.index()] => {
                        Location::Undefined
                    }
                    Location::Special { align } if !rules.merge_special => {
                        Location::Absolute(align)
                    }
                    location => location,
                };
                let mut global = self.globals[id.index()];
                global.restrict(symbol.visibility());
                let new = Global {
                    location,
                    symbol: Some(this),
                    weak: symbol.is_weak(),
                    visibility: global.visibility,
                    info: SymbolInfo::new(symbol.binding(), symbol.kind()),
                    other: symbol.other(),
                    size: symbol.size(),
                };
                match self.prefer(global, new, rules) {
                    Some(winner) => global = winner,
                    None => clashes.extend(global.symbol.map(|first| (first, this))),
                }
                self.globals[id.index()] = global;
            }
        }
        clashes
    }

    /// What a name is after a further mention of it; `None` if the two cannot both stand.
    #[inline]
    fn prefer(&self, old: Global, new: Global, rules: &Rules) -> Option<Global> {
        use Location::{Absolute, Common, Special, Undefined};
        let (Some(old_symbol), Some(new_symbol)) = (old.symbol, new.symbol) else {
            return Some(new);
        };
        let larger = || {
            if new.size > old.size { new } else { old }
        };
        let cost = |symbol: SymbolRef| {
            rules.weak_cost.map(|cost| cost(self.object(symbol.file), self.symbol(symbol)))
        };
        Some(match (old.location, new.location) {
            (Undefined, Undefined) => Global { weak: old.weak && new.weak, ..old },
            (_, Undefined) => old,
            (Undefined, _) => new,
            (Common { align: a }, Common { align: b }) => {
                Global { location: Common { align: a.max(b) }, ..larger() }
            }
            (Special { align: a }, Special { align: b }) => {
                Global { location: Special { align: a.max(b) }, ..larger() }
            }
            (Common { .. }, _) if new.weak => old,
            (Common { .. }, _) => new,
            (_, Common { .. }) if old.weak => new,
            (_, Common { .. }) => old,
            _ if old.weak && (!new.weak || cost(new_symbol) < cost(old_symbol)) => new,
            _ if new.weak => old,
            (Absolute(a), Absolute(b)) if a == b && a != 0 => old,
            _ => return None,
        })
    }

    fn wrap(&mut self, wraps: &[Wrap]) {
        let mut renamed = foldhash::HashMap::default();
        for wrap in wraps {
            let ids =
                [&wrap.name, &wrap.wrapper, &wrap.real].map(|name| self.find(name.as_bytes()));
            let [Some(name), Some(wrapper), Some(real)] = ids else { continue };
            if renamed.insert(name, wrapper).is_some() {
                continue;
            }
            renamed.insert(real, name);
            // An undefined name takes its references, and so its binding, from the name it replaces.
            let [of_name, of_real] = [name, real].map(|id| self.globals[id.index()]);
            let undefined = |like: Global| Global {
                symbol: like.symbol,
                weak: like.weak,
                ..Global::UNMENTIONED
            };
            if self.global(wrapper).symbol.is_none() {
                self.globals[wrapper.index()] = undefined(of_name);
            }
            if !of_name.is_defined() {
                self.globals[name.index()] =
                    Global { visibility: of_name.visibility, ..undefined(of_real) };
            }
            self.globals[real.index()] = Global::UNMENTIONED;
        }
        if !renamed.is_empty() {
            self.objects
                .iter_mut()
                .for_each(|object| object.rename_globals(|id| *renamed.get(&id).unwrap_or(&id)));
        }
    }

    /// Hands a name to the linker or a script, whatever the objects said about it.
    pub fn define(&mut self, name: &'a [u8]) -> GlobalId {
        let (id, is_new) = self.names.intern(&Mention::new(name, Role::Definition));
        if is_new {
            self.globals.push(Global::UNMENTIONED);
        }
        let global = &mut self.globals[id.index()];
        *global = Global {
            location: Location::Linker,
            symbol: global.symbol,
            visibility: global.visibility,
            ..Global::UNMENTIONED
        };
        id
    }

    pub fn find(&self, name: &[u8]) -> Option<GlobalId> {
        self.names.find(name)
    }

    #[inline]
    pub fn name(&self, id: GlobalId) -> &'a [u8] {
        self.names.all()[id.index()]
    }

    #[inline]
    pub fn global(&self, id: GlobalId) -> &Global {
        &self.globals[id.index()]
    }

    pub fn global_ids(&self) -> impl DoubleEndedIterator<Item = GlobalId> + Clone + use<> {
        (0..self.globals.len() as u32).map(GlobalId)
    }

    #[inline]
    pub fn object(&self, id: FileId) -> &Object<'a> {
        &self.objects[id.index()]
    }

    #[inline]
    pub fn symbol(&self, symbol: SymbolRef) -> Symbol<'a> {
        self.object(symbol.file).symbols.get(symbol.index)
    }

    pub fn section_count(&self) -> usize {
        self.owners.len()
    }

    #[inline]
    pub fn owner(&self, id: SectionId) -> FileId {
        self.owners[id.index()]
    }

    #[inline]
    pub fn section(&self, id: SectionId) -> (&Object<'a>, Section<'a>) {
        let object = self.object(self.owner(id));
        (object, object.elf.section(object.section_index(id)))
    }

    /// Whether the section belongs to a COMDAT group of which an earlier copy is kept.
    #[inline]
    pub fn is_duplicate(&self, id: SectionId) -> bool {
        self.duplicates[id.index()]
    }

    /// What an object's symbol stands for after resolution.
    #[inline]
    pub fn locate(&self, object: &Object, symbol: u32) -> Location {
        match object.global(symbol) {
            Some(id) => self.global(id).location,
            None => own_location(object, object.symbols.get(symbol)),
        }
    }

    /// The entry that an object's symbol resolves to: itself if it is local.
    #[inline]
    pub fn winner(&self, object: &Object, symbol: u32) -> SymbolRef {
        let this = SymbolRef { file: object.id, index: symbol };
        object.global(symbol).and_then(|id| self.global(id).symbol).unwrap_or(this)
    }
}

/// What a symbol says of itself, before resolution.
#[inline]
pub fn own_location(object: &Object, symbol: Symbol) -> Location {
    match symbol.place() {
        Place::Undefined => Location::Undefined,
        Place::Absolute => Location::Absolute(symbol.value()),
        Place::Common => Location::Common { align: symbol.value() },
        Place::Special(_) => Location::Special { align: symbol.value() },
        Place::Section(index) => {
            Location::Section { section: object.section_id(index), offset: symbol.value() }
        }
    }
}
