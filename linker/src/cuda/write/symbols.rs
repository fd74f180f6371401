//! Which symbols the output keeps, and their entries in either view's table.

use super::outline::{Outline, OutputSymbol};
use super::sections::{Key, Linked, Table, is_made_local};
use crate::cuda::analyse::Analysis;
use crate::cuda::place::merged::{MergedOffset, SymbolValue};
use crate::cuda::program::roles::{Part, Role, View};
use crate::cuda::symbol_kinds::is_dynamic_shared;
use crate::input::object::SymbolRef;
use crate::resolve::Location;
use gpuld_formats::cuda;
use gpuld_formats::elf::Place;
use object::elf::{self, SymbolBind, SymbolType};

pub const ENTRY_SIZE: u64 = 24;

struct Entry {
    binding: SymbolBind,
    kind: SymbolType,
    other: u8,
    place: Place,
    value: u64,
    size: u64,
}

/// The table of symbols, and that of their section indices, for files with too many sections.
pub struct SymbolTables {
    pub symbols: Vec<u8>,
    pub indices: Vec<u8>,
    /// One past the last local symbol.
    pub locals_end: u32,
}

pub fn write(linked: &Linked, outline: &Outline, view: View) -> SymbolTables {
    let count =
        if view == View::Native { outline.symbols.len() } else { outline.mercury_symbol_count };
    let mut tables =
        SymbolTables { symbols: vec![0; ENTRY_SIZE as usize], indices: vec![0; 4], locals_end: 1 };
    tables.symbols.reserve(count * ENTRY_SIZE as usize);
    let counts_late_locals = linked.analysis.target.is_cuda_13();
    let writer = Writer { linked, outline, view };
    for (index, &(symbol, names)) in (1..).zip(&outline.symbols[..count]) {
        let Entry { binding, kind, other, place, value, size } = writer.entry(symbol);
        let is_local =
            matches!(symbol, OutputSymbol::Input(symbol) if is_made_local(linked, symbol));
        let shown_binding = if is_local { elf::STB_LOCAL } else { binding };
        let (short, long) = match place {
            Place::Section(index) if index < elf::SHN_LORESERVE.into() => (index as u16, index),
            Place::Section(index) => (elf::SHN_XINDEX.0, index),
            Place::Absolute => (elf::SHN_ABS.0, 0),
            Place::Common => (elf::SHN_COMMON.0, 0),
            Place::Undefined | Place::Special(_) => (0, 0),
        };
        let [low, high] = short.to_le_bytes();
        tables.symbols.extend(names[view as usize].to_le_bytes());
        tables.symbols.extend([shown_binding.0 << 4 | kind.0, other, low, high]);
        tables.symbols.extend([value, size].map(u64::to_le_bytes).as_flattened());
        tables.indices.extend(long.to_le_bytes());
        let binding = if linked.has_mercury { shown_binding } else { binding };
        let counts = counts_late_locals || index as usize <= outline.mercury_symbol_count;
        if binding == elf::STB_LOCAL && counts {
            tables.locals_end = index + 1;
        }
    }
    tables
}

struct Writer<'w, 'l, 'a> {
    linked: &'w Linked<'l, 'a>,
    outline: &'w Outline,
    view: View,
}

