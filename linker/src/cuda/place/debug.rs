//! Debug information from sm_100 on.
//!
//! Debug sections are joined as they are, with the entries of removed functions left in place. From
//! sm_100 that holds for Mercury's only: nvlink writes the machine code's frames and line tables
//! anew, without those entries. Each function has entries of its own, so we cut them out instead.

use crate::base::workers::Workers;
use crate::cuda::analyse::live::Alive;
use crate::cuda::program::Program;
use crate::cuda::program::roles::{Role, Space};
use crate::cuda::program::scan::Unit;
use crate::input::object::{Object, SectionId, SymbolRef};
use gpuld_formats::cuda::note::Toolkit;
use gpuld_formats::cuda::reloc;
use gpuld_formats::elf::{Relocation, Section};
use std::ops::Range;

/// What stands in for an input section.
#[derive(Default)]
pub struct Pruned {
    pub bytes: Vec<u8>,
    pub relocations: Vec<Relocation>,
}

pub type PrunedSections = foldhash::HashMap<SectionId, Pruned>;

/// Whether the section has an entry for each copy of a function, which must not describe another copy.
pub fn describes_code(name: &[u8]) -> bool {
    matches!(name, b".debug_frame" | b".debug_line" | b".nv_debug_line_sass")
}

pub fn prune(program: &Program, alive: &Alive, workers: &Workers) -> PrunedSections {
    let of_object = |object: &Object| {
        let unit = program.unit(object.id);
        let is_debug =
            |section: &Section| unit.roles[section.index() as usize] == Role::Merged(Space::Debug);
        let sections =
            object.sections().filter(|(_, section)| unit.mercury.is_some() && is_debug(section));
        let pruned = sections.filter_map(|(id, section)| {
            let cut = match section.name() {
                b".debug_frame" => Cutter::frames,
                b".nv_debug_info_reg_sass" => Cutter::registers,
                name => describes_code(name).then_some(Cutter::lines)?,
            };
            let mut relocations: Vec<_> = object.relocations(section.index()).collect();
            if section.name() == b".debug_line" {
                relocations.extend(string_offset(object, unit, section));
            }
            relocations.sort_by_key(|relocation| relocation.offset);
            Some((id, cut(&Cutter { program, alive, object, bytes: section.data(), relocations })?))
        });
        pruned.collect::<Vec<_>>()
    };
    workers.map(&program.resolution.objects, of_object).into_iter().flatten().collect()
}

/// The header of a line table with inlined functions ends with the offset of their names in
/// `.debug_str`. ptxas gives that a relocation only in the Mercury twin, which has the same header.
fn string_offset(object: &Object, unit: &Unit, lines: Section) -> Option<Relocation> {
    let is_strings =
        |relocation: &Relocation| object.symbol_name(relocation.symbol) == b".debug_str";
    let twin = unit.mercury.as_ref()?.relocations(lines.index()).iter().find(is_strings)?;
    let has_own = object.relocations(lines.index()).any(|relocation| is_strings(&relocation));
    (!has_own).then_some(Relocation { kind: reloc::ABS32, ..twin })
}

/// Its methods return `None` for a section of another shape than ptxas gives it, which then stays whole.
struct Cutter<'c> {
    program: &'c Program<'c>,
    alive: &'c Alive,
    object: &'c Object<'c>,
    bytes: &'c [u8],
    /// By offset.
    relocations: Vec<Relocation>,
}

