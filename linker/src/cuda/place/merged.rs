//! The sections that several objects add to, as the layout has left them, and the symbols that the
//! link itself places there.

use super::constructors::{Array, Bound, POINTER_SIZE};
use super::pieces::{Container, Content, GLOBAL_FLAGS, Placement, writes_bytes};
use crate::cuda::program::Program;
use crate::cuda::program::roles::{Role, Space, View};
use crate::cuda::symbol_kinds::is_reserved_shared;
use crate::input::extract::GlobalId;
use crate::input::object::{SectionId, SymbolRef};
use crate::layout::{Item, Layout, OutputId, OutputSection, PieceId};
use crate::resolve::Location;
use crate::script::ast::{Operator, SectionRule, Term};
use crate::script::eval::Anchor;
use crate::script::symbols::ScriptSymbols;
use foldhash::HashMap;
use gpuld_formats::cuda;
use object::elf::{self, SectionFlags, SectionType};
use std::borrow::Cow;
use std::ops::Range;

/// An index into [`MergedSections::sections`].
pub type MergedId = u32;

pub struct Merged<'a> {
    pub name: Cow<'a, [u8]>,
    pub space: Space,
    /// The type that it has in an object.
    pub kind: SectionType,
    pub flags: SectionFlags,
    pub align: u64,
    /// By [`View`].
    pub size: [u64; 2],
    /// In order.
    pub pieces: Vec<SectionId>,
    /// The script's fill patterns, which lie beneath the pieces, and then its data commands.
    pub fills: Vec<(Range<u64>, [u8; 4])>,
    pub data: Vec<(u64, Vec<u8>)>,
    /// Pointers that the link adds, for the driver to fill.
    pub pointers: Vec<Pointer>,
}

#[derive(Clone, Copy)]
pub struct Pointer {
    pub offset: u64,
    pub target: Pointee,
    pub addend: u64,
}

#[derive(Clone, Copy)]
pub enum Pointee {
    Input(SymbolRef),
    /// An index into [`MergedSections::added`].
    Added(usize),
}

/// A place in a merged section. Only debug sections and reserved memory differ between the views.
#[derive(Clone, Copy)]
pub struct MergedOffset {
    pub section: MergedId,
    pub offset: [u64; 2],
}

/// Where a symbol is that the link has placed or defined.
#[derive(Clone, Copy)]
pub enum SymbolValue {
    In(MergedOffset),
    Shared(u64),
    Absolute(u64),
}

/// A symbol that no object mentions.
pub struct Added<'a> {
    pub name: &'a [u8],
    pub at: SymbolValue,
    pub size: u64,
}

#[derive(Default)]
pub struct MergedSections<'a> {
    pub sections: Vec<Merged<'a>>,
    /// Where each input section went. A discarded one is not listed.
    pub piece_offsets: HashMap<SectionId, MergedOffset>,
    /// The symbols that do not lie where their object says.
    pub moved: HashMap<SymbolRef, SymbolValue>,
    pub added: Vec<Added<'a>>,
    /// By container.
    ids: Vec<Option<MergedId>>,
}

impl<'a> MergedSections<'a> {
    pub fn gather(program: &Program<'a>, placement: &Placement<'a>, arrays: &[Array]) -> Self {
        let mut merged = Self { ids: vec![None; placement.containers.len()], ..Self::default() };
        for id in placement.layout.order() {
            let section = &placement.layout[id];
            let (Some(container), Some(Container::Section(space, name))) =
                (section.space, placement.container(id))
            else {
                continue;
            };
            let has_statements =
                section.rule.is_some_and(|rule| rule.statements().next().is_some());
            if section.pieces().next().is_some() || section.size != 0 || has_statements {
                let target =
                    merged.ids[container].unwrap_or_else(|| merged.add(*space, name.clone()));
                merged.ids[container] = Some(target);
                merged.sections[target as usize].absorb(section, &placement.layout);
                for piece in section.pieces() {
                    merged.add_piece(program, placement, arrays, target, piece);
                }
            }
        }
        merged
    }

