//! The order in which nvlink creates sections and symbols, which is the order of its tables.
//!
//! The driver is closed, so we cannot know that it does not care. For each object nvlink takes the
//! functions, then the variables, then the sections of data, then the rest. Some of
//! what it creates stays empty and leaves only its name behind.

use super::Analysis;
use super::check::is_dynamic_shared;
use super::relocate::Listing;
use super::scan::{Part, Role, View};
use super::slot::{Key, Linked, Slot, Table};
use super::symbols;
use crate::object::{Object, SymbolRef};
use gpuld_formats::cuda;
use gpuld_formats::elf::{Place, Relocations, Section, Symbol};
use object::elf;

#[derive(Clone, Copy)]
pub enum Event {
    Section(Slot),
    /// A local symbol or a weak definition.
    Local(SymbolRef),
}

pub struct Encounters {
    pub events: Vec<Event>,
    pub globals: Vec<SymbolRef>,
}

pub fn walk(linked: &Linked) -> Encounters {
    let target = &linked.analysis.target;
    let mut walk = Walk {
        linked,
        created: vec![false; linked.slot_count()],
        events: Vec::new(),
        globals: Vec::new(),
    };
    walk.tables(&[Table::SectionNames, Table::Strings, Table::Symbols, Table::SymbolIndices]);
    walk.tables(if target.note.is_some() { &[Table::Tools, Table::Target] } else { &[] });
    walk.tables(&[Table::Info]);
    walk.tables(if target.is_cuda_13() && target.arch.sm >= 90 { &[Table::Compat] } else { &[] });
    linked.analysis.program.resolution.objects.iter().for_each(|object| walk.object(object));
    walk.tables(&[Table::CallGraph, Table::Prototypes]);
    walk.made_by_the_link();
    walk.tables(if target.has_mercury_layout() || target.relocatable {
        &[]
    } else {
        &[Table::RelocationActions]
    });
    Encounters { events: walk.events, globals: walk.globals }
}

struct Walk<'w, 'l, 'a> {
    linked: &'w Linked<'l, 'a>,
    /// By slot number.
    created: Vec<bool>,
    events: Vec<Event>,
    globals: Vec<SymbolRef>,
}

