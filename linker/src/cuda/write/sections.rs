//! The sections that the output may have, and for each whether it exists, its name and its pieces.

use crate::cuda::analyse::{Analysis, outlives_layout};
use crate::cuda::place::Memory;
use crate::cuda::place::debug::PrunedSections;
use crate::cuda::place::merged::{Merged, MergedId};
use crate::cuda::place::shared::Window;
use crate::cuda::program::FunctionId;
use crate::cuda::program::roles::{Part, Role, Space, View};
use crate::cuda::relocate::fixups::RelocationTable::{self, Rel, Rela, Resolved};
use crate::cuda::relocate::fixups::{AllFixups, OutputRelocation};
use crate::cuda::symbol_kinds::{is_dynamic_shared, is_shared};
use crate::input::object::{FileId, SectionId, SymbolRef};
use gpuld_formats::cuda;
use gpuld_formats::cuda::note::Toolkit;
use gpuld_formats::elf::Place;

/// A section of which the output has one, or one for each view.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Table {
    SectionNames,
    Strings,
    Symbols,
    SymbolIndices,
    Tools,
    Target,
    Info,
    Compat,
    CallGraph,
    Prototypes,
    RelocationActions,
    SharedPool,
}

const TABLE_COUNT: usize = Table::SharedPool as usize + 1;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Key {
    Table(Table),
    Own(FunctionId, Part),
    Merged(MergedId),
}

/// A section of the output: what `key` names or, if `relocations` is set, that table of its relocations.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct CubinSection {
    pub key: Key,
    pub relocations: Option<RelocationTable>,
    pub view: View,
}

impl Key {
    pub fn native(self) -> CubinSection {
        self.in_view(View::Native)
    }

    pub fn in_view(self, view: View) -> CubinSection {
        CubinSection { key: self, relocations: None, view }
    }
}

impl CubinSection {
    pub fn relocations(self, table: RelocationTable) -> Self {
        Self { relocations: Some(table), ..self }
    }
}

/// A section's name, in parts that follow each other.
pub type Name<'a> = [&'a [u8]; 3];

/// An input section within an output section.
#[derive(Clone, Copy)]
pub struct Piece {
    pub file: FileId,
    /// The index of the native section, in either view.
    pub section: u32,
    pub offset: u64,
}

/// A finished link, which only remains to be written.
pub struct Linked<'l, 'a> {
    pub analysis: &'l Analysis<'a>,
    pub memory: &'l Memory<'a>,
    pub pruned: &'l PrunedSections,
    pub fixups: AllFixups,
    pub has_mercury: bool,
}

impl<'l, 'a> Linked<'l, 'a> {
    pub fn merged(&self, id: MergedId) -> &'l Merged<'a> {
        self.memory.merged.get(id)
    }

    /// A number for each section that one view may have, for use as an index into side tables.
    pub fn section_number(&self, section: CubinSection) -> usize {
        let first_own = TABLE_COUNT + self.memory.merged.sections.len();
        let key = match section.key {
            Key::Table(table) => table as usize,
            Key::Merged(id) => TABLE_COUNT + id as usize,
            Key::Own(id, part) => first_own + id as usize * Part::COUNT + part as usize,
        };
        key * 4 + section.relocations.map_or(0, |table| table as usize + 1)
    }

    pub fn section_count(&self) -> usize {
        self.section_number(Key::Own(self.analysis.program.function_ids().end, Part::Code).native())
    }

    /// The output section that an input section goes to. The sections of a weak function that was
    /// replaced stand for those of the winning copy, which thus takes their place in the order.
    pub fn key_of(&self, file: FileId, section: u32) -> Option<Key> {
        let Analysis { program, calls, alive, .. } = self.analysis;
        match program.role(file, section) {
            Role::Own(copy, part) if calls.was_chosen[copy as usize] || part == Part::Literals => {
                let function = if alive.contains(copy) { copy } else { program.chosen_copy(copy) };
                alive.contains(function).then_some(Key::Own(function, part))
            }
            Role::Merged(_) => {
                let id = program.object(file).section_id(section);
                Some(Key::Merged(self.memory.merged.piece_offsets.get(&id)?.section))
            }
            Role::SharedPool => Some(Key::Table(Table::SharedPool)),
            _ => None,
        }
    }

