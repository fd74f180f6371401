//! The contents of the tables that the link writes: attributes, the call graph and relocations.

use super::entries::{call_graph, module_records};
use super::outline::Outline;
use super::sections::{Key, Linked};
use crate::cuda::analyse::calls::{Entry, Subject};
use crate::cuda::analyse::resources::{self, Inherited, Needs};
use crate::cuda::attributes;
use crate::cuda::place::banks::SLOT_SIZE;
use crate::cuda::place::merged::Pointee;
use crate::cuda::program::FunctionId;
use crate::cuda::program::roles::{Part, View};
use crate::cuda::relocate::fixups::RelocationTable::{self, Rel};
use crate::input::object::{FileId, SymbolRef};
use gpuld_formats::cuda::nvinfo::{self, FORMAT_BYTE, Record};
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
        let position =
            analysis.alive.position(function).filter(|_| !analysis.target.relocatable)?;
        Some(&analysis.resources.kernels[position])
    }

    /// Appends a record with the output's symbol indices.
    fn translate(&self, file: FileId, record: Record, out: &mut Vec<u8>) {
        let payload = out.len() + 4;
        record.write(out);
        let (words, _) = out[payload..].as_chunks_mut();
        for (word, index) in words.iter_mut().zip(attributes::symbols(record)) {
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
                let subject =
                    record.words().next().map(|index| SymbolRef { file: object.id, index });
                if record.attribute == nvinfo::MIN_PER_CTA_MEMORY_SIZE {
                    per_cta_memory = per_cta_memory.max(Some(record.number()));
                } else if let (nvinfo::REGCOUNT, Some(kernel)) = (record.attribute, subject)
                    && let Some(needs) = program.function_at(kernel).and_then(|id| self.needs(id))
                {
                    let words = [self.index(kernel), needs.registers];
                    nvinfo::write_words(&mut out, nvinfo::REGCOUNT, &words);
                } else {
                    self.translate(object.id, record, &mut out);
                }
            }
        }
        let stack = |&kernel: &FunctionId| {
            Some([self.index(program.symbol_of(kernel)), self.needs(kernel)?.stack])
        };
        let mut stacks: Vec<_> = alive.kernels.iter().filter_map(stack).collect();
        stacks.sort_unstable();
        for words in &stacks {
            nvinfo::write_words(&mut out, nvinfo::MIN_STACK_SIZE, words);
        }
        nvinfo::write_words(&mut out, nvinfo::MIN_PER_CTA_MEMORY_SIZE, per_cta_memory.as_slice());
        out
    }

    /// `.nv.info.FUNCTION`: the function's own records and then, for a kernel, what it inherits.
    pub fn function_info(&self, view: View, function: FunctionId, out: &mut Vec<u8>) {
        let (program, target) = (&self.linked.analysis.program, &self.linked.analysis.target);
        let (file, needs) = (program.function(function).file, self.needs(function));
        let is_late = |attribute| self.is_late(attribute);
        let inherited = self.inherited(view, function);
        let languages = needs.map_or(&[][..], |needs| &needs.languages);
        let mut own = Vec::with_capacity(USUAL_RECORDS);
        own.extend(program.attributes(view, function));
        let own_externs = own
            .iter()
            .filter(|record| record.attribute == nvinfo::EXTERNS)
            .flat_map(|&record| resources::externs(program, file, record));
        let inherits_externs = needs.is_some_and(|needs| needs.externs.len() > own_externs.count());
        let lacks = |attribute| own.iter().all(|record| record.attribute != attribute);
        // From CUDA 13, a kernel's entry fragments move behind its other records.
        let fragments = needs.map_or(&[][..], |needs| &needs.entry_fragments);
        let fragments_stay_in_place =
            !fragments.is_empty() && !target.is_cuda_13() && !lacks(nvinfo::AT_ENTRY_FRAGMENTS);
        let write_own = |record: Record, out: &mut Vec<u8>| {
            let raised = inherited.clone().find(|raised| raised.attribute == record.attribute);
            match (record.attribute, raised) {
                (_, Some(raised)) => write_inherited(raised, out),
                (nvinfo::LANGUAGE, _) if needs.is_some() => write_languages(record, languages, out),
                (nvinfo::EXTERNS, _) if !inherits_externs => {
                    // The function's list of undefined symbols, without those that the link has found.
                    let externs = self.kept_indices(resources::externs(program, file, record));
                    nvinfo::write_words(out, nvinfo::EXTERNS, &externs);
                }
                (nvinfo::AT_ENTRY_FRAGMENTS, _) if fragments_stay_in_place => {
                    nvinfo::write_words(out, nvinfo::AT_ENTRY_FRAGMENTS, fragments);
                }
                (nvinfo::EXTERNS | nvinfo::AT_ENTRY_FRAGMENTS, _) if !target.relocatable => {}
                _ => self.translate(file, record, out),
            }
        };
        for &record in own.iter().rev().filter(|record| !is_late(record.attribute)) {
            write_own(record, out);
        }
        for raised in inherited.clone().filter(|raised| lacks(raised.attribute)) {
            write_inherited(raised, out);
        }
        if lacks(nvinfo::LANGUAGE) {
            nvinfo::write_words(out, nvinfo::LANGUAGE, languages);
        }
        if let Some(needs) = needs.filter(|_| inherits_externs) {
            let mut externs = self.kept_indices(needs.externs.iter().copied());
            externs.sort_unstable_by(|a, b| b.cmp(a));
            nvinfo::write_words(out, nvinfo::EXTERNS, &externs);
        }
        if !fragments_stay_in_place {
            nvinfo::write_words(out, nvinfo::AT_ENTRY_FRAGMENTS, fragments);
        }
        for &record in own.iter().filter(|record| is_late(record.attribute)) {
            write_own(record, out);
        }
        if view == View::Native {
            self.target_records(function, lacks, out);
        }
    }

    /// From sm_100, nvlink adds the attributes that only machine code has after all the others.
    fn is_late(&self, attribute: u8) -> bool {
        self.linked.analysis.target.has_mercury_layout() && NATIVE_ONLY.contains(&attribute)
    }

    /// The records that replace a function's own or are added to them. A kernel gets them from its
    /// callees. Any other function gets one only for a barrier count that ABI 7 kept in its flags.
    fn inherited(
        &self,
        view: View,
        function: FunctionId,
    ) -> impl Iterator<Item = Inherited> + Clone {
        let (analysis, needs) = (self.linked.analysis, self.needs(function));
        let value = analysis.program.function(function).old_barriers.into();
        let barriers = Inherited { attribute: nvinfo::NUM_BARRIERS, format: FORMAT_BYTE, value };
        let converted = (needs.is_none() && value != 0).then_some(barriers);
        let of_callees = needs.map_or(&[][..], |needs| &needs.inherited);
        of_callees.iter().copied().chain(converted).filter(move |raised| {
            (raised.attribute != nvinfo::NUM_BARRIERS || analysis.target.note.is_some())
                && (view == View::Native || !self.is_late(raised.attribute))
        })
    }

    /// Appends the records that nvlink adds to a function's machine code on some targets.
    fn target_records(&self, function: FunctionId, lacks: impl Fn(u8) -> bool, out: &mut Vec<u8>) {
        let (linked, target) = (self.linked, &self.linked.analysis.target);
        let mut add = |attribute| Record::immediate(FORMAT_BYTE, attribute, 0).write(out);
        if target.arch.sm == 107 && !target.relocatable && lacks(nvinfo::ADDED_FOR_SM_107) {
            add(nvinfo::ADDED_FOR_SM_107);
        }
        if target.has_mercury_layout()
            && linked.has_image_slots(Key::Own(function, Part::Parameters))
        {
            add(nvinfo::BINDLESS_TEXTURE_BANK);
            add(nvinfo::BINDLESS_SURFACE_BANK);
        }
    }

    /// The output's indices for those of `symbols` that it keeps.
    fn kept_indices(&self, symbols: impl Iterator<Item = SymbolRef>) -> Vec<u32> {
        symbols.map(|symbol| self.index(symbol)).filter(|&index| index != 0).collect()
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
            let prototype = self.outline.prototypes[prototype as usize];
            callgraph::write_pair(&mut out, [self.index(symbol), prototype]);
        }
        out
    }

    /// How many entries [`relocations`](Self::relocations) writes.
    pub fn relocation_count(&self, key: Key, view: View, table: RelocationTable) -> usize {
        let own = |piece| self.linked.listed(piece, view, table).len();
        let mut count = self.linked.pieces(key, view).map(own).sum();
        if table == self.linked.table_for_added(key) {
            self.added_relocations(key, view, |_, _, _, _| count += 1);
        }
        count
    }

    pub fn relocations(&self, key: Key, view: View, table: RelocationTable, out: &mut Vec<u8>) {
        let mut write = |offset: u64, kind: u32, symbol: u32, addend: i64| {
            let info = u64::from(symbol) << 32 | u64::from(kind);
            out.extend_from_slice([offset, info].map(u64::to_le_bytes).as_flattened());
            if table != Rel {
                out.extend_from_slice(&addend.to_le_bytes());
            }
        };
        for piece in self.linked.pieces(key, view).rev() {
            for listed in self.linked.listed(piece, view, table).iter().rev() {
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
                let offset = memory.images.start_in(view) + slot as u64 * SLOT_SIZE;
                write(offset, kind, self.index(symbol), 0);
            }
        }
    }
}

fn write_inherited(Inherited { attribute, format, value }: Inherited, out: &mut Vec<u8>) {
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
