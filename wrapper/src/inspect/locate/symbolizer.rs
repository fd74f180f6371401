//! The sections, symbols and source lines of one ELF file.

use super::answer::{Frame, Offset, Place};
use super::ranges::Ranges;
use crate::inspect::code_object::best_symbols;
use crate::inspect::signature::without_parameters;
use foldhash::HashMap;
use gpuld_formats::dwarf::{Position, SourceMap};
use gpuld_formats::elf::{self as view, Elf, Section, Symbol};
use gpuld_formats::names::demangle;
use gpuld_formats::{Result, cuda};
use object::elf;
use std::cell::OnceCell;
use std::cmp::Reverse;

/// A section's index and an offset in it.
pub type Spot = (u32, u64);

struct Extent<'a> {
    start: Spot,
    end: Spot,
    /// The farthest end of this extent and of those before it.
    reach: Spot,
    symbol: Symbol<'a>,
}

pub struct Symbolizer<'a> {
    pub file: Elf<'a>,
    /// The sections that take up memory, by address.
    pub loaded: Vec<Section<'a>>,
    /// By start. Of those that start together, the best name for the place is the last.
    extents: Vec<Extent<'a>>,
    by_name: OnceCell<HashMap<String, Vec<Spot>>>,
    /// The sections' indices, by where the file holds them.
    by_offset: OnceCell<Ranges<u32>>,
    source: OnceCell<Option<SourceMap>>,
    /// The one section of code, if there is just one.
    only_code: Option<Section<'a>>,
}

impl<'a> Symbolizer<'a> {
    pub fn new(bytes: &'a [u8]) -> Result<Self> {
        let file = Elf::parse(bytes)?;
        let takes_memory = |section: &Section| {
            let is_template = section.has(elf::SHF_TLS) && !section.has_bytes();
            section.has(elf::SHF_ALLOC)
                && section.size() > 0
                && !is_template
                && !section.has(cuda::SHF_MERCURY)
        };
        let mut loaded: Vec<_> = file.sections().filter(takes_memory).collect();
        loaded.sort_by_key(Section::address);
        let mut extents: Vec<_> =
            best_symbols(&file)?.iter().filter_map(|symbol| extent(&file, symbol)).collect();
        extents
            .sort_by_key(|extent| (extent.start, Reverse(extent.end), !extent.symbol.is_local()));
        let mut reach = (0, 0);
        for extent in &mut extents {
            reach = reach.max(extent.end);
            extent.reach = reach;
        }
        let mut code = loaded.iter().filter(|section| section.has(elf::SHF_EXECINSTR));
        let only_code = code.next().filter(|_| code.next().is_none()).copied();
        let (by_name, by_offset, source) = Default::default();
        Ok(Self { file, loaded, extents, by_name, by_offset, source, only_code })
    }

    /// Objects and cubins leave every section at 0, for the linker or the driver to place.
    pub fn has_addresses(&self) -> bool {
        self.file.header().e_type != elf::ET_REL && self.file.header().e_machine != elf::EM_CUDA
    }

    pub fn at_address(&self, address: u64) -> Option<Spot> {
        let after = self.loaded.partition_point(|section| section.address() <= address);
        let section = self.loaded[..after].last()?;
        self.within((section.index(), address - section.address()))
    }

    /// An address as the file has it. Without addresses, it can only be an offset in the one function
    /// or the one section of code.
    pub fn at_unplaced(&self, address: u64) -> Option<Spot> {
        if self.has_addresses() {
            return self.at_address(address);
        }
        self.within((self.only_code?.index(), address))
    }

    /// From here on [`Self::at_unplaced`] finds nothing.
    pub fn end_of_addresses(&self) -> u64 {
        if !self.has_addresses() {
            return self.only_code.map_or(0, |section| section.size());
        }
        let ends =
            self.loaded.iter().map(|section| section.address().saturating_add(section.size()));
        ends.max().unwrap_or(0)
    }

    pub fn at_file_offset(&self, offset: u64) -> Option<Spot> {
        let stored = |section: Section| {
            let start = section.file_offset();
            (start..start.saturating_add(section.data().len() as u64), section.index())
        };
        let sections = self.by_offset.get_or_init(|| Ranges::new(self.file.sections().map(stored)));
        let index = *sections.containing(offset).first()?;
        Some((index, offset - self.file.section(index).file_offset()))
    }

    /// The spot `distance` bytes on. Where there are addresses, that may be in another section.
    pub fn advance(&self, (section, offset): Spot, distance: u64) -> Option<Spot> {
        let offset = offset.wrapping_add(distance);
        let elsewhere =
            || self.at_address(self.file.section(section).address().wrapping_add(offset));
        self.within((section, offset)).or_else(|| self.has_addresses().then(elsewhere)?)
    }