    pub fn pieces(&self, key: Key, view: View) -> impl DoubleEndedIterator<Item = Piece> {
        let Analysis { program, alive, target, .. } = self.analysis;
        let part = move |id: FunctionId, part, offset| {
            let function = program.function(id);
            Some(Piece { file: function.file, section: function.section(part)?, offset })
        };
        let (mut single, mut bank, mut merged) = (None, None, None);
        match key {
            Key::Own(id, Part::Literals) if !target.relocatable => {
                bank = Some(self.memory.literals.blocks(alive, id))
            }
            Key::Own(_, Part::Parameters) if view == View::Mercury => {}
            Key::Own(id, own @ (Part::Code | Part::Parameters | Part::Literals)) => {
                single = part(id, own, 0)
            }
            Key::Merged(id) => merged = Some(&self.merged(id).pieces),
            _ => {}
        }
        let block = move |id| part(id, Part::Literals, self.memory.literals.offsets[&id]);
        let bank = bank.into_iter().flatten().filter_map(block);
        let merged = merged.into_iter().flatten().map(move |&id: &SectionId| {
            let (object, section) = program.resolution.section(id);
            let offset = self.memory.merged.piece_offsets[&id].offset[view as usize];
            Piece { file: object.id, section: section.index(), offset }
        });
        single.into_iter().chain(bank).chain(merged)
    }

    /// The bytes of a piece, before it is patched.
    pub fn bytes(&self, piece: Piece, view: View) -> &'l [u8] {
        let Analysis { program, target, .. } = self.analysis;
        if view == View::Native {
            // From sm_100 nvlink fills switch tables from the winning copy's code, so those of
            // another copy stay zero.
            let block = |id| program.part_in(view, id, Part::Literals).map(|block| block.data());
            if let Role::Own(copy, Part::Literals) = program.role(piece.file, piece.section)
                && target.has_mercury_layout()
                && block(copy) != block(program.chosen_copy(copy))
            {
                return &[];
            }
            let id = program.object(piece.file).section_id(piece.section);
            if let Some(pruned) = self.pruned.get(&id) {
                return &pruned.bytes;
            }
        }
        program.bytes_in(view, piece.file, piece.section)
    }

    /// The relocations of a piece that the output lists in `table`.
    pub fn listed(&self, piece: Piece, view: View, table: RelocationTable) -> &[OutputRelocation] {
        self.fixups.of(view, piece.file).listed_of(piece.section, table)
    }

    /// The size of the overlaid shared variables, if their symbols are kept.
    pub fn pool_size(&self) -> u64 {
        let options = self.analysis.options;
        let end = self.memory.shared.overlaid_end();
        end.filter(|_| options.debug || options.preserve_relocs).unwrap_or(0)
    }

    /// Whether the pool of shared variables holds symbols for debuggers.
    pub fn has_pool_variables(&self) -> bool {
        self.pool_size() != 0 || (self.analysis.options.debug && self.memory.shared.has_dynamic)
    }

    /// A kernel's shared memory, unless the link is partial.
    pub fn window(&self, kernel: FunctionId) -> Option<&'l Window> {
        self.memory.shared.windows.get(self.analysis.alive.position(kernel)?)
    }

    pub fn has_image_slots(&self, key: Key) -> bool {
        let Key::Own(id, Part::Parameters) = key else { return false };
        let position = self.analysis.alive.position(id);
        position.is_some_and(|position| self.memory.images.are_in_kernel(position))
    }

    /// The table in which relocations of the link's own making are listed.
    pub fn table_for_added(&self, key: Key) -> RelocationTable {
        let is_rel = self.has_image_slots(key) && !self.analysis.target.has_mercury_layout();
        if is_rel { Rel } else { Rela }
    }

    fn has_relocations(&self, key: Key, view: View, table: RelocationTable) -> bool {
        let has_added = self.has_image_slots(key)
            || matches!(key, Key::Merged(id) if !self.merged(id).pointers.is_empty());
        let has_own = |piece| !self.listed(piece, view, table).is_empty();
        (has_added && table == self.table_for_added(key)) || self.pieces(key, view).any(has_own)
    }

    /// Whether the section has anything to hold. The tables of symbols and strings are not asked about.
    pub fn exists(&self, section: CubinSection) -> bool {
        let Analysis { program, alive, target, .. } = self.analysis;
        let CubinSection { key, relocations, view } = section;
        match (key, relocations, view) {
            // nvlink leaves an empty table where only Mercury has relocations.
            (Key::Own(..), Some(Rela), View::Native) if self.has_mercury => {
                self.has_relocations(key, view, Rela)
                    || self.has_relocations(key, View::Mercury, Rela)
            }
            (_, Some(table), _) => self.has_relocations(key, view, table),
            (Key::Own(_, Part::Shared) | Key::Table(Table::SharedPool), _, View::Mercury) => false,
            (Key::Own(_, Part::Parameters), _, View::Mercury) => self.has_image_slots(key),
            (Key::Own(id, Part::Shared), ..) if !target.relocatable => {
                self.window(id).is_some_and(|window| self.memory.shared.has_section(window))
            }
            (Key::Own(id, Part::Literals), ..) if !target.relocatable => {
                self.memory.literals.extent(alive, id).0 != 0
            }
            (Key::Own(id, part), ..) => program.part_in(view, id, part).is_some(),
            (Key::Merged(id), _, View::Mercury) => match self.merged(id) {
                merged if merged.space == Space::Debug => self
                    .pieces(key, view)
                    .any(|piece| program.section_in(view, piece.file, piece.section).is_some()),
                merged => merged.kind != cuda::SHT_GLOBAL,
            },
            (Key::Table(Table::SharedPool), ..) => {
                let shared = &self.memory.shared;
                target.relocatable || shared.needs_section(self.pool_size(), shared.pool_align)
            }
            (Key::Merged(_) | Key::Table(_), ..) => true,
        }
    }

    pub fn name(&self, section: CubinSection) -> Name<'l> {
        let [start, rest] = self.plain_name(section.key, section.view);
        let prefix: &[u8] = match (section.view, section.relocations) {
            (View::Native, None) => b"",
            (View::Native, Some(Rel)) => b".rel",
            (View::Native, Some(Rela)) => b".rela",
            (View::Native, Some(Resolved)) => b".nv.resolvedrela",
            (View::Mercury, None) if matches!(section.key, Key::Own(_, Part::Code)) => {
                b".nv.capmerc"
            }
            (View::Mercury, None) => b".nv.merc",
            (View::Mercury, Some(_)) => b".nv.merc.rela",
        };
        [prefix, start, rest]
    }

    /// The name without a view's prefix, which is what the section's symbol has.
    pub fn plain_name(&self, key: Key, view: View) -> [&'l [u8]; 2] {
        let is_native = view == View::Native;
        match key {
            Key::Own(id, part) => {
                let start: &[u8] = match part {
                    Part::Code => b".text.",
                    Part::Info => b".nv.info.",
                    Part::Shared => b".nv.shared.",
                    Part::Parameters if is_native => b".nv.constant0.",
                    Part::Parameters => b".nv.constant.entry_image_header_indices.",
                    Part::Literals if is_native => b".nv.constant2.",
                    Part::Literals => b".nv.constant.optimizer.",
                };
                [start, self.analysis.program.name(id)]
            }
            Key::Merged(id) if !is_native && self.merged(id).space == Space::Constant(3) => {
                [b".nv.constant.user", b""]
            }
            Key::Merged(id) => [&self.merged(id).name, b""],
            Key::Table(table) => [self.table_name(table), b""],
        }
    }

    fn table_name(&self, table: Table) -> &'static [u8] {
        match table {
            Table::SectionNames => b".shstrtab",
            Table::Strings => b".strtab",
            Table::Symbols => b".symtab",
            Table::SymbolIndices => b".symtab_shndx",
            Table::Tools => b".note.nv.tkinfo",
            Table::Target => self.analysis.target.note_name(),
            Table::Info => b".nv.info",
            Table::Compat => b".nv.compat",
            Table::CallGraph => b".nv.callgraph",
            Table::Prototypes => b".nv.prototype",
            Table::RelocationActions => b".nv.rel.action",
            Table::SharedPool => b".nv_debug.shared",
        }
    }
}

