//! The contents of the tables that the link writes: attributes, the call graph and relocations.

use super::entries::{call_graph, module_records};
use super::outline::Outline;
use super::sections::{Key, Linked, Piece};
use crate::cuda::analyse::calls::{Entry, Subject};
use crate::cuda::analyse::resources::{self, Inherited, Needs};
use crate::cuda::place::banks;
use crate::cuda::place::merged::Pointee;
use crate::cuda::program::FunctionId;
use crate::cuda::program::roles::{Part, View};
use crate::cuda::relocate::fixups::RelocationTable::{self, Rel};
use crate::input::object::{FileId, SymbolRef};
use gpuld_formats::cuda::nvinfo::{self, Record};
use gpuld_formats::cuda::{self, callgraph, reloc};

/// Few functions have more attributes.
const USUAL_RECORDS: usize = 32;

/// The attributes of machine code that its Mercury twin lacks.
const NATIVE_ONLY: [u8; 5] = [
    nvinfo::CBANK_PARAM_SIZE,
    nvinfo::PARAM_CBANK,
    nvinfo::SW_WAR,
    nvinfo::NVSAL_SW_WAR,
    nvinfo::PREEXIT_USED,
];

pub struct Tables<'t, 'l, 'a> {
    pub linked: &'t Linked<'l, 'a>,
    pub outline: &'t Outline,
}