impl Cutter<'_> {
    fn relocations_in(&self, range: &Range<usize>) -> &[Relocation] {
        let position = |offset: usize| {
            self.relocations.partition_point(|relocation| relocation.offset < offset as u64)
        };
        &self.relocations[position(range.start)..position(range.end)]
    }

    /// The function that a relocation names, and whether this object's copy of it stays.
    fn function(&self, relocation: &Relocation) -> Option<(SymbolRef, bool)> {
        let symbol = SymbolRef { file: self.object.id, index: relocation.symbol };
        Some((symbol, self.alive.contains(self.program.function_at(symbol)?)))
    }

    fn copy(&self, range: Range<usize>, pruned: &mut Pruned) {
        let moved = |relocation: &Relocation| Relocation {
            offset: relocation.offset - range.start as u64 + pruned.bytes.len() as u64,
            ..*relocation
        };
        pruned.relocations.extend(self.relocations_in(&range).iter().map(moved));
        pruned.bytes.extend(&self.bytes[range]);
    }

    /// Each function has a CIE and then an FDE, in DWARF's 64-bit format.
    fn frames(&self) -> Option<Pruned> {
        const LENGTH_END: usize = 12;
        let entry = |start: usize| {
            let length = self.bytes.get(start..)?.strip_prefix(&[0xff; 4])?.first_chunk()?;
            let length = usize::try_from(u64::from_le_bytes(*length)).ok()?;
            let end = length.checked_add(start + LENGTH_END)?;
            (end <= self.bytes.len()).then_some(start..end)
        };
        let (mut pruned, mut at) = (Pruned::default(), 0);
        while at < self.bytes.len() {
            let cie = entry(at)?;
            let fde = entry(cie.end)?;
            at = fde.end;
            let (_, stays) = self
                .relocations_in(&fde)
                .iter()
                .find_map(|relocation| self.function(relocation))?;
            if stays {
                let (start, first) = (pruned.bytes.len(), pruned.relocations.len());
                let pointer = (start + cie.len() + LENGTH_END) as u64;
                self.copy(cie.start..fde.end, &mut pruned);
                pruned.relocations[first..]
                    .iter_mut()
                    .filter(|relocation| relocation.offset == pointer)
                    .for_each(|relocation| relocation.addend = Some(start as i64));
            }
        }
        pruned.relocations.reverse();
        Some(pruned)
    }

    /// `.nv_debug_info_reg_sass` has a name and a count of entries for each function. An entry is a
    /// word, a name, a word and a range of code. A removed function keeps its entries, with empty ranges.
    fn registers(&self) -> Option<Pruned> {
        let functions = self.object.symbols.iter().filter_map(|symbol| {
            let mention = SymbolRef { file: self.object.id, index: symbol.index() };
            Some((symbol.name(), self.alive.contains(self.program.function_at(mention)?)))
        });
        let stays: foldhash::HashMap<_, _> = functions.collect();
        let string_end = |at: usize| Some(at + memchr::memchr(0, self.bytes.get(at..)?)?);
        let (mut bytes, mut at) = (self.bytes.to_vec(), 0);
        while at < bytes.len() {
            let name_end = string_end(at)?;
            let stays = *stays.get(&self.bytes[at..name_end])?;
            at = name_end + 5;
            for _ in 0..u32::from_le_bytes(*self.bytes[name_end + 1..].first_chunk()?) {
                at = string_end(at + 4)? + 13;
                let range = bytes.get_mut(at - 8..at)?;
                if !stays {
                    range.fill(0);
                }
            }
        }
        Some(Pruned { bytes, relocations: self.relocations.clone() })
    }

    /// A line table is one unit. It has a sequence for each function, which starts by setting the address.
    fn lines(&self) -> Option<Pruned> {
        const SET_ADDRESS: [u8; 3] = [0, 9, 2];
        const END_SEQUENCE: [u8; 3] = [0, 1, 1];
        let length = u32::from_le_bytes(*self.bytes.first_chunk()?);
        let mut sequences = Vec::new();
        let mut end = Some(length as usize + 4).filter(|&end| end == self.bytes.len())?;
        let addresses =
            self.relocations.iter().filter(|relocation| relocation.kind != reloc::ABS32);
        for relocation in addresses.rev() {
            let operand = usize::try_from(relocation.offset).ok()?;
            let start = operand.checked_sub(SET_ADDRESS.len()).filter(|&start| start >= 4)?;
            self.bytes.get(start..end)?.strip_prefix(&SET_ADDRESS)?;
            let (symbol, stays) = self.function(relocation)?;
            sequences.extend(stays.then_some((self.program.symbol_rank(symbol), start..end)));
            end = start;
        }
        sequences.reverse();
        sequences.sort_by_key(|&(rank, _)| rank);
        let mut pruned = Pruned::default();
        self.copy(0..end, &mut pruned);
        let is_emptied = sequences.is_empty() && end < self.bytes.len();
        if is_emptied && self.program.toolkit >= Some(Toolkit::CUDA_13_5) {
            pruned.bytes.extend(END_SEQUENCE);
        }
        sequences.into_iter().for_each(|(_, sequence)| self.copy(sequence, &mut pruned));
        let length = pruned.bytes.len() as u32 - 4;
        pruned.bytes[..4].copy_from_slice(&length.to_le_bytes());
        pruned.relocations.reverse();
        Some(pruned)
    }
}
