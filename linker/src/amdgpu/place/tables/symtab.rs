//! `.symtab` and its names. AMD's loader finds kernels and variables here, not in `.dynsym`.

use crate::amdgpu::Discard;
use crate::amdgpu::place::bound::Bound;
use crate::amdgpu::place::placed::Placed;
use crate::amdgpu::place::sections::pieces::{Synthetic, Table};
use crate::amdgpu::place::sections::places::Fate;
use crate::amdgpu::relocations::relocations;
use crate::input::extract::GlobalId;
use crate::input::object::{FileId, Object, SymbolRef};
use crate::layout::{Origin, OutputId};
use crate::resolve::{Location, own_location};
use crate::script::eval::{Anchor, Value};
use gpuld_formats::amdgpu::info::SHN_LDS;
use gpuld_formats::elf::{Place, Symbol, encoder};
use object::elf::{self, SymbolInfo, SymbolSection};
use object::write::elf::Sym;

pub const SYMBOL_SIZE: usize = 24;
/// How many global symbols one thread writes at a time.
const RUN_LENGTH: usize = 256;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Entry {
    Null,
    Section(OutputId),
    Local(SymbolRef),
    Global(GlobalId),
}

/// Entries that are written together.
pub struct Run {
    entries: Vec<Entry>,
    names_start: usize,
    pub names_size: usize,
}

#[derive(Default)]
pub struct SymbolTable {
    pub runs: Vec<Run>,
    pub local_count: u32,
}

impl SymbolTable {
    /// Each object's locals are followed by the globals that it defines and that become local, so
    /// that a debugger takes them for that object's.
    pub fn list(image: &Bound) -> Self {
        if image.sections.table(Table::Symbols).is_none() {
            return Self::default();
        }
        let (resolution, stripped) = (&image.resolution, image.config.strips_symbols());
        let present = resolution.global_ids().filter(|id| image.globals[id.index()].is_present);
        let (mut hidden, globals): (Vec<_>, Vec<_>) =
            present.partition(|&id| image.exports.is_local(resolution, id));
        hidden.truncate(if stripped { 0 } else { hidden.len() });
        let mut hidden: Vec<_> = hidden.into_iter().map(|id| (home(image, id), id)).collect();
        hidden.sort_by_key(|&(home, _)| home);
        let hidden_of = |file| {
            let first = hidden.partition_point(|&(home, _)| home < file);
            let own = hidden[first..].iter().take_while(move |&&(home, _)| home == file);
            own.map(|&(_, id)| Entry::Global(id))
        };

        let mut runs =
            vec![Run::new(image, [Entry::Null].into_iter().chain(hidden_of(None)).collect())];
        if !stripped {
            runs.extend(image.workers.map(&resolution.objects, |object| {
                let mut entries = locals(image, object);
                entries.extend(hidden_of(Some(object.id)));
                Run::new(image, entries)
            }));
        }

        let local_count = runs.iter().map(|run| run.entries.len() as u32).sum();
        let chunks: Vec<_> = globals.chunks(RUN_LENGTH).collect();
        runs.extend(
            image.workers.map(&chunks, |ids| {
                Run::new(image, ids.iter().copied().map(Entry::Global).collect())
            }),
        );

        Self { runs, local_count }
    }

    /// Adds the symbols of the sections, once those are arranged.
    pub fn complete(&mut self, image: &Bound) {
        if let Some(first) = self.runs.first_mut().filter(|_| image.config.copies_relocations()) {
            let sections = image.layout().order().filter(|&id| can_be_referred_to(image, id));
            let sections: Vec<_> = sections.map(Entry::Section).collect();
            self.local_count += sections.len() as u32;
            first.entries.splice(1..1, sections);
        }
        let mut next = 0;
        for run in &mut self.runs {
            run.names_start = next;
            next += run.names_size;
        }
    }

    pub fn entries(&self) -> impl Iterator<Item = Entry> {
        self.runs.iter().flat_map(|run| run.entries.iter().copied())
    }