    pub fn get(&self, id: MergedId) -> &Merged<'a> {
        &self.sections[id as usize]
    }

    fn add(&mut self, space: Space, name: Cow<'a, [u8]>) -> MergedId {
        let (kind, flags) = match space {
            Space::Global if *name == *b".nv.global.init" => (cuda::SHT_GLOBAL_INIT, GLOBAL_FLAGS),
            Space::Global => (cuda::SHT_GLOBAL, GLOBAL_FLAGS),
            Space::ReservedShared => (cuda::SHT_RESERVED_SHARED, GLOBAL_FLAGS),
            Space::Constant(bank) => {
                (SectionType(cuda::SHT_CONSTANT0.0 + u32::from(bank)), elf::SHF_ALLOC)
            }
            Space::Debug => (elf::SHT_PROGBITS, SectionFlags(0)),
        };
        let (pieces, fills, data, pointers) = Default::default();
        let (align, size) = (1, [0; 2]);
        let merged =
            Merged { name, space, kind, flags, align, size, pieces, fills, data, pointers };
        self.sections.push(merged);
        self.sections.len() as MergedId - 1
    }

    fn add_piece(
        &mut self,
        program: &Program<'a>,
        placement: &Placement,
        arrays: &[Array],
        target: MergedId,
        piece: PieceId,
    ) {
        let offset = placement.layout.address(piece).unwrap_or(0);
        let merged = &mut self.sections[target as usize];
        let mut place = MergedOffset { section: target, offset: [offset; 2] };
        if placement.layout[piece].kind == cuda::SHT_GLOBAL_INIT {
            merged.kind = cuda::SHT_GLOBAL_INIT;
        }
        match placement.contents[piece.0 as usize] {
            Content::Section(id, space) => {
                let (object, section) = program.resolution.section(id);
                if let (Space::Debug, Some(twin)) =
                    (space, program.section_in(View::Mercury, object.id, section.index()))
                {
                    place.offset[1] = merged.size[1].next_multiple_of(twin.align());
                    merged.size[1] = place.offset[1] + twin.data().len() as u64;
                }
                merged.pieces.push(id);
                self.piece_offsets.insert(id, place);
            }
            Content::Common(symbol) => _ = self.moved.insert(symbol, SymbolValue::In(place)),
            Content::Array(index) => self.add_array(program, &arrays[index], place),
            Content::Code(_) | Content::SharedVariable(_) => {}
        }
    }

    fn add_array(&mut self, program: &Program<'a>, array: &Array, place: MergedOffset) {
        let (start, itself) = (place.offset[0], Pointee::Added(self.added.len()));
        let (name, size) = (array.name.as_bytes(), array.length());
        self.added.push(Added { name, at: SymbolValue::In(place), size });
        let entries = array.functions.iter().map(|&function| (Pointee::Input(function), 0));
        for (index, (target, addend)) in (0..).zip(entries.chain([(itself, 0), (itself, size)])) {
            let pointer = Pointer { offset: start + index * POINTER_SIZE, target, addend };
            self.sections[place.section as usize].pointers.push(pointer);
        }
        for (index, id) in (0..).zip(array.bounds) {
            let bound = MergedOffset { offset: [start + size + index * POINTER_SIZE; 2], ..place };
            self.define(program, id, SymbolValue::In(bound), POINTER_SIZE);
        }
    }

    fn define(&mut self, program: &Program<'a>, id: GlobalId, at: SymbolValue, size: u64) {
        match program.resolution.global(id).symbol {
            Some(symbol) => _ = self.moved.insert(symbol, at),
            None => self.added.push(Added { name: program.resolution.name(id), at, size }),
        }
    }

    /// Adds the script's symbols and the bounds of sections.
    pub fn define_symbols(
        &mut self,
        program: &Program<'a>,
        placement: &Placement,
        symbols: &ScriptSymbols,
        bounds: &[Bound],
    ) {
        let value_in = |merged: &Self, section: Option<OutputId>, number: u64| {
            let container = section.and_then(|id| placement.layout[id].space);
            let target = container.and_then(|container| merged.ids[container]);
            match (target, section.and_then(|id| placement.container(id))) {
                (Some(section), _) => {
                    SymbolValue::In(MergedOffset { section, offset: [number; 2] })
                }
                (None, Some(Container::Shared(_))) => SymbolValue::Shared(number),
                _ => SymbolValue::Absolute(number),
            }
        };
        for symbol in symbols.values() {
            let section =
                if let Anchor::Section(id) = symbol.value.anchor { Some(id) } else { None };
            self.define(program, symbol.global, value_in(self, section, symbol.value.number), 0);
        }
        for bound in bounds {
            let section = placement.layout.find(bound.section);
            let number = section.map_or(0, |id| bound.address(&placement.layout[id]));
            self.define(program, bound.symbol, value_in(self, section, number), 0);
        }
    }

    /// Places the variables of reserved shared memory, after the part that the driver has for itself.
    pub fn add_reserved_shared(&mut self, program: &Program<'a>, relocatable: bool) {
        let inputs =
            program.objects().flat_map(|(object, unit)| object.sections().zip(&unit.roles));
        for ((id, section), _) in
            inputs.filter(|&(_, &role)| role == Role::Merged(Space::ReservedShared))
        {
            let known = self.sections.iter().position(|merged| merged.name == section.name());
            let add = || self.add(Space::ReservedShared, section.name().into());
            let target = known.map_or_else(add, |index| index as MergedId);
            self.sections[target as usize].pieces.push(id);
            self.piece_offsets.insert(id, MergedOffset { section: target, offset: [0; 2] });
        }
        if !self.sections.iter().any(|merged| merged.space == Space::ReservedShared) {
            return;
        }
        let base = program.find(b".nv.reservedSmem.offset0").filter(|_| !relocatable);
        let base = base.map_or(0, |symbol| program.symbol(symbol).value() & 0xffff);
        // The most aligned come first. Such a symbol's value is its alignment.
        let mut variables = program.placed_per_kernel(is_reserved_shared);
        variables.sort_by_key(|&symbol| std::cmp::Reverse(program.symbol(symbol).value()));
        for symbol in variables {
            let Location::Section { section, offset: align } = program.locate(symbol) else {
                continue;
            };
            let Some(&MergedOffset { section, .. }) = self.piece_offsets.get(&section) else {
                continue;
            };
            let merged = &mut self.sections[section as usize];
            let offset = merged.size[1].next_multiple_of(align.max(1));
            merged.size = [base, 0].map(|base| base + offset + program.symbol(symbol).size());
            merged.align = merged.align.max(align);
            let place = MergedOffset { section, offset: [base + offset, offset] };
            self.moved.extend((!relocatable).then_some((symbol, SymbolValue::In(place))));
        }
    }
}