impl Writer<'_, '_, '_> {
    fn section(&self, key: Key) -> Place {
        match self.outline.section_index(self.linked, key.in_view(self.view)) {
            0 => Place::Absolute,
            index => Place::Section(index),
        }
    }

    fn entry(&self, symbol: OutputSymbol) -> Entry {
        let entry = match symbol {
            OutputSymbol::Section(key) => {
                let (binding, kind) = (elf::STB_LOCAL, elf::STT_SECTION);
                Entry { binding, kind, other: 0, place: self.section(key), value: 0, size: 0 }
            }
            OutputSymbol::Input(symbol) if symbol.index == 0 => {
                Entry { kind: elf::STT_FUNC, ..self.input(symbol) }
            }
            OutputSymbol::Input(symbol) => self.input(symbol),
            OutputSymbol::Added(index) => {
                let added = &self.linked.memory.merged.added[index];
                let (place, value) = self.place_and_value(added.at);
                let (binding, kind) = (elf::STB_GLOBAL, cuda::STT_VARIABLE);
                Entry {
                    binding,
                    kind,
                    other: self.space_of(added.at),
                    place,
                    value,
                    size: added.size,
                }
            }
        };
        self.finish(entry)
    }

    /// A linked cubin's variables are plain objects. Mercury's and an object's keep their space.
    fn finish(&self, entry: Entry) -> Entry {
        let Analysis { target, options, .. } = self.linked.analysis;
        let is_weak_reference = entry.place == Place::Undefined && entry.binding == elf::STB_WEAK;
        if is_weak_reference && entry.other == 0 && entry.kind != elf::STT_FUNC {
            let keeps_type = target.has_mercury_layout() || target.relocatable;
            let kind = if keeps_type { cuda::STT_VARIABLE } else { elf::STT_OBJECT };
            return Entry { binding: elf::STB_GLOBAL, kind, ..entry };
        }
        if self.view == View::Mercury || target.relocatable || entry.kind != cuda::STT_VARIABLE {
            return entry;
        }
        let is_shared = entry.other & cuda::STO_SPACE == cuda::STO_SHARED;
        let is_internal = is_shared && options.preserve_relocs && !options.debug;
        let other = entry.other & !cuda::STO_SPACE | u8::from(is_internal);
        Entry { kind: elf::STT_OBJECT, other, ..entry }
    }

    fn space_of(&self, at: SymbolValue) -> u8 {
        match at {
            SymbolValue::In(place) => self.linked.merged(place.section).space.symbol_bits(),
            SymbolValue::Shared(_) => cuda::STO_SHARED,
            SymbolValue::Absolute(_) => 0,
        }
    }

    fn place_and_value(&self, at: SymbolValue) -> (Place, u64) {
        match at {
            SymbolValue::In(MergedOffset { section, offset }) => {
                (self.section(Key::Merged(section)), offset[self.view as usize])
            }
            SymbolValue::Shared(number) | SymbolValue::Absolute(number) => {
                (Place::Absolute, number)
            }
        }
    }

    fn input(&self, symbol: SymbolRef) -> Entry {
        let (Analysis { program, target, .. }, memory) = (self.linked.analysis, self.linked.memory);
        let own = program.symbol_in(self.view, symbol);
        let constant_size = memory.constant_size(self.linked.analysis, symbol);
        let (place, value) = match (memory.merged.moved.get(&symbol), program.home(symbol)) {
            (Some(&at), _) => self.place_and_value(at),
            (_, Some(Role::Merged(_))) => {
                match memory.merged_offset(self.linked.analysis, self.view, symbol) {
                    Some(place) => self.place_and_value(SymbolValue::In(place)),
                    None => (Place::Undefined, 0),
                }
            }
            (_, Some(Role::SharedPool | Role::Own(_, Part::Shared))) if !target.relocatable => {
                self.shared_variable(symbol)
            }
            (_, Some(Role::Own(owner, part))) => (self.section(Key::Own(owner, part)), own.value()),
            (_, Some(_)) => (self.section(Key::Table(Table::SharedPool)), own.value()),
            (_, None) => match program.locate(symbol) {
                Location::Common { align } => (Place::Common, align),
                _ if is_dynamic_shared(own) && !target.relocatable => {
                    let start = memory.shared.dynamic_start(symbol, None);
                    // On sm_90 nvlink moves the symbols of the pool only if it has a size.
                    let is_moved = target.has_mercury_layout() || self.linked.pool_size() != 0;
                    let reserved = if is_moved { self.reserved_shared() } else { 0 };
                    (self.section(Key::Table(Table::SharedPool)), start + reserved)
                }
                _ if is_dynamic_shared(own) => {
                    let declared = self.linked.analysis.dynamic_alignments.of(program, symbol);
                    // Every array gets 16 bytes of alignment without saying so.
                    (own.place(), if declared > 16 { declared } else { own.value() })
                }
                // nvlink's mark for a variable that has no offset yet.
                Location::Undefined
                    if own.kind() == cuda::STT_VARIABLE && own.size() != 0 && !own.is_weak() =>
                {
                    (Place::Undefined, u64::MAX)
                }
                _ => (own.place(), constant_size.unwrap_or(own.value())),
            },
        };
        let kind = if constant_size.is_some() { cuda::STT_VARIABLE } else { own.kind() };
        Entry { binding: own.binding(), kind, other: own.other().0, place, value, size: own.size() }
    }

    /// For debuggers: a shared variable lies in its kernel's section or, if overlaid, in the pool.
    fn shared_variable(&self, symbol: SymbolRef) -> (Place, u64) {
        let alive = &self.linked.analysis.alive;
        let Some(variable) = self.linked.memory.shared.variable(symbol) else {
            return (Place::Undefined, 0);
        };
        let kernel = variable.owner.or(variable.kernel.map(|position| position as usize));
        let key = match kernel.filter(|_| !variable.is_overlaid) {
            Some(position) => Key::Own(alive.kernels[position], Part::Shared),
            None => Key::Table(Table::SharedPool),
        };
        (self.section(key), variable.offset.unwrap_or(0) + self.reserved_shared())
    }

    /// Machine code's symbols count from the start of the memory that the system keeps.
    fn reserved_shared(&self) -> u64 {
        if self.view == View::Native { self.linked.analysis.target.reserved_shared() } else { 0 }
    }
}
