//! Places and symbols in words, and the errors about symbols that both back ends share.
//!
//! All of this is slow, so it runs only after something has failed.

use super::suggest::Suggester;
use crate::input::extract::GlobalId;
use crate::input::object::{FileId, Object, SectionId, SymbolRef};
use crate::resolve::{Location, Resolution, own_location};
use crate::{Code, Diagnostic};
use gpuld_formats::dwarf::SourceMap;
use gpuld_formats::elf::{Place, Symbol};
use gpuld_formats::names::demangle;
use indexmap::IndexMap;
use object::elf;

/// How many references to an undefined symbol are listed.
const LISTED_REFERENCES: usize = 3;
/// Naming a function or finding a near spelling searches a whole table. After this many searches
/// the messages do without, so that a link with a million errors still ends soon.
const SEARCH_BUDGET: usize = 200;

pub struct Describer<'r, 'a> {
    resolution: &'r Resolution<'a>,
    source_maps: foldhash::HashMap<FileId, Option<SourceMap>>,
    suggester: Suggester<'r, 'a>,
    searches: usize,
}

impl<'r, 'a> Describer<'r, 'a> {
    pub fn new(resolution: &'r Resolution<'a>) -> Self {
        Self {
            resolution,
            source_maps: Default::default(),
            suggester: Suggester::new(resolution),
            searches: 0,
        }
    }

    fn may_search(&mut self) -> bool {
        self.searches += 1;
        self.searches <= SEARCH_BUDGET
    }

    fn source_map(&mut self, object: &Object<'a>) -> Option<&SourceMap> {
        self.source_maps.entry(object.id).or_insert_with(|| SourceMap::new(&object.elf)).as_ref()
    }

    /// Such as `lib.a(a.o):(.text+0x10) in add(int, int) at a.cpp:3`.
    pub fn place(&mut self, id: SectionId, offset: u64) -> String {
        let (object, section) = self.resolution.section(id);
        let mut text =
            format!("{}:({}+{offset:#x})", object.file, String::from_utf8_lossy(section.name()));
        if self.may_search() {
            let owner = symbol_at(object, section.index(), offset);
            text.extend(owner.map(|symbol| format!(" in {}", demangle(symbol.name()))));
            let line = self.source_map(object).and_then(|map| {
                map.line(section.index(), offset).or_else(|| map.variable(owner?.name()))
            });
            text.extend(line.map(|line| format!(" at {line}")));
        }
        text
    }

    /// Where a symbol is defined.
    pub fn definition(&mut self, symbol: SymbolRef) -> String {
        let object = self.resolution.object(symbol.file);
        match own_location(object, self.resolution.symbol(symbol)) {
            Location::Section { section, offset } => self.place(section, offset),
            _ => object.file.to_string(),
        }
    }

    pub fn duplicate(&mut self, first: SymbolRef, second: SymbolRef) -> Diagnostic {
        let name = self.resolution.symbol(first).name();
        Diagnostic::error(Code::DuplicateSymbol, format!("duplicate symbol: {}", demangle(name)))
            .symbol(name)
            .file(&self.resolution.object(second.file).file)
            .note(format!("defined in {}", self.definition(first)))
            .note(format!("defined in {}", self.definition(second)))
            .help("keep one definition, or make them static or inline")
    }

    /// One error for each undefined symbol among these references, in order of first reference.
    pub fn undefined(
        &mut self,
        references: impl IntoIterator<Item = (GlobalId, SectionId, u64)>,
    ) -> Vec<Diagnostic> {
        let mut by_symbol: IndexMap<GlobalId, Vec<(SectionId, u64)>> = IndexMap::new();
        for (id, section, offset) in references {
            by_symbol.entry(id).or_default().push((section, offset));
        }
        by_symbol.into_iter().map(|(id, places)| self.undefined_symbol(id, &places)).collect()
    }

    fn undefined_symbol(&mut self, id: GlobalId, places: &[(SectionId, u64)]) -> Diagnostic {
        let name = self.resolution.name(id);
        let visibility = match self.resolution.global(id).visibility {
            elf::STV_HIDDEN => "hidden ",
            elf::STV_PROTECTED => "protected ",
            elf::STV_INTERNAL => "internal ",
            _ => "",
        };
        let message = format!("undefined {visibility}symbol: {}", demangle(name));
        let mut error = Diagnostic::error(Code::UndefinedSymbol, message).symbol(name);
        error.file =
            places.first().map(|&(section, _)| self.resolution.section(section).0.file.to_string());
        for &(section, offset) in places.iter().take(LISTED_REFERENCES) {
            error.notes.push(format!("referenced by {}", self.place(section, offset)));
        }
        if places.len() > LISTED_REFERENCES {
            error.notes.push(format!("referenced {} more times", places.len() - LISTED_REFERENCES));
        }
        let likely = if self.may_search() { self.suggester.likely_cause(name) } else { None };
        error.help(likely.unwrap_or_else(|| "add the object or library that defines it".into()))
    }
}

/// The function or variable that covers a place.
pub fn symbol_at<'a>(object: &Object<'a>, section: u32, offset: u64) -> Option<Symbol<'a>> {
    object.symbols.iter().find(|symbol| {
        symbol.place() == Place::Section(section)
            && symbol.kind() != elf::STT_SECTION
            && offset.checked_sub(symbol.value()).is_some_and(|into| into < symbol.size())
    })
}
