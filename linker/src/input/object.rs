//! One relocatable device object, and the ids by which the phases refer to its parts.

use super::extract::{Candidate, GlobalId, Mention, Role};
use super::source::InputFile;
use crate::{Code, Diagnostic, Result};
use gpuld_formats::Error;
use gpuld_formats::elf::{Elf, Place, Relocation, Relocations, Section, SymbolTable};
use object::{LittleEndian as LE, U32, elf};

/// An object's position in link order.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct FileId(pub u32);

/// A section of any linked object. Ids are dense and follow link order, so they index side tables.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct SectionId(pub u32);

/// An entry of an object's symbol table.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct SymbolRef {
    pub file: FileId,
    pub index: u32,
}

impl FileId {
    #[inline]
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

impl SectionId {
    #[inline]
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// A section group: its members are kept or dropped together.
pub struct Group<'a> {
    /// The index of the group's own section.
    pub section: u32,
    /// Set for a COMDAT group, of which only the first with this signature is kept.
    pub signature: Option<Mention<'a>>,
    members: &'a [U32<LE>],
}

impl Group<'_> {
    pub fn members(&self) -> impl Iterator<Item = u32> + Clone {
        self.members.iter().map(|index| index.get(LE))
    }
}

pub struct Object<'a> {
    pub file: InputFile<'a>,
    pub elf: Elf<'a>,
    pub symbols: SymbolTable<'a>,
    /// Some name has an `@`. That is rare, and one search spares looking at each.
    pub may_have_versions: bool,
    /// Listed while the symbols are in the cache, and taken by resolution.
    mentions: Vec<Mention<'a>>,
    // The rest is filled in as soon as the object is known to be linked.
    pub id: FileId,
    pub groups: Vec<Group<'a>>,
    first_section: u32,
    /// By symbol index; `LOCAL` for a local symbol.
    globals: Vec<GlobalId>,
    /// By section index: its relocation sections, or 0. A cubin may have both a REL and a RELA one.
    relocation_sections: Vec<[u32; 2]>,
}

const LOCAL: GlobalId = GlobalId(u32::MAX);

/// A symbol's name up to the first `@`, and what follows that.
#[inline]
pub fn split_version(name: &[u8]) -> (&[u8], Option<&[u8]>) {
    memchr::memchr(b'@', name).map_or((name, None), |at| (&name[..at], Some(&name[at + 1..])))
}