    fn within(&self, spot: Spot) -> Option<Spot> {
        (spot.1 < self.file.section(spot.0).size()).then_some(spot)
    }

    /// The start of each symbol or section of this name: mangled, demangled, or without parameters.
    pub fn named(&self, name: &str) -> &[Spot] {
        self.by_name.get_or_init(|| self.index_names()).get(name).map_or(&[], Vec::as_slice)
    }

    /// Each name that [`Self::named`] knows. One may come several times in a row.
    pub fn names(&self) -> impl Iterator<Item = (String, Spot)> {
        let sections = self.loaded.iter().map(|section| (section.name(), (section.index(), 0)));
        let symbols = self.extents.iter().map(|extent| (extent.symbol.name(), extent.start));
        symbols.chain(sections).flat_map(|(name, spot)| {
            let full = demangle(name);
            let short = without_parameters(&full).to_owned();
            [String::from_utf8_lossy(name).into_owned(), full, short].map(|name| (name, spot))
        })
    }

    fn index_names(&self) -> HashMap<String, Vec<Spot>> {
        let mut index = HashMap::<_, Vec<_>>::default();
        for (name, spot) in self.names() {
            let spots = index.entry(name).or_default();
            spots.extend((spots.last() != Some(&spot)).then_some(spot));
        }
        index
    }

    pub fn describe(&self, spot @ (index, offset): Spot) -> Place {
        let section = self.file.section(index);
        let extent = self.extent_at(spot);
        let text = |name| String::from_utf8_lossy(name).into_owned();
        Place {
            address: (self.has_addresses() && section.has(elf::SHF_ALLOC))
                .then(|| section.address().wrapping_add(offset)),
            section: Some(Offset { name: text(section.name()), demangled: None, offset }),
            symbol: extent.map(|extent| Offset {
                name: text(extent.symbol.name()),
                demangled: Some(demangle(extent.symbol.name())),
                offset: offset - extent.start.1,
            }),
            frames: self.frames(spot, extent.map(|extent| extent.symbol.name())),
        }
    }

    /// The smallest symbol that covers the spot, or else a label with nothing after it.
    fn extent_at(&self, spot: Spot) -> Option<&Extent<'a>> {
        let before = &self.extents[..self.extents.partition_point(|extent| extent.start <= spot)];
        let mut reaching = before.iter().rev().take_while(|extent| extent.reach > spot);
        let covering = reaching.find(|extent| extent.end > spot);
        covering.or(before.last().filter(|last| last.start.0 == spot.0 && last.reach == last.start))
    }

    fn frames(&self, (section, offset): Spot, symbol: Option<&[u8]>) -> Vec<Frame> {
        let Some(source) = self.source.get_or_init(|| SourceMap::new(&self.file)) else {
            return Vec::new();
        };
        let frame = |function: Option<&[u8]>, position: Option<&Position>| Frame {
            function: function.map(demangle),
            file: position.map(|position| position.file.clone()),
            line: position.map_or(0, |position| position.line),
            column: position.map_or(0, |position| position.column),
        };
        if !self.file.section(section).has(elf::SHF_EXECINSTR) {
            let definition = symbol.and_then(|name| source.variable_position(name));
            return Vec::from_iter(definition.map(|position| frame(symbol, Some(position))));
        }
        let found = source.frames(section, offset);
        let frames =
            found.iter().map(|call| frame(call.function.as_deref(), call.position.as_ref()));
        let mut frames = Vec::from_iter(frames);
        // The symbol is the surer name: line tables have none, and folded functions several.
        if let (Some(outermost), Some(symbol)) = (frames.last_mut(), symbol) {
            outermost.function = Some(demangle(symbol));
        }
        frames
    }
}

fn extent<'a>(file: &Elf, symbol: Symbol<'a>) -> Option<Extent<'a>> {
    let view::Place::Section(index) = symbol.place() else { return None };
    let section = file.section(index);
    // A thread's variables and shared memory that is not yet placed have no offset as their value.
    let is_unplaced = symbol.kind() == elf::STT_TLS || section.kind() == cuda::SHT_SHARED;
    // AArch64 marks where code and data start with labels such as `$x`.
    let is_marker = symbol.size() == 0 && matches!(symbol.name(), [] | [b'$', ..]);
    if is_unplaced || is_marker || symbol.kind() == elf::STT_SECTION {
        return None;
    }
    let start = symbol.value().checked_sub(section.address())?;
    let end = (index, start.saturating_add(symbol.size()));
    Some(Extent { start: (index, start), end, reach: end, symbol })
}
