//! The output's sections and symbols in their final order, with their indices and names.

use super::encounter::{self, Event};
use super::program::PerSymbol;
use super::relocate::Listing;
use super::scan::{Part, Space, View};
use super::slot::{Key, Linked, Name, Slot, Table};
use super::symbols::OutputSymbol;
use crate::object::SymbolRef;
use gpuld_formats::cuda;
use gpuld_formats::elf::Place;
use object::elf;

/// The kinds of section, in the order of the file. Within a kind the order is that of creation.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Class {
    Names,
    Debug,
    Notes,
    Info,
    Calls,
    Relocations,
    Constants,
    Code,
    Data,
    Zeroed,
    /// From sm_100 these two come late.
    SymbolIndices,
    Parameters,
    Mercury(u8),
}

pub struct Outline {
    /// Each with the offset of its name. The index of the first is 1.
    pub sections: Vec<(Slot, u32)>,
    /// Each with the offset of its name in either view. The index of the first is 1.
    pub symbols: Vec<(OutputSymbol, [u32; 2])>,
    /// How many of `symbols` Mercury has too.
    pub mercury_symbol_count: usize,
    pub section_names: Strings,
    pub strings: Strings,
    /// By prototype: its offset in `strings`.
    pub prototypes: Vec<u32>,
    /// By view and slot number.
    section_indices: [Vec<u32>; 2],
    symbol_indices: PerSymbol<u32>,
    /// By the index of a native section.
    section_symbols: Vec<u32>,
    first_added_symbol: u32,
}

/// A string table. Only the names of local symbols and their sections can occur twice.
pub struct Strings {
    pub bytes: Vec<u8>,
    repeatable: foldhash::HashMap<Vec<u8>, u32>,
}

impl Strings {
    fn new() -> Self {
        Self { bytes: vec![0], repeatable: Default::default() }
    }

    fn add(&mut self, parts: &[&[u8]], may_repeat: bool) -> u32 {
        let start = self.bytes.len();
        parts.iter().for_each(|part| self.bytes.extend_from_slice(part));
        if may_repeat {
            if let Some(&known) = self.repeatable.get(&self.bytes[start..]) {
                self.bytes.truncate(start);
                return known;
            }
            self.repeatable.insert(self.bytes[start..].to_vec(), start as u32);
        }
        self.bytes.push(0);
        start as u32
    }
}

impl Outline {
    /// `has_contents` says which of the tables that may be empty are not.
    pub fn new(linked: &Linked, has_contents: impl Fn(Table) -> bool) -> Self {
        let (program, mut strings) = (&linked.analysis.program, Strings::new());
        let prototypes = linked
            .analysis
            .calls
            .prototypes
            .iter()
            .map(|text| strings.add(&[text], false))
            .collect();
        let mut outline = Self {
            sections: Vec::new(),
            symbols: Vec::new(),
            mercury_symbol_count: 0,
            section_names: Strings::new(),
            strings,
            prototypes,
            section_indices: Default::default(),
            symbol_indices: program.per_symbol(0),
            section_symbols: Vec::new(),
            first_added_symbol: 0,
        };
        let exists = |slot: Slot| {
            linked.exists(slot) && !matches!(slot.key, Key::Table(table) if !has_contents(table))
        };
        let encounters = encounter::walk(linked);
        let late_symbols = outline.add_native(linked, &encounters.events, &exists);
        for &symbol in &encounters.globals {
            outline.add_symbol(OutputSymbol::Input(symbol), program.symbol(symbol).name(), false);
        }
        outline.first_added_symbol = outline.symbols.len() as u32 + 1;
        for (index, added) in linked.memory.merged.added.iter().enumerate() {
            outline.add_symbol(OutputSymbol::Added(index), added.name, false);
        }
        outline.mercury_symbol_count = outline.symbols.len();
        outline.symbols.extend(late_symbols);
        if linked.has_mercury {
            outline.add_mercury(linked, &encounters.events, &exists);
        }
        outline.number(linked, &encounters.events);
        outline
    }

    fn add_symbol(&mut self, symbol: OutputSymbol, name: &[u8], may_repeat: bool) {
        self.symbols.push((symbol, [self.strings.add(&[name], may_repeat); 2]));
    }

