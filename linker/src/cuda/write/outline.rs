//! The output's sections and symbols in their final order, with their indices and names.

use super::entries;
use super::order::{self, Event};
use super::sections::{CubinSection, Key, Linked, Table, is_made_local};
use crate::base::workers::Workers;
use crate::cuda::analyse::Analysis;
use crate::cuda::program::PerSymbol;
use crate::cuda::program::roles::{Part, Space, View};
use crate::cuda::relocate::fixups::RelocationTable::{Rel, Rela};
use crate::input::object::{SectionId, SymbolRef};
use gpuld_formats::cuda;
use gpuld_formats::cuda::note::Toolkit;
use gpuld_formats::elf::{Place, string_at};
use object::elf;

#[derive(Clone, Copy)]
pub enum OutputSymbol {
    Section(Key),
    /// A resolved symbol.
    Input(SymbolRef),
    /// An index into the symbols that the link adds.
    Added(usize),
}

/// The kinds of section, in the order of the file. Within a kind the order is that of creation.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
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
    /// This class and the next are used from sm_100, where their sections follow the data.
    SymbolIndices,
    Parameters,
    Mercury(u8),
}

/// The Mercury image's sections follow all the others, in an order of their own.
const MERCURY_ORDER: [Class; 10] = {
    use Class::*;
    [Code, Debug, Info, Calls, Relocations, Constants, Data, Zeroed, SymbolIndices, Names]
};
const MERCURY_ORDER_FROM_13_5: [Class; 10] = {
    use Class::*;
    [Names, SymbolIndices, Debug, Info, Calls, Relocations, Constants, Code, Data, Zeroed]
};

#[derive(Clone, Copy)]
pub struct SectionEntry {
    pub section: CubinSection,
    pub class: Class,
    /// The offset of its name.
    pub name: u32,
}