impl Tables<'_, '_, '_> {
    fn index(&self, symbol: SymbolRef) -> u32 {
        self.outline.symbol_index(self.linked, symbol)
    }

    fn needs(&self, function: FunctionId) -> Option<&Needs> {
        let analysis = self.linked.analysis;
        analysis
            .alive
            .position(function)
            .filter(|_| !analysis.target.relocatable)
            .map(|position| &analysis.resources.kernels[position])
    }

    /// Appends a record with the output's symbol indices.
    fn translate(&self, file: FileId, record: Record, out: &mut Vec<u8>) {
        let payload = out.len() + 4;
        record.write(out);
        for (word, index) in out[payload..]
            .as_chunks_mut()
            .0
            .iter_mut()
            .zip(record.words().take(record.symbol_words()))
        {
            *word = self.index(SymbolRef { file, index }).to_le_bytes();
        }
    }

    /// `.nv.info`. Like all of nvlink's lists it comes out reversed.
    pub fn module_info(&self, view: View) -> Vec<u8> {
        let (program, alive) = (&self.linked.analysis.program, &self.linked.analysis.alive);
        let mut out = Vec::new();
        let mut per_cta_memory = None;
        for (object, unit) in program.objects().rev() {
            for record in module_records(self.linked, view, object, unit).into_iter().rev() {
                if record.attribute == nvinfo::MIN_PER_CTA_MEMORY_SIZE {
                    per_cta_memory = per_cta_memory.max(Some(record.number()));
                    continue;
                }
                let subject =
                    record.words().next().filter(|_| record.attribute == nvinfo::REGCOUNT);
                let subject = subject.map(|index| SymbolRef { file: object.id, index });
                match subject
                    .and_then(|symbol| Some((symbol, self.needs(program.function_at(symbol)?)?)))
                {
                    Some((kernel, needs)) => nvinfo::write_words(
                        &mut out,
                        nvinfo::REGCOUNT,
                        &[self.index(kernel), needs.registers],
                    ),
                    None => self.translate(object.id, record, &mut out),
                }
            }
        }
        let stack = |&kernel: &FunctionId| {
            Some([self.index(program.symbol_of(kernel)), self.needs(kernel)?.stack])
        };
        let mut stacks: Vec<_> = alive.kernels.iter().filter_map(stack).collect();
        stacks.sort_unstable();
        stacks
            .iter()
            .for_each(|words| nvinfo::write_words(&mut out, nvinfo::MIN_STACK_SIZE, words));
        nvinfo::write_words(&mut out, nvinfo::MIN_PER_CTA_MEMORY_SIZE, per_cta_memory.as_slice());
        out
    }

    /// `.nv.info.FUNCTION`: the function's own records and then, for a kernel, what it inherits.
    pub fn function_info(&self, view: View, function: FunctionId, out: &mut Vec<u8>) {
        let (program, target) = (&self.linked.analysis.program, &self.linked.analysis.target);
        let (file, needs) = (program.function(function).file, self.needs(function));
        let old_barriers =
            Some(program.function(function).old_barriers).filter(|&count| count != 0);
        let converted = old_barriers.map(|count| Inherited {
            attribute: nvinfo::NUM_BARRIERS,
            format: nvinfo::FORMAT_BYTE,
            value: count.into(),
        });
        let inherited = needs.map_or(converted.as_slice(), |needs| &needs.inherited).iter();
        // From sm_100, what only machine code has is added after the link.
        let is_late = |attribute| target.has_mercury_layout() && NATIVE_ONLY.contains(&attribute);
        let inherited = inherited.filter(|raised| {
            (raised.attribute != nvinfo::NUM_BARRIERS || target.note.is_some())
                && (view == View::Native || !is_late(raised.attribute))
        });
        let languages = needs.map_or(&[][..], |needs| &needs.languages);
        let mut own = Vec::with_capacity(USUAL_RECORDS);
        own.extend(program.attributes(view, function));
        let own_externs = own
            .iter()
            .filter(|record| record.attribute == nvinfo::EXTERNS)
            .flat_map(|&record| resources::externs(program, file, record));
        let inherits_externs = needs.is_some_and(|needs| needs.externs.len() > own_externs.count());
        let write_own = |record: Record, out: &mut Vec<u8>| match (
            record.attribute,
            inherited.clone().find(|raised| raised.attribute == record.attribute),
        ) {
            (_, Some(raised)) => write_inherited(raised, out),
            (nvinfo::LANGUAGE, _) if needs.is_some() => write_languages(record, languages, out),
            (nvinfo::EXTERNS, _) if !inherits_externs => self.own_externs(file, record, out),
            (nvinfo::EXTERNS | nvinfo::AT_ENTRY_FRAGMENTS, _) if !target.relocatable => {}
            _ => self.translate(file, record, out),
        };
        let lacks = |attribute| own.iter().all(|record| record.attribute != attribute);
        for &record in own.iter().rev().filter(|record| !is_late(record.attribute)) {
            write_own(record, out);
        }
        for raised in inherited.clone().filter(|raised| lacks(raised.attribute)) {
            write_inherited(raised, out);
        }
        if lacks(nvinfo::LANGUAGE) {
            nvinfo::write_words(out, nvinfo::LANGUAGE, languages);
        }
        if let Some(needs) = needs {
            let mut externs: Vec<_> = needs
                .externs
                .iter()
                .map(|&symbol| self.index(symbol))
                .filter(|&index| index != 0)
                .collect();
            externs.sort_unstable_by(|a, b| b.cmp(a));
            nvinfo::write_words(
                out,
                nvinfo::EXTERNS,
                if inherits_externs { &externs } else { &[] },
            );
            nvinfo::write_words(out, nvinfo::AT_ENTRY_FRAGMENTS, &needs.entry_fragments);
        }
        for &record in own.iter().filter(|record| is_late(record.attribute)) {
            write_own(record, out);
        }
        if view == View::Native
            && target.arch.sm == 107
            && !target.relocatable
            && lacks(nvinfo::ADDED_FOR_SM_107)
        {
            Record::immediate(nvinfo::FORMAT_BYTE, nvinfo::ADDED_FOR_SM_107, 0).write(out);
        }
        if view == View::Native
            && target.has_mercury_layout()
            && self.linked.has_image_slots(Key::Own(function, Part::Parameters))
        {
            for bank in [nvinfo::BINDLESS_TEXTURE_BANK, nvinfo::BINDLESS_SURFACE_BANK] {
                Record::immediate(nvinfo::FORMAT_BYTE, bank, 0).write(out);
            }
        }
    }

    /// Cuts a function's list of undefined symbols down to those that still are.
    fn own_externs(&self, file: FileId, record: Record, out: &mut Vec<u8>) {
        let symbols = resources::externs(&self.linked.analysis.program, file, record);
        let externs: Vec<_> =
            symbols.map(|symbol| self.index(symbol)).filter(|&index| index != 0).collect();
        nvinfo::write_words(out, nvinfo::EXTERNS, &externs);
    }

    pub fn call_graph(&self) -> Vec<u8> {
        let mut entries = call_graph(self.linked).into_iter().peekable();
        let mut out = Vec::new();
        for part in callgraph::Part::ALL {
            callgraph::write_pair(&mut out, part.marker());
            while let Some(Entry { from, to, .. }) = entries.next_if(|entry| entry.part == part) {
                let to = match to {
                    Subject::Function(symbol) => self.index(symbol),
                    Subject::Prototype(prototype) => self.outline.prototypes[prototype as usize],
                };
                callgraph::write_pair(&mut out, [self.index(from), to]);
            }
        }
        out
    }

    pub fn prototype_table(&self, listed: &[(SymbolRef, u32)]) -> Vec<u8> {
        let mut out = Vec::new();
        for &(symbol, prototype) in listed {
            callgraph::write_pair(
                &mut out,
                [self.index(symbol), self.outline.prototypes[prototype as usize]],
            );
        }
        out
    }

    /// How many entries [`relocations`](Self::relocations) writes.
    pub fn relocation_count(&self, key: Key, view: View, table: RelocationTable) -> usize {
        let own = |piece: Piece| self.linked.fixups.of(view, piece.file).listed_of(piece.section);
        let mut count = self
            .linked
            .pieces(key, view)
            .flat_map(own)
            .filter(|listed| listed.table == table)
            .count();
        if table == self.linked.table_for_added(key) {
            self.added_relocations(key, view, |_, _, _, _| count += 1);
        }
        count
    }

    pub fn relocations(&self, key: Key, view: View, table: RelocationTable, out: &mut Vec<u8>) {
        let mut write = |offset: u64, kind: u32, symbol: u32, addend: i64| {
            out.extend(
                [offset, u64::from(symbol) << 32 | u64::from(kind)]
                    .map(u64::to_le_bytes)
                    .as_flattened(),
            );
            out.extend(&addend.to_le_bytes()[..if table == Rel { 0 } else { 8 }]);
        };
        for piece in self.linked.pieces(key, view).rev() {
            for listed in self
                .linked
                .fixups
                .of(view, piece.file)
                .listed_of(piece.section)
                .iter()
                .rev()
                .filter(|listed| listed.table == table)
            {
                let symbol = self.index(SymbolRef { file: piece.file, index: listed.symbol });
                write(piece.offset + u64::from(listed.offset), listed.kind, symbol, listed.addend);
            }
        }
        if table == self.linked.table_for_added(key) {
            let in_view = |kind| if view == View::Native { kind } else { reloc::in_mercury(kind) };
            self.added_relocations(key, view, |offset, kind, symbol, addend| {
                write(offset, in_view(kind), symbol, addend)
            });
        }
    }

    fn added_relocations(&self, key: Key, view: View, mut write: impl FnMut(u64, u32, u32, i64)) {
        let memory = self.linked.memory;
        if let Key::Merged(id) = key {
            for pointer in &memory.merged.get(id).pointers {
                let symbol = match pointer.target {
                    Pointee::Input(symbol) => self.index(symbol),
                    Pointee::Added(index) => self.outline.added_symbol_index(index),
                };
                write(pointer.offset, reloc::ABS64, symbol, pointer.addend as i64);
            }
        } else if self.linked.has_image_slots(key) {
            for (slot, &symbol) in memory.images.references.iter().enumerate().rev() {
                let kind = match self.linked.analysis.program.symbol(symbol).kind() {
                    cuda::STT_TEXTURE => reloc::TEXTURE_HEADER,
                    cuda::STT_SAMPLER => reloc::SAMPLER_HEADER,
                    _ => reloc::SURFACE_HEADER,
                };
                write(
                    memory.images.start_in(view) + slot as u64 * banks::SLOT_SIZE,
                    kind,
                    self.index(symbol),
                    0,
                );
            }
        }
    }
}

fn write_inherited(&Inherited { attribute, format, value }: &Inherited, out: &mut Vec<u8>) {
    match format {
        nvinfo::FORMAT_SIZED => nvinfo::write_words(out, attribute, &[value]),
        _ => Record::immediate(format, attribute, value.try_into().unwrap_or(u16::MAX)).write(out),
    }
}

/// A kernel's own languages, and then the others of its callees.
fn write_languages(own: Record, all: &[u32], out: &mut Vec<u8>) {
    let others = all.iter().copied().filter(|&language| own.words().all(|word| word != language));
    nvinfo::write_words(out, nvinfo::LANGUAGE, &Vec::from_iter(own.words().chain(others)));
}
