//! The outcome of symbol resolution: the linked objects, and what each global name stands for.

use crate::base::workers::Workers;
use crate::input::InputFile;
use crate::input::extract::{GlobalId, Mention, Names, Role, Selection};
use crate::input::object::{FileId, Object, SectionId, SymbolRef};
use crate::{Errors, Result};
use gpuld_formats::elf::{Place, Section, Symbol};
use object::elf::{self, SymbolInfo, SymbolOther, SymbolVisibility};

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
    pub(super) const UNMENTIONED: Self = Self {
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
    /// By `FileId`: the object's position among those that were offered.
    pub(super) positions: Vec<usize>,
    pub(super) bitcode_sources: foldhash::HashMap<GlobalId, InputFile<'a>>,
    names: Names<'a>,
    /// By `SectionId`.
    owners: Vec<FileId>,
    /// By `SectionId`: a member of a COMDAT group that lost.
    pub(super) duplicates: Vec<bool>,
}

impl<'a> Resolution<'a> {
    pub(super) fn enter(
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
        let objects = workers.map_owned(linked, |(mut object, id, first_section, ids)| {
            object.enter(id, first_section, ids).map(|()| object)
        });
        let extractions = selection.extracted.iter().map(|taken| Extraction {
            member: file_ids[taken.candidate],
            symbol: taken.symbol,
            referrer: taken.referrer.map(|referrer| file_ids[referrer]),
        });
        Ok(Self {
            objects: Errors::gather(objects)?,
            globals: vec![Global::UNMENTIONED; selection.names.all().len()],
            extractions: extractions.collect(),
            duplicates: vec![false; owners.len()],
            bitcode_sources: Default::default(),
            positions: selection.order,
            names: selection.names,
            owners,
        })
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

    /// The input that defines a name. For generated code, that is the bitcode file.
    pub fn source(&self, id: GlobalId) -> Option<&InputFile<'a>> {
        let global = self.global(id);
        let symbol =
            global.symbol.filter(|_| global.is_defined() && global.location != Location::Linker)?;
        Some(self.bitcode_sources.get(&id).unwrap_or(&self.object(symbol.file).file))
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

    /// As `locate`, with what is left of `addend`. Where the parts of a section move apart, a
    /// section symbol's addend picks the part; any other's points into the symbol's own part.
    #[inline]
    pub fn locate_plus(&self, object: &Object, symbol: u32, addend: i64) -> (Location, i64) {
        match self.locate(object, symbol) {
            Location::Section { section, offset }
                if object.global(symbol).is_none()
                    && object.symbols.get(symbol).kind() == elf::STT_SECTION =>
            {
                (Location::Section { section, offset: offset.wrapping_add_signed(addend) }, 0)
            }
            location => (location, addend),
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