impl Walk<'_, '_, '_> {
    fn create(&mut self, slot: Slot) {
        if !std::mem::replace(&mut self.created[self.linked.slot_number(slot)], true) {
            self.events.push(Event::Section(slot));
        }
    }

    fn tables(&mut self, tables: &[Table]) {
        tables.iter().for_each(|&table| self.create(Key::Table(table).native()));
    }

    fn object(&mut self, object: &Object) {
        let is_function = |symbol: &Symbol| symbol.kind() == elf::STT_FUNC;
        let mut has_stray = !self.linked.analysis.has_stray_symbols();
        for symbol in object.symbols.iter().filter(is_function) {
            if !has_stray && self.is_still_undefined(object, symbol) {
                has_stray = true;
                self.events.push(Event::Local(SymbolRef { file: object.id, index: 0 }));
            }
            self.symbol(object, symbol);
            if let Some(Key::Own(function, _)) = self.section_of(object, symbol)
                && self.linked.analysis.program.function(function).is_kernel
            {
                [Part::Info, Part::Shared]
                    .into_iter()
                    .for_each(|part| self.create(Key::Own(function, part).native()));
            }
        }
        let is_section = |symbol: &Symbol| symbol.kind() == elf::STT_SECTION;
        for symbol in object.symbols.iter().skip(1).filter(|it| !is_function(it) && !is_section(it))
        {
            if symbol.place() == Place::Undefined && is_dynamic_shared(symbol) {
                self.tables(&[Table::SharedPool]);
            }
            self.section_of(object, symbol);
            self.symbol(object, symbol);
        }
        let has_data =
            |section: &Section| section.has(elf::SHF_ALLOC) || section.kind() == elf::SHT_PROGBITS;
        object
            .elf
            .sections()
            .filter(has_data)
            .for_each(|section| _ = self.section(object, section.index()));
        for section in object.elf.sections().skip(1) {
            match section.kind() {
                elf::SHT_REL | elf::SHT_RELA => self.relocations(object, section),
                cuda::SHT_COMPAT => self.tables(&[Table::Compat]),
                _ => _ = self.section(object, section.index()),
            }
        }
    }

    fn is_still_undefined(&self, object: &Object, symbol: Symbol) -> bool {
        let mention = SymbolRef { file: object.id, index: symbol.index() };
        symbol.place() == Place::Undefined
            && self.linked.analysis.program.first_mention(mention) == mention
    }

    fn symbol(&mut self, object: &Object, symbol: Symbol) {
        let program = &self.linked.analysis.program;
        let mention = SymbolRef { file: object.id, index: symbol.index() };
        let winner = program.winner(mention);
        if program.first_mention(mention) == mention && symbols::is_kept(self.linked, winner) {
            match program.is_listed_as_global(mention) {
                true => self.globals.push(winner),
                false => self.events.push(Event::Local(winner)),
            }
        }
    }

    fn section_of(&mut self, object: &Object, symbol: Symbol) -> Option<Key> {
        let Place::Section(index) = symbol.place() else { return None };
        let Analysis { program, calls, .. } = self.linked.analysis;
        let is_rejected = matches!(program.role(object.id, index), Role::Own(copy, _) if !calls.was_chosen[copy as usize]);
        if is_rejected {
            return None;
        }
        self.section(object, index)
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
                [key.native(), key.native().listing(Listing::Rel)]
                    .into_iter()
                    .for_each(|it| self.create(it))
            }
            _ => self.create(key.native()),
        }
        Some(key)
    }

    fn relocations(&mut self, object: &Object, table: Section) {
        let Some(slot) = self.linked.key_of(object.id, table.info()).map(Key::native) else {
            return;
        };
        if !self.created[self.linked.slot_number(slot)] {
            return;
        }
        let is_rel = table.kind() == elf::SHT_REL;
        self.create(slot.listing(if is_rel { Listing::Rel } else { Listing::Rela }));
        if self.linked.analysis.options.preserve_relocs {
            self.create(slot.listing(Listing::Resolved));
        }
        if Relocations::unchecked(table)
            .is_ok_and(|entries| entries.iter().any(|it| it.addend == Some(0)))
        {
            self.create(slot.listing(Listing::Rel));
        }
    }

    /// The sections that no object brought.
    fn made_by_the_link(&mut self) {
        let (linked, analysis) = (self.linked, self.linked.analysis);
        let merged = (0..linked.memory.merged.sections.len() as u32).map(Key::Merged);
        let banks = linked
            .memory
            .literals
            .created
            .iter()
            .map(|&position| Key::Own(analysis.alive.kernels[position], Part::Literals));
        let parameters =
            analysis.alive.kernels.iter().map(|&kernel| Key::Own(kernel, Part::Parameters));
        for key in merged.chain(banks).chain(parameters) {
            self.create(key.native());
            for slot in [Listing::Rel, Listing::Rela, Listing::Resolved]
                .map(|listing| key.native().listing(listing))
            {
                if !self.created[linked.slot_number(slot)] && linked.exists(slot) {
                    self.create(slot);
                }
            }
        }

        if linked.has_mercury {
            let code = analysis
                .program
                .function_ids()
                .filter(|&id| analysis.alive.contains(id))
                .map(|id| Key::Own(id, Part::Code));
            let tables =
                code.chain((0..linked.memory.merged.sections.len() as u32).map(Key::Merged));
            let with_relocations = tables
                .filter(|key| linked.exists(key.in_view(View::Mercury).listing(Listing::Rela)));
            with_relocations.for_each(|key| self.create(key.native().listing(Listing::Rela)));
        }
    }
}