impl Merged<'_> {
    /// Grows to hold one of the layout's sections.
    fn absorb(&mut self, section: &OutputSection, layout: &Layout) {
        let piece_align = section.pieces().map(|piece| layout[piece].align).fold(1, u64::max);
        let rule_align = section.rule.map_or(1, largest_alignment);
        self.align = self.align.max(section.align).max(piece_align).max(rule_align);
        self.size[0] = self.size[0].max(section.end());
        if self.space != Space::Debug {
            self.size[1] = self.size[0];
        }
        if section.fill != [0; 4] {
            self.fills.push((section.address..section.end(), section.fill));
            // Variables that start as zero have no bytes to cover the pattern with.
            for id in section.pieces() {
                let piece = &layout[id];
                let is_zeroed = piece.kind == cuda::SHT_GLOBAL || piece.file.is_none();
                if let Some(start) = layout.address(id).filter(|_| is_zeroed) {
                    self.fills.push((start..start.saturating_add(piece.size), [0; 4]));
                }
            }
        }
        for item in &section.items {
            if let &Item::Data { size, offset, number, .. } = item {
                let bytes = number.to_le_bytes()[..size as usize].to_vec();
                self.data.push((section.address.wrapping_add(offset), bytes));
            }
        }
        if writes_bytes(section) && self.space == Space::Global {
            self.kind = cuda::SHT_GLOBAL_INIT;
        }
    }
}

/// `. = ALIGN(n)` aligns an offset, which aligns the address only if the whole section is aligned too.
fn largest_alignment(rule: &SectionRule) -> u64 {
    let mut largest = 1;
    for expression in rule.statements().map(|statement| statement.expression()).chain(&rule.address)
    {
        expression.walk(&mut |term| {
            if let Term::Apply(Operator::Align, operands) = term
                && let Some(&Term::Number(align)) = operands.last().map(|operand| &operand.term)
                && align.is_power_of_two()
            {
                largest = align.max(largest);
            }
        });
    }
    largest
}