/// Whether a resolved symbol other than a section's is in the output.
pub fn is_kept(linked: &Linked, symbol: SymbolRef) -> bool {
    let Analysis { program, alive, target, options, .. } = linked.analysis;
    let (entry, memory) = (program.symbol(symbol), linked.memory);
    if memory.merged.moved.contains_key(&symbol) {
        return true;
    }
    let exists = match program.home(symbol) {
        Some(Role::Own(kernel, Part::Shared)) if !target.relocatable => {
            alive.contains(program.chosen_copy(kernel))
        }
        Some(Role::Own(owner, _)) => alive.contains(owner),
        Some(Role::Merged(_)) => {
            memory.merged_offset(linked.analysis, View::Native, symbol).is_some()
        }
        Some(home) => home == Role::SharedPool,
        None if options.debug && is_dynamic_shared(entry) => return true,
        None => {
            entry.place() != Place::Undefined
                || linked.analysis.imports(symbol)
                || (target.relocatable && entry.is_local() && !entry.name().is_empty())
        }
    };
    let is_wanted = if is_shared(entry) {
        let offset = memory.shared.variable(symbol).and_then(|variable| variable.offset);
        (options.debug || options.preserve_relocs) && offset.is_some()
    } else {
        (options.preserve_relocs || entry.other().0 & cuda::STO_INTERNAL == 0)
            && outlives_layout(linked.analysis, symbol)
    };
    exists && (target.relocatable || is_wanted)
}

/// From CUDA 13.5, a shared variable that has moved into its only kernel's section turns local.
/// Before sm_100 it keeps its place among the globals all the same.
pub fn is_made_local(linked: &Linked, symbol: SymbolRef) -> bool {
    linked.analysis.program.home(symbol) == Some(Role::SharedPool)
        && linked.analysis.target.is_at_least(Toolkit::CUDA_13_5)
        && linked.memory.shared.variable(symbol).is_some_and(|variable| !variable.is_overlaid)
}