    /// Returns the section symbols that follow the globals.
    fn add_native(
        &mut self,
        linked: &Linked,
        events: &[Event],
        exists: &dyn Fn(Slot) -> bool,
    ) -> Vec<(OutputSymbol, [u32; 2])> {
        let (program, target) = (&linked.analysis.program, &linked.analysis.target);
        let mut late_symbols = Vec::new();
        for &event in events {
            let slot = match event {
                Event::Section(slot) => slot,
                Event::Local(symbol) => {
                    self.add_symbol(
                        OutputSymbol::Input(symbol),
                        program.symbol(symbol).name(),
                        program.symbol(symbol).is_local(),
                    );
                    continue;
                }
            };
            let name: Name = linked.name(slot);
            let may_repeat = matches!(slot.key, Key::Own(id, _) if program.symbol(program.symbol_of(id)).is_local());
            let section_name = self.section_names.add(&name, may_repeat);
            // Among the symbols' names, that of bank 0 follows that of its relocations.
            let symbol_name = match slot {
                Slot { key: Key::Own(_, Part::Parameters), .. }
                    if !target.has_mercury_layout() && !target.relocatable =>
                {
                    let relocations = slot.listing.is_none().then(|| {
                        self.strings.add(&linked.name(slot.listing(Listing::Rel)), may_repeat)
                    });
                    relocations.map_or(0, |_| self.strings.add(&name, may_repeat))
                }
                _ => self.strings.add(&name, may_repeat),
            };
            if exists(slot) {
                self.sections.push((slot, section_name));
                let symbols = if class(linked, slot) == Class::Parameters {
                    &mut late_symbols
                } else {
                    &mut self.symbols
                };
                symbols.extend(
                    has_symbol(linked, slot)
                        .then_some((OutputSymbol::Section(slot.key), [symbol_name; 2])),
                );
            }
        }
        late_symbols
    }

    fn add_mercury(&mut self, linked: &Linked, events: &[Event], exists: &dyn Fn(Slot) -> bool) {
        let created = events
            .iter()
            .filter_map(|event| if let Event::Section(slot) = event { Some(*slot) } else { None });
        let has_twin = |slot: &Slot| match slot.key {
            Key::Table(table) => {
                matches!(table, Table::Symbols | Table::SymbolIndices | Table::Info)
            }
            _ => matches!(slot.listing, None | Some(Listing::Rela)),
        };
        for slot in created
            .filter(has_twin)
            .map(|slot| Slot { view: View::Mercury, ..slot })
            .filter(|&slot| exists(slot))
        {
            self.sections.push((slot, self.section_names.add(&linked.name(slot), false)));
        }
        for (symbol, names) in &mut self.symbols {
            if let OutputSymbol::Section(key) = *symbol
                && linked.plain_name(key, View::Mercury)[0]
                    != linked.plain_name(key, View::Native)[0]
            {
                names[1] = self.strings.add(&linked.plain_name(key, View::Mercury), false);
            }
        }
    }

    fn number(&mut self, linked: &Linked, events: &[Event]) {
        let is_index_table = |slot: Slot| slot.key == Key::Table(Table::SymbolIndices);
        let kept = self.sections.iter().filter(|(slot, _)| !is_index_table(*slot)).count() + 1;
        if kept.max(sections_before_removal(linked, events)) < elf::SHN_LORESERVE.into() {
            self.sections.retain(|&(slot, _)| !is_index_table(slot));
        }
        self.sections.sort_by_cached_key(|&(slot, _)| class(linked, slot));
        self.section_indices = [true, linked.has_mercury]
            .map(|exists| vec![0; if exists { linked.slot_count() } else { 0 }]);
        for (index, &(slot, _)) in (1..).zip(&self.sections) {
            self.section_indices[slot.view as usize][linked.slot_number(slot)] = index;
        }
        self.section_symbols = vec![0; self.sections.len() + 1];
        for (index, &(symbol, _)) in (1..).zip(&self.symbols) {
            match symbol {
                OutputSymbol::Input(symbol) => self.symbol_indices[symbol] = index,
                OutputSymbol::Section(key) => {
                    let section = self.section_index(linked, key.native());
                    self.section_symbols[section as usize] = index;
                }
                OutputSymbol::Added(_) => {}
            }
        }
    }

    /// 0 if the output has no such section. Where Mercury has no twin, it shares the native section.
    pub fn section_index(&self, linked: &Linked, slot: Slot) -> u32 {
        let index = |view: View| self.section_indices[view as usize][linked.slot_number(slot)];
        Some(index(slot.view)).filter(|&index| index != 0).unwrap_or_else(|| index(View::Native))
    }

