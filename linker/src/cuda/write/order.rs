//! The order in which nvlink creates sections and symbols, which is the order of its tables.
//!
//! The driver is closed, so we cannot know that it does not care. For each object nvlink takes the
//! functions, then the variables, then the sections of data, then the rest. Some of
//! what it creates stays empty and leaves only its name behind.

use super::sections::{CubinSection, Key, Linked, Table, is_kept};
use crate::base::workers::Workers;
use crate::cuda::analyse::Analysis;
use crate::cuda::program::roles::{Part, Role, Space, View};
use crate::cuda::relocate::fixups::RelocationTable::{Rel, Rela, Resolved};
use crate::cuda::symbol_kinds::is_dynamic_shared;
use crate::input::object::{Object, SymbolRef};
use gpuld_formats::cuda;
use gpuld_formats::elf::{Place, Relocations, Section, Symbol};
use object::elf;

#[derive(Clone, Copy)]
pub enum Event {
    Section(CubinSection),
    /// A local symbol or a weak definition.
    Local(SymbolRef),
}

#[derive(Default)]
pub struct CreationOrder {
    pub events: Vec<Event>,
    pub globals: Vec<SymbolRef>,
}

pub fn walk(linked: &Linked, workers: &Workers) -> CreationOrder {
    let target = &linked.analysis.target;
    let by_object = workers.map(&linked.analysis.program.resolution.objects, |object| {
        let mut visit = Visit { linked, found: CreationOrder::default() };
        visit.object(object);
        visit.found
    });
    let found = CreationOrder {
        events: Vec::with_capacity(by_object.iter().map(|found| found.events.len()).sum()),
        globals: Vec::with_capacity(by_object.iter().map(|found| found.globals.len()).sum()),
    };
    let mut walk = Walk { linked, created: vec![false; linked.section_count()], found };
    walk.tables(&[Table::SectionNames, Table::Strings, Table::Symbols, Table::SymbolIndices]);
    walk.tables(if target.note.is_some() { &[Table::Tools, Table::Target] } else { &[] });
    walk.tables(&[Table::Info]);
    walk.tables(if target.is_cuda_13() && target.arch.sm >= 90 { &[Table::Compat] } else { &[] });
    by_object.into_iter().for_each(|found| walk.absorb(found));
    walk.tables(&[Table::CallGraph, Table::Prototypes]);
    walk.made_by_the_link(workers);
    if !target.has_mercury_layout() && !target.relocatable {
        walk.tables(&[Table::RelocationActions]);
    }
    walk.found
}

/// Lists the sections and symbols that one object needs, even those that an earlier one has created.
struct Visit<'w, 'l, 'a> {
    linked: &'w Linked<'l, 'a>,
    found: CreationOrder,
}