    /// `.symtab_shndx`, for files with more sections than a symbol's own field can count.
    pub fn section_indices(&self, image: &Placed) -> Vec<u8> {
        let index = |entry| {
            symbol(image, entry, 0)
                .section
                .filter(|&index| index >= elf::SHN_LORESERVE.into())
                .unwrap_or(0)
        };
        self.entries().map(index).flat_map(u32::to_le_bytes).collect()
    }
}

impl Run {
    fn new(image: &Bound, entries: Vec<Entry>) -> Self {
        let names_size =
            entries.iter().filter_map(|&entry| name(image, entry)).map(|name| name.len() + 1).sum();
        Self { entries, names_start: 0, names_size }
    }

    pub fn size(&self) -> usize {
        self.entries.len() * SYMBOL_SIZE
    }

    pub fn write(&self, image: &Placed, mut symbols: &mut [u8], names: &mut [u8]) {
        let mut next = 0;
        for &entry in &self.entries {
            let offset = name(image, entry).map_or(0, |name| {
                let offset = self.names_start + next;
                // A script may have discarded the names.
                names
                    .get_mut(next..next + name.len())
                    .into_iter()
                    .for_each(|place| place.copy_from_slice(name));
                next += name.len() + 1;
                offset
            });
            encoder(elf::EM_AMDGPU).symbol(&mut symbols, &symbol(image, entry, offset as u32));
        }
    }
}

/// The object that defines a global, or first refers to it.
fn home(image: &Bound, id: GlobalId) -> Option<FileId> {
    let global = image.resolution.global(id);
    global.symbol.filter(|_| global.location != Location::Linker).map(|symbol| symbol.file)
}

fn locals(image: &Bound, object: &Object) -> Vec<Entry> {
    let discard = image.config.symbols.discard;
    let mut is_needed = Vec::new();
    if image.config.copies_relocations() {
        is_needed.resize(object.symbols.len() as usize, false);
        let references = object.elf.sections().flat_map(|section| relocations(object, section));
        references.for_each(|reference| is_needed[reference.symbol as usize] = true);
    }
    let is_kept = |symbol: &Symbol| {
        let is_merged = match own_location(object, *symbol) {
            Location::Section { section, offset }
                if image.sections.places.find(section, offset).is_some() =>
            {
                image.resolution.section(section).1.has(elf::SHF_MERGE)
            }
            Location::Absolute(_) => false,
            _ if is_stray_signature(image, object, *symbol) => false,
            Location::Special { .. } if image.config.relocatable => false,
            _ => return false,
        };
        is_needed.get(symbol.index() as usize) == Some(&true)
            || match discard {
                Discard::None => true,
                Discard::All => false,
                _ => {
                    !((is_merged || discard == Discard::Labels) && symbol.name().starts_with(b".L"))
                }
            }
    };
    let here = |symbol: Symbol| SymbolRef { file: object.id, index: symbol.index() };
    let own = object
        .symbols
        .iter()
        .filter(|symbol| symbol.is_local() && symbol.kind() != elf::STT_SECTION && is_kept(symbol));
    own.map(|symbol| Entry::Local(here(symbol))).collect()
}

/// The name of a group that is gone. Under `-r` lld keeps it, as an absolute symbol.
fn is_stray_signature(image: &Bound, object: &Object, symbol: Symbol) -> bool {
    let is_group = |index| object.elf.section(index).kind() == elf::SHT_GROUP;
    image.config.relocatable && matches!(symbol.place(), Place::Section(index) if is_group(index))
}

/// Whether a copied relocation may need the section's symbol.
fn can_be_referred_to(image: &Bound, id: OutputId) -> bool {
    image.layout()[id].pieces().any(|piece| match image.layout()[piece].origin {
        Origin::Input(section) => image.fate(section) != Fate::Dropped,
        Origin::Made(_) => {
            image.layout()[piece].has(elf::SHF_MERGE)
                && image.sections.synthetic(piece) == Some(Synthetic::Bytes)
        }
    })
}