    /// The output's index for any object's symbol; 0 if it is not kept.
    pub fn symbol_index(&self, linked: &Linked, symbol: SymbolRef) -> u32 {
        let program = &linked.analysis.program;
        let winner = program.winner(symbol);
        match (self.symbol_indices[winner], program.symbol(winner)) {
            (0, entry) if entry.kind() == elf::STT_SECTION => {
                let Place::Section(section) = entry.place() else { return 0 };
                linked.key_of(winner.file, section).map_or(0, |key| {
                    self.section_symbols[self.section_index(linked, key.native()) as usize]
                })
            }
            (index, _) => index,
        }
    }

    pub fn added_symbol_index(&self, added: usize) -> u32 {
        self.first_added_symbol + added as u32
    }
}

/// Before sm_100, nvlink decides on a table of extended indices while it still has the empty
/// sections and those of dead functions.
fn sections_before_removal(linked: &Linked, events: &[Event]) -> usize {
    let (program, alive) = (&linked.analysis.program, &linked.analysis.alive);
    if linked.analysis.target.has_mercury_layout() {
        return 0;
    }
    let dead =
        program.function_ids().filter(|&id| !alive.contains(id) && program.chosen_copy(id) == id);
    let sections_of = |id| {
        let function = program.function(id);
        let parts = [Part::Code, Part::Info, Part::Parameters, Part::Literals]
            .into_iter()
            .filter_map(|part| function.section(part));
        parts
            .map(|index| 1 + program.object(function.file).relocation_sections(index).count())
            .sum::<usize>()
    };
    events.iter().filter(|event| matches!(event, Event::Section(_))).count()
        + dead.map(sections_of).sum::<usize>()
}

fn has_symbol(linked: &Linked, slot: Slot) -> bool {
    slot.listing.is_none()
        && match slot.key {
            Key::Own(kernel, Part::Shared) => {
                let target = &linked.analysis.target;
                let reserved =
                    if target.has_mercury_layout() { 0 } else { target.reserved_shared() };
                linked.window(kernel).is_none_or(|window| window.size + reserved != 0)
            }
            Key::Own(_, part) => part != Part::Info,
            Key::Merged(_) => true,
            Key::Table(Table::SharedPool) => {
                linked.analysis.target.relocatable || linked.pool_extent().is_some()
            }
            Key::Table(Table::Tools | Table::Target) => linked.analysis.target.is_cuda_13(),
            Key::Table(table) => {
                matches!(table, Table::CallGraph | Table::Prototypes | Table::RelocationActions)
            }
        }
}

pub fn class(linked: &Linked, slot: Slot) -> Class {
    let is_late = linked.analysis.target.has_mercury_layout();
    let native = match slot.key {
        _ if slot.listing.is_some() => Class::Relocations,
        Key::Table(Table::SymbolIndices) if is_late => Class::SymbolIndices,
        Key::Table(
            Table::SectionNames | Table::Strings | Table::Symbols | Table::SymbolIndices,
        ) => Class::Names,
        Key::Table(Table::Tools | Table::Target) => Class::Notes,
        Key::Table(Table::Info | Table::Compat) | Key::Own(_, Part::Info) => Class::Info,
        Key::Table(Table::CallGraph | Table::Prototypes | Table::RelocationActions) => Class::Calls,
        Key::Table(Table::SharedPool) | Key::Own(_, Part::Shared) => Class::Zeroed,
        Key::Own(_, Part::Parameters) if is_late && !linked.has_image_slots(slot.key) => {
            Class::Parameters
        }
        Key::Own(_, Part::Parameters | Part::Literals) => Class::Constants,
        Key::Own(_, Part::Code) => Class::Code,
        Key::Merged(id) => match linked.memory.merged.get(id) {
            merged if cuda::occupies_no_file_space(merged.kind) => Class::Zeroed,
            merged if merged.space == Space::Debug => Class::Debug,
            merged if merged.space == Space::Global => Class::Data,
            _ => Class::Constants,
        },
    };
    match (slot.view, native) {
        (View::Native, _) => native,
        (_, Class::Code) => Class::Mercury(0),
        (_, Class::Names) => Class::Mercury(u8::MAX),
        (_, Class::Debug) => Class::Mercury(1),
        (_, Class::Info) => Class::Mercury(2),
        (_, Class::Relocations) => Class::Mercury(3),
        (_, Class::Constants) => Class::Mercury(4),
        (_, Class::Data) => Class::Mercury(5),
        (_, Class::Zeroed) => Class::Mercury(6),
        (_, _) => Class::Mercury(7),
    }
}