impl Visit<'_, '_, '_> {
    fn create(&mut self, section: CubinSection) {
        self.found.events.push(Event::Section(section));
    }

    fn object(&mut self, object: &Object) {
        let is_function = |symbol: &Symbol| symbol.kind() == elf::STT_FUNC;
        let mut has_stray = !self.linked.analysis.has_stray_symbols();
        for symbol in object.symbols.iter().filter(is_function) {
            if !has_stray && self.is_still_undefined(object, symbol) {
                has_stray = true;
                self.found.events.push(Event::Local(SymbolRef { file: object.id, index: 0 }));
            }
            self.symbol(object, symbol);
            if let Some(Key::Own(function, _)) = self.section_of(object, symbol)
                && self.linked.analysis.program.function(function).is_kernel
            {
                self.create(Key::Own(function, Part::Info).native());
                self.create(Key::Own(function, Part::Shared).native());
            }
        }
        let is_variable =
            |symbol: &Symbol| !matches!(symbol.kind(), elf::STT_FUNC | elf::STT_SECTION);
        for symbol in object.symbols.iter().skip(1).filter(is_variable) {
            if symbol.place() == Place::Undefined && is_dynamic_shared(symbol) {
                self.create(Key::Table(Table::SharedPool).native());
            }
            self.section_of(object, symbol);
            self.symbol(object, symbol);
        }
        let has_data =
            |section: &Section| section.has(elf::SHF_ALLOC) || section.kind() == elf::SHT_PROGBITS;
        for section in object.elf.sections().filter(has_data) {
            self.section(object, section.index());
        }
        for section in object.elf.sections().skip(1) {
            match section.kind() {
                elf::SHT_REL | elf::SHT_RELA => self.relocations(object, section),
                cuda::SHT_COMPAT => self.create(Key::Table(Table::Compat).native()),
                _ => _ = self.section(object, section.index()),
            }
        }
    }

    fn is_still_undefined(&self, object: &Object, symbol: Symbol) -> bool {
        let mention = SymbolRef { file: object.id, index: symbol.index() };
        symbol.place() == Place::Undefined
            && symbol.other().0 & cuda::STO_KERNEL == 0
            && self.linked.analysis.program.first_mention(mention) == mention
    }

    fn symbol(&mut self, object: &Object, symbol: Symbol) {
        let program = &self.linked.analysis.program;
        let mention = SymbolRef { file: object.id, index: symbol.index() };
        let winner = program.winner(mention);
        if program.first_mention(mention) == mention && is_kept(self.linked, winner) {
            match program.is_listed_as_global(mention) {
                true => self.found.globals.push(winner),
                false => self.found.events.push(Event::Local(winner)),
            }
        }
    }

    fn section_of(&mut self, object: &Object, symbol: Symbol) -> Option<Key> {
        let Place::Section(index) = symbol.place() else { return None };
        let Analysis { program, calls, .. } = self.linked.analysis;
        match program.role(object.id, index) {
            Role::Own(copy, _) if !calls.was_chosen[copy as usize] => None,
            _ => self.section(object, index),
        }
    }

    fn section(&mut self, object: &Object, index: u32) -> Option<Key> {
        let (key, analysis) = (self.linked.key_of(object.id, index)?, self.linked.analysis);
        let is_final = !analysis.target.relocatable;
        match key {
            Key::Own(_, Part::Parameters) if analysis.target.has_mercury_layout() => {}
            Key::Own(function, Part::Literals)
                if is_final
                    && !self.linked.exists(key.native())
                    && !analysis.program.function(function).is_kernel => {}
            Key::Own(_, Part::Parameters) if is_final => {
                self.create(key.native());
                self.create(key.native().relocations(Rel));
            }
            _ => self.create(key.native()),
        }
        Some(key)
    }

    fn relocations(&mut self, object: &Object, table: Section) {
        let Some(section) = self.linked.key_of(object.id, table.info()).map(Key::native) else {
            return;
        };
        // A constant bank gets its table with the first relocation that stays.
        let role = self.linked.analysis.program.role(object.id, table.info());
        let fixups = self.linked.fixups.of(View::Native, object.id);
        let is_empty = |kind| fixups.listed_of(table.info(), kind).is_empty();
        if matches!(role, Role::Merged(Space::Constant(_)))
            && [Rel, Rela, Resolved].into_iter().all(is_empty)
        {
            return;
        }
        self.create(section.relocations(if table.kind() == elf::SHT_REL { Rel } else { Rela }));
        if self.linked.analysis.options.preserve_relocs {
            self.create(section.relocations(Resolved));
        }
        let entries = Relocations::unchecked(table).unwrap_or_default();
        if entries.iter().any(|entry| entry.addend == Some(0)) {
            self.create(section.relocations(Rel));
        }
    }
}

struct Walk<'w, 'l, 'a> {
    linked: &'w Linked<'l, 'a>,
    /// By section number.
    created: Vec<bool>,
    found: CreationOrder,
}

impl Walk<'_, '_, '_> {
    /// A section is created once, and its relocations only after it.
    fn create(&mut self, section: CubinSection) {
        let [own, subject] =
            [section, section.key.native()].map(|section| self.linked.section_number(section));
        if !self.created[own] && (own == subject || self.created[subject]) {
            self.created[own] = true;
            self.found.events.push(Event::Section(section));
        }
    }

    fn tables(&mut self, tables: &[Table]) {
        tables.iter().for_each(|&table| self.create(Key::Table(table).native()));
    }

    fn absorb(&mut self, found: CreationOrder) {
        for event in found.events {
            match event {
                Event::Section(section) => self.create(section),
                Event::Local(_) => self.found.events.push(event),
            }
        }
        self.found.globals.extend(found.globals);
    }

    /// The sections that no object brought.
    fn made_by_the_link(&mut self, workers: &Workers) {
        let (linked, analysis) = (self.linked, self.linked.analysis);
        let merged = (0..linked.memory.merged.sections.len() as u32).map(Key::Merged);
        let bank = |&position: &usize| Key::Own(analysis.alive.kernels[position], Part::Literals);
        let banks = linked.memory.literals.created.iter().map(bank);
        // The kernels' parameters follow the order of their code.
        let parameters = self.found.events.iter().filter_map(|event| match *event {
            Event::Section(CubinSection {
                key: Key::Own(id, Part::Code),
                relocations: None,
                ..
            }) => analysis.alive.position(id).map(|_| Key::Own(id, Part::Parameters)),
            _ => None,
        });
        let keys: Vec<_> = merged.clone().chain(banks).chain(parameters).collect();
        let is_missing = |&table: &CubinSection| {
            !self.created[linked.section_number(table)] && linked.exists(table)
        };
        let tables = workers.map(&keys, |key| {
            [Rel, Rela, Resolved]
                .map(|table| Some(key.native().relocations(table)).filter(is_missing))
        });
        for (key, tables) in keys.into_iter().zip(tables) {
            self.create(key.native());
            tables.into_iter().flatten().for_each(|section| self.create(section));
        }

        if linked.has_mercury {
            for key in analysis.alive.ids().map(|id| Key::Own(id, Part::Code)).chain(merged) {
                if linked.exists(key.in_view(View::Mercury).relocations(Rela)) {
                    self.create(key.native().relocations(Rela));
                }
            }
        }
    }
}