pub struct Outline {
    /// The index of the first is 1.
    pub sections: Vec<SectionEntry>,
    /// Each with the offset of its name in either view. The index of the first is 1.
    pub symbols: Vec<(OutputSymbol, [u32; 2])>,
    /// How many of `symbols` Mercury has too.
    pub mercury_symbol_count: usize,
    pub section_names: Strings,
    pub strings: Strings,
    /// By prototype: its offset in `strings`.
    pub prototypes: Vec<u32>,
    /// By view and section number.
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
    /// `size` should be generous: unused capacity is never touched, but growing copies the table.
    fn with_capacity(size: usize) -> Self {
        let mut bytes = Vec::with_capacity(size);
        bytes.push(0);
        Self { bytes, repeatable: Default::default() }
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
    pub fn new(
        linked: &Linked,
        has_contents: impl Fn(Table) -> bool + Sync,
        workers: &Workers,
    ) -> Self {
        let (program, mut created) = (&linked.analysis.program, order::walk(linked, workers));
        let names_size = program.objects().map(|(object, _)| object.symbols.strings().len()).sum();
        let mut strings = Strings::with_capacity(names_size);
        let prototypes = linked.analysis.calls.prototypes.iter();
        let prototypes = prototypes.map(|text| strings.add(&[text], false)).collect();
        let mut outline = Self {
            sections: Vec::with_capacity(created.events.len()),
            symbols: Vec::with_capacity(created.events.len() + created.globals.len()),
            mercury_symbol_count: 0,
            section_names: Strings::with_capacity(names_size),
            strings,
            prototypes,
            section_indices: Default::default(),
            symbol_indices: program.per_symbol(0),
            section_symbols: Vec::new(),
            first_added_symbol: 0,
        };
        let exists = |section: CubinSection| match section.key {
            Key::Table(table) if !has_contents(table) => false,
            _ => linked.exists(section),
        };
        let late_symbols = outline.add_native(linked, &created.events, &exists, workers);
        if linked.has_mercury {
            created.globals.sort_by_key(|&symbol| !is_made_local(linked, symbol));
        }
        for &symbol in &created.globals {
            outline.add_global(OutputSymbol::Input(symbol), program.symbol(symbol).name());
        }
        outline.first_added_symbol = outline.symbols.len() as u32 + 1;
        for (index, added) in linked.memory.merged.added.iter().enumerate() {
            outline.add_global(OutputSymbol::Added(index), added.name);
        }
        outline.mercury_symbol_count = outline.symbols.len();
        outline.symbols.extend(late_symbols);
        if linked.has_mercury {
            outline.add_mercury(linked, &created.events, &exists);
        }
        if linked.has_mercury && linked.analysis.target.is_at_least(Toolkit::CUDA_13_5) {
            outline.drop_unused_strings(linked);
        }
        outline.number(linked, &created.events);
        outline
    }

    fn add_global(&mut self, symbol: OutputSymbol, name: &[u8]) {
        self.symbols.push((symbol, [self.strings.add(&[name], false); 2]));
    }

    /// Returns the section symbols that follow the globals.
    fn add_native(
        &mut self,
        linked: &Linked,
        events: &[Event],
        exists: &(dyn Fn(CubinSection) -> bool + Sync),
        workers: &Workers,
    ) -> Vec<(OutputSymbol, [u32; 2])> {
        let Self { section_names, strings, .. } = self;
        let section_name = |event: &Event| match *event {
            Event::Section(section) => {
                section_names.add(&linked.name(section), may_repeat(linked, section))
            }
            Event::Local(_) => 0,
        };
        let symbol_name = |&event: &Event| add_symbol_name(linked, event, strings);
        let describe = |event: &Event| match *event {
            Event::Section(section) if exists(section) => {
                Some((class(linked, section), has_symbol(linked, section)))
            }
            _ => None,
        };
        let name_sections = || events.iter().map(section_name).collect::<Vec<_>>();
        let (symbol_names, (section_names, described)) = workers.join(
            || events.iter().map(symbol_name).collect::<Vec<_>>(),
            || workers.join(name_sections, || workers.map(events, describe)),
        );

        let mut late_symbols = Vec::new();
        for (index, &event) in events.iter().enumerate() {
            let names = [symbol_names[index]; 2];
            match (event, described[index]) {
                (Event::Local(symbol), _) => {
                    self.symbols.push((OutputSymbol::Input(symbol), names))
                }
                (Event::Section(section), Some((class, has_symbol))) => {
                    self.sections.push(SectionEntry { section, class, name: section_names[index] });
                    let symbol = has_symbol.then_some((OutputSymbol::Section(section.key), names));
                    match class {
                        Class::Parameters => late_symbols.extend(symbol),
                        _ => self.symbols.extend(symbol),
                    }
                }
                (Event::Section(_), None) => {}
            }
        }
        late_symbols
    }

    fn add_mercury(
        &mut self,
        linked: &Linked,
        events: &[Event],
        exists: &dyn Fn(CubinSection) -> bool,
    ) {
        let is_cuda_13_5 = linked.analysis.target.is_at_least(Toolkit::CUDA_13_5);
        let has_twin = |section: CubinSection| match section.key {
            Key::Table(Table::CallGraph | Table::Prototypes) => is_cuda_13_5,
            Key::Table(table) => {
                matches!(table, Table::Symbols | Table::SymbolIndices | Table::Info)
            }
            _ => matches!(section.relocations, None | Some(Rela)),
        };
        for &event in events {
            let Event::Section(native) = event else { continue };
            let section = CubinSection { view: View::Mercury, ..native };
            if has_twin(native) && exists(section) {
                let name = self.section_names.add(&linked.name(section), false);
                self.sections.push(SectionEntry { section, class: class(linked, section), name });
            }
        }
        for (symbol, names) in &mut self.symbols {
            let OutputSymbol::Section(key) = *symbol else { continue };
            let name = linked.plain_name(key, View::Mercury);
            if !self.strings.bytes[names[0] as usize..].starts_with(name[0]) {
                names[1] = self.strings.add(&name, false);
            }
        }
    }

    /// Rebuilds the string table with only the strings in use: the names of the symbols, then the
    /// names that only Mercury has, then the prototypes.
    fn drop_unused_strings(&mut self, linked: &Linked) {
        let old = std::mem::replace(&mut self.strings, Strings::with_capacity(0)).bytes;
        let mut moved = foldhash::HashMap::default();
        let mut keep = |offset: &mut u32| {
            let name = string_at(&old, *offset);
            let add = || if name.is_empty() { 0 } else { self.strings.add(&[name], false) };
            *offset = *moved.entry(*offset).or_insert_with(add);
        };
        self.symbols.iter_mut().for_each(|(_, [native, _])| keep(native));
        let in_mercury = &mut self.symbols[..self.mercury_symbol_count];
        in_mercury.iter_mut().for_each(|(_, [_, mercury])| keep(mercury));
        for prototype in entries::used_prototypes(linked) {
            keep(&mut self.prototypes[prototype as usize]);
        }
    }

    fn number(&mut self, linked: &Linked, events: &[Event]) {
        // The tables of extended indices are needed only if section indices exceed 16 bits.
        let is_ordinary =
            |entry: &SectionEntry| entry.section.key != Key::Table(Table::SymbolIndices);
        let kept = self.sections.iter().filter(|entry| is_ordinary(entry)).count() + 1;
        let fits = |count: usize| count < elf::SHN_LORESERVE.into();
        if fits(kept) && fits(sections_before_removal(linked, events)) {
            self.sections.retain(is_ordinary);
        }
        self.sections.sort_by_key(|entry| entry.class);
        self.section_indices = [true, linked.has_mercury]
            .map(|exists| vec![0; if exists { linked.section_count() } else { 0 }]);
        for (index, &SectionEntry { section, .. }) in (1..).zip(&self.sections) {
            self.section_indices[section.view as usize][linked.section_number(section)] = index;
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
    pub fn section_index(&self, linked: &Linked, section: CubinSection) -> u32 {
        let number = linked.section_number(section);
        match self.section_indices[section.view as usize][number] {
            0 => self.section_indices[View::Native as usize][number],
            index => index,
        }
    }

    /// The output's index for any object's symbol, or for the one that it is folded into; 0 if
    /// neither is kept.
    #[inline]
    pub fn symbol_index(&self, linked: &Linked, symbol: SymbolRef) -> u32 {
        let Analysis { program, folds, .. } = linked.analysis;
        let winner = folds.survivor(program, program.winner(symbol));
        match self.symbol_indices[winner] {
            0 => self.section_symbol_index(linked, winner).unwrap_or(0),
            index => index,
        }
    }

    fn section_symbol_index(&self, linked: &Linked, symbol: SymbolRef) -> Option<u32> {
        let entry = linked.analysis.program.symbol(symbol);
        let (elf::STT_SECTION, Place::Section(section)) = (entry.kind(), entry.place()) else {
            return None;
        };
        let key = linked.key_of(symbol.file, section)?;
        Some(self.section_symbols[self.section_index(linked, key.native()) as usize])
    }

    pub fn added_symbol_index(&self, added: usize) -> u32 {
        self.first_added_symbol + added as u32
    }
}

fn may_repeat(linked: &Linked, section: CubinSection) -> bool {
    matches!(section.key, Key::Own(id, _) if linked.analysis.program.function(id).is_local)
}

/// Every section's name stands among the symbols' names too, whether or not it has a symbol.
fn add_symbol_name(linked: &Linked, event: Event, strings: &mut Strings) -> u32 {
    let (program, target) = (&linked.analysis.program, &linked.analysis.target);
    let section = match event {
        Event::Section(section) => section,
        Event::Local(symbol) => {
            let symbol = program.symbol(symbol);
            return strings.add(&[symbol.name()], symbol.is_local());
        }
    };
    if let Key::Own(_, Part::Literals) = section.key
        && section.relocations.is_none()
        && linked.has_mercury
        && target.is_at_least(Toolkit::CUDA_13_5)
    {
        let name = linked.plain_name(section.key, View::Mercury);
        return strings.add(&name, may_repeat(linked, section));
    }
    let mut add = |section| strings.add(&linked.name(section), may_repeat(linked, section));
    // The name of bank 0 follows that of its relocations.
    let is_bank_0 = matches!(section.key, Key::Own(_, Part::Parameters));
    if is_bank_0 && !target.has_mercury_layout() && !target.relocatable {
        if section.relocations.is_some() {
            return 0;
        }
        add(section.relocations(Rel));
    }
    add(section)
}

/// Before sm_100, nvlink decides on a table of extended indices while it still has the empty
/// sections and those of dead functions.
fn sections_before_removal(linked: &Linked, events: &[Event]) -> usize {
    let (program, alive) = (&linked.analysis.program, &linked.analysis.alive);
    if linked.analysis.target.has_mercury_layout() {
        return 0;
    }
    let mut count = events.iter().filter(|event| matches!(event, Event::Section(_))).count();
    for id in
        program.function_ids().filter(|&id| !alive.contains(id) && program.chosen_copy(id) == id)
    {
        let function = program.function(id);
        let parts = [Part::Code, Part::Info, Part::Parameters, Part::Literals];
        for index in parts.into_iter().filter_map(|part| function.section(part)) {
            count += 1 + program.object(function.file).relocation_sections(index).count();
        }
    }
    count
}

fn has_symbol(linked: &Linked, section: CubinSection) -> bool {
    let target = &linked.analysis.target;
    // From sm_100 the reserved memory is added after empty sections have lost their symbols.
    let reserved = if target.has_mercury_layout() { 0 } else { target.reserved_shared() };
    section.relocations.is_none()
        && match section.key {
            Key::Own(kernel, Part::Shared) => {
                linked.window(kernel).is_none_or(|window| window.size + reserved != 0)
            }
            Key::Own(_, part) => part != Part::Info,
            // ptxas gives an empty debug section no symbol.
            Key::Merged(id) => {
                let merged = linked.merged(id);
                merged.space != Space::Debug
                    || merged.pieces.is_empty()
                    || merged.pieces.iter().any(|&piece| has_own_symbol(linked, piece))
            }
            Key::Table(Table::SharedPool) => {
                target.relocatable
                    || (linked.has_pool_variables() && linked.pool_size() + reserved != 0)
            }
            Key::Table(Table::Tools | Table::Target) => linked.analysis.target.is_cuda_13(),
            Key::Table(table) => {
                matches!(table, Table::CallGraph | Table::Prototypes | Table::RelocationActions)
            }
        }
}

fn has_own_symbol(linked: &Linked, section: SectionId) -> bool {
    let (object, section) = linked.analysis.program.resolution.section(section);
    object.symbols.iter().any(|symbol| symbol.place() == Place::Section(section.index()))
}

fn class(linked: &Linked, section: CubinSection) -> Class {
    let is_late = linked.analysis.target.has_mercury_layout();
    let native = match section.key {
        _ if section.relocations.is_some() => Class::Relocations,
        Key::Table(Table::SymbolIndices) if is_late => Class::SymbolIndices,
        Key::Table(
            Table::SectionNames | Table::Strings | Table::Symbols | Table::SymbolIndices,
        ) => Class::Names,
        Key::Table(Table::Tools | Table::Target) => Class::Notes,
        Key::Table(Table::Info | Table::Compat) | Key::Own(_, Part::Info) => Class::Info,
        Key::Table(Table::CallGraph | Table::Prototypes | Table::RelocationActions) => Class::Calls,
        Key::Table(Table::SharedPool) | Key::Own(_, Part::Shared) => Class::Zeroed,
        Key::Own(_, Part::Parameters) if is_late && !linked.has_image_slots(section.key) => {
            Class::Parameters
        }
        Key::Own(_, Part::Parameters | Part::Literals) => Class::Constants,
        Key::Own(_, Part::Code) => Class::Code,
        Key::Merged(id) => match linked.merged(id) {
            merged if cuda::occupies_no_file_space(merged.kind) => Class::Zeroed,
            merged if merged.space == Space::Debug => Class::Debug,
            merged if merged.space == Space::Global => Class::Data,
            _ => Class::Constants,
        },
    };
    if section.view == View::Native {
        return native;
    }
    let order = match linked.analysis.target.is_at_least(Toolkit::CUDA_13_5) {
        true => MERCURY_ORDER_FROM_13_5,
        false => MERCURY_ORDER,
    };
    let position = order.iter().position(|&class| class == native);
    Class::Mercury(position.unwrap_or(order.len()) as u8)
}