#[inline]
fn name<'a>(image: &Bound<'a>, entry: Entry) -> Option<&'a [u8]> {
    match entry {
        Entry::Null => Some(b""),
        Entry::Section(_) => None,
        Entry::Local(symbol) => Some(image.resolution.symbol(symbol).name()),
        Entry::Global(id) => Some(image.name(id)),
    }
}

#[inline]
fn symbol(image: &Placed, entry: Entry, name: u32) -> Sym {
    match entry {
        Entry::Null => placed(image, None, 0),
        Entry::Global(id) => global(image, id, name),
        Entry::Section(id) => {
            let value = Value::anchored(image.layout()[id].address, Anchor::Section(id));
            Sym {
                st_info: SymbolInfo::new(elf::STB_LOCAL, elf::STT_SECTION),
                ..placed(image, Some(value), 0)
            }
        }
        Entry::Local(local) => {
            let (object, symbol) =
                (image.resolution.object(local.file), image.resolution.symbol(local));
            let value = image.value(object, local.index, 0).unwrap_or_default();
            let mut entry = placed(image, Some(value), name);
            if let Place::Special(index) = symbol.place()
                && image.config.repair
            {
                (entry.st_shndx, entry.st_value) = (SymbolSection(index), symbol.value());
            }
            Sym {
                st_info: SymbolInfo::new(elf::STB_LOCAL, symbol.kind()),
                st_other: symbol.other(),
                st_size: symbol.size(),
                ..entry
            }
        }
    }
}

/// A symbol with only its name and its place filled in.
#[inline]
fn placed(image: &Placed, value: Option<Value>, st_name: u32) -> Sym {
    let (section, st_shndx) = match value.map(|value| value.anchor) {
        None => (None, elf::SHN_UNDEF),
        Some(Anchor::Absolute) => (None, elf::SHN_ABS),
        Some(Anchor::Start) => (Some(1), elf::SHN_UNDEF),
        Some(Anchor::Section(id)) => (Some(image.section_index(id).max(1)), elf::SHN_UNDEF),
    };
    let st_value = value.map_or(0, |value| value.number);
    Sym {
        section,
        st_name,
        st_info: SymbolInfo(0),
        st_other: elf::SymbolOther(0),
        st_shndx,
        st_value,
        st_size: 0,
    }
}

/// A global's entry in either symbol table.
#[inline]
pub fn global(image: &Placed, id: GlobalId, name: u32) -> Sym {
    let global = image.resolution.global(id);
    let mut entry = placed(image, image.values[id.index()], name);
    match global.location {
        Location::Common { align } if image.config.relocatable => {
            (entry.section, entry.st_shndx, entry.st_value) = (None, elf::SHN_COMMON, align)
        }
        Location::Special { align } => {
            (entry.st_shndx, entry.st_value) = (SymbolSection(SHN_LDS), align)
        }
        _ => {}
    }
    let binding = match global.info.st_bind() {
        _ if image.exports.is_local(&image.resolution, id) => elf::STB_LOCAL,
        _ if global.weak => elf::STB_WEAK,
        elf::STB_GNU_UNIQUE => elf::STB_GNU_UNIQUE,
        _ => elf::STB_GLOBAL,
    };
    // AMD's loader takes any typed symbol for an address in this file: it crashes on an absolute
    // one, and binds an undefined one to the start of the image.
    let misleads_loader = image.config.repair
        && !image.config.relocatable
        && entry.section.is_none()
        && binding != elf::STB_LOCAL;
    entry.st_info = SymbolInfo::new(
        binding,
        if misleads_loader { elf::STT_NOTYPE } else { image.symbol_type(id) },
    );
    entry.st_other = global.other.with_visibility(global.visibility);
    entry.st_size = if global.is_defined() { global.size } else { 0 };
    entry
}