fn mentions(symbols: SymbolTable<'_>, may_have_versions: bool) -> Vec<Mention<'_>> {
    let globals = || symbols.iter().filter(|symbol| !symbol.is_local());
    let mut mentions = Vec::with_capacity(globals().count());
    mentions.extend(globals().map(|symbol| {
        let role = match symbol.place() {
            Place::Undefined if symbol.is_weak() => Role::WeakReference,
            Place::Undefined => Role::Reference,
            _ => Role::Definition,
        };
        // The default version of a name answers to the plain name.
        match may_have_versions.then(|| split_version(symbol.name())) {
            Some((plain, Some([b'@', ..]))) => Mention::new(plain, role),
            _ => Mention::new(symbol.name(), role),
        }
    }));
    mentions
}

impl<'a> Object<'a> {
    /// Reads as much as it takes to decide whether the object is linked.
    pub fn parse(file: InputFile<'a>) -> Result<Self> {
        let elf = file.blame(Elf::parse(file.bytes))?;
        if elf.header().e_type != elf::ET_REL {
            let error = Diagnostic::error(Code::Unsupported, format!("{file} is already linked"));
            return Err(error
                .file(&file)
                .help("device code has no shared libraries; pass the objects")
                .into());
        }
        // Index 0 stands for "no section" everywhere, so the null section must be there.
        if elf.section_count() == 0 {
            return file
                .blame(Err(gpuld_formats::Error::malformed("object", "it has no sections")));
        }
        let symbols = file.blame(elf.symbols(elf::SHT_SYMTAB))?;
        let may_have_versions = memchr::memchr(b'@', symbols.strings()).is_some();
        let mut object = Self {
            file,
            elf,
            symbols,
            may_have_versions,
            mentions: mentions(symbols, may_have_versions),
            id: FileId(0),
            groups: Vec::new(),
            first_section: 0,
            globals: Vec::new(),
            relocation_sections: Vec::new(),
        };
        if !object.file.on_demand {
            object.index_tables()?;
        }
        Ok(object)
    }

    pub(crate) fn take_candidate(&mut self) -> Candidate<'a> {
        Candidate { mentions: std::mem::take(&mut self.mentions), on_demand: self.file.on_demand }
    }

    /// Gives the object its place in the link. `ids` are those of the
    /// [candidate](Self::take_candidate)'s mentions.
    pub(crate) fn enter(&mut self, id: FileId, first_section: u32, ids: &[GlobalId]) -> Result<()> {
        (self.id, self.first_section) = (id, first_section);
        let mut ids = ids.iter().copied();
        let global_id =
            |symbol: gpuld_formats::elf::Symbol| if symbol.is_local() { None } else { ids.next() };
        self.globals = self.symbols.iter().map(global_id).map(|id| id.unwrap_or(LOCAL)).collect();
        if self.file.on_demand { self.index_tables() } else { Ok(()) }
    }

    /// Checks the tables that only a linked object needs.
    fn index_tables(&mut self) -> Result<()> {
        self.relocation_sections = vec![[0; 2]; self.elf.section_count() as usize];
        for section in self.elf.sections().skip(1) {
            let indexed = match section.kind() {
                elf::SHT_REL | elf::SHT_RELA => self.index_relocations(section),
                elf::SHT_CREL => {
                    Err(Error::unsupported("relocation format", "CREL; assemble without --crel"))
                }
                elf::SHT_GROUP => self.group(section).map(|group| self.groups.push(group)),
                _ => continue,
            };
            self.file.blame(indexed)?;
        }
        Ok(())
    }

    fn index_relocations(&mut self, table: Section<'a>) -> gpuld_formats::Result<()> {
        Relocations::parse(table, self.symbols.len())?;
        let target = self.elf.try_section(table.info())?.index();
        let free = self.relocation_sections[target as usize].iter_mut().find(|slot| **slot == 0);
        let too_many =
            || Error::malformed("relocation table", format!("section {target} has too many"));
        *free.ok_or_else(too_many)? = table.index();
        Ok(())
    }

    fn group(&self, section: Section<'a>) -> gpuld_formats::Result<Group<'a>> {
        let words: &[U32<LE>] =
            object::pod::slice_from_all_bytes(section.data()).unwrap_or_default();
        let (flags, members) =
            words.split_first().ok_or_else(|| Error::malformed("section group", "it is empty"))?;
        members.iter().try_for_each(|member| self.elf.try_section(member.get(LE)).map(drop))?;
        let name = self.symbols.try_get(section.info())?.name();
        let signature =
            (flags.get(LE) & elf::GRP_COMDAT.0 != 0).then(|| Mention::new(name, Role::Definition));
        Ok(Group { section: section.index(), signature, members })
    }

    #[inline]
    pub fn section_id(&self, index: u32) -> SectionId {
        SectionId(self.first_section + index)
    }

    /// The inverse of `section_id`.
    #[inline]
    pub fn section_index(&self, id: SectionId) -> u32 {
        id.0 - self.first_section
    }

    /// The sections with their ids, the null section included.
    pub fn sections(
        &self,
    ) -> impl ExactSizeIterator<Item = (SectionId, Section<'a>)> + DoubleEndedIterator + use<'a>
    {
        let first = self.first_section;
        self.elf.sections().map(move |section| (SectionId(first + section.index()), section))
    }

    /// The global that a symbol names; `None` for a local symbol.
    #[inline]
    pub fn global(&self, symbol: u32) -> Option<GlobalId> {
        Some(self.globals[symbol as usize]).filter(|&id| id != LOCAL)
    }

    pub(crate) fn rename_globals(&mut self, rename: impl Fn(GlobalId) -> GlobalId) {
        self.globals.iter_mut().filter(|id| **id != LOCAL).for_each(|id| *id = rename(*id));
    }

    /// The relocation sections that apply to a section, in file order.
    #[inline]
    pub fn relocation_sections(
        &self,
        section: u32,
    ) -> impl Iterator<Item = Section<'a>> + Clone + use<'a> {
        let elf = self.elf;
        let indices = self.relocation_sections[section as usize];
        indices.into_iter().filter(|&index| index != 0).map(move |index| elf.section(index))
    }

    /// A section's relocations, whose symbol indices are known to be valid.
    #[inline]
    pub fn relocations(&self, section: u32) -> impl Iterator<Item = Relocation> + Clone + use<'a> {
        let [first, second] =
            self.relocation_sections[section as usize].map(|index| self.table(index));
        first.iter().chain(second.iter())
    }

    /// As `relocations`, and faster, for a target whose sections have at most one table.
    #[inline]
    pub fn first_relocations(&self, section: u32) -> Relocations<'a> {
        self.table(self.relocation_sections[section as usize][0])
    }

    #[inline]
    fn table(&self, index: u32) -> Relocations<'a> {
        match index {
            0 => Relocations::default(),
            _ => Relocations::unchecked(self.elf.section(index)).unwrap_or_default(),
        }
    }

    /// A symbol's name, or its section's if it is a section symbol.
    pub fn symbol_name(&self, index: u32) -> &'a [u8] {
        let symbol = self.symbols.get(index);
        match symbol.place() {
            Place::Section(section) if symbol.kind() == elf::STT_SECTION => {
                self.elf.section(section).name()
            }
            _ => symbol.name(),
        }
    }
}
