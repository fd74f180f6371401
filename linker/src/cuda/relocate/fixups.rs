//! What relocation has decided: the values to store, and the relocations to list in the output.

use crate::cuda::analyse::data::Cut;
use crate::cuda::program::roles::View;
use crate::input::object::FileId;
use gpuld_formats::reloc::Field;
use std::ops::Range;

/// A value for a field, at an offset into its input section.
#[derive(Clone, Copy)]
pub struct Patch {
    pub offset: u32,
    pub field: Field,
    pub value: i64,
}

/// The kind of table that a relocation is listed in.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum RelocationTable {
    Rel,
    Rela,
    /// Applied, and listed for `--preserve-relocs`.
    Resolved,
}

/// A relocation of the output, at an offset into its input section.
#[derive(Clone, Copy)]
pub struct OutputRelocation {
    pub offset: u32,
    pub kind: u32,
    /// An index into the object's symbols.
    pub symbol: u32,
    pub addend: i64,
}

/// What is to be done to one object in one view.
#[derive(Default)]
pub struct Fixups {
    pub patches: Vec<Patch>,
    /// By [`RelocationTable`].
    pub listed: [Vec<OutputRelocation>; 3],
    /// By the index of a native section: where its part of each table ends, and then its patches.
    pub ends: Vec<[u32; 4]>,
}

const PATCHES: usize = 3;

impl Fixups {
    /// Closes the lists of a section. If it has lost variables, their offsets move with the rest.
    pub fn end_section(&mut self, cut: Option<&Cut>) {
        let [rel, rela, resolved] = self.listed.each_ref().map(Vec::len);
        self.ends.push([rel, rela, resolved, self.patches.len()].map(|end| end as u32));
        let Some(cut) = cut else { return };
        let ranges = [0, 1, 2, PATCHES].map(|list| self.range(self.ends.len() as u32 - 1, list));
        let patches = self.patches[ranges[PATCHES].clone()].iter_mut();
        let listed =
            self.listed.iter_mut().zip(ranges).flat_map(|(table, range)| &mut table[range]);
        let offsets = listed.map(|relocation| &mut relocation.offset);
        for offset in offsets.chain(patches.map(|patch| &mut patch.offset)) {
            *offset = cut.moved(u64::from(*offset)).map_or(*offset, |moved| moved as u32);
        }
    }

    fn range(&self, section: u32, list: usize) -> Range<usize> {
        let end = |section: usize| self.ends.get(section).map_or(0, |ends| ends[list] as usize);
        end((section as usize).wrapping_sub(1))..end(section as usize)
    }

    pub fn patches_of(&self, section: u32) -> &[Patch] {
        &self.patches[self.range(section, PATCHES)]
    }

    pub fn listed_of(&self, section: u32, table: RelocationTable) -> &[OutputRelocation] {
        &self.listed[table as usize][self.range(section, table as usize)]
    }
}

/// The fixups of all objects, by view.
pub struct AllFixups {
    pub native: Vec<Fixups>,
    /// `None` if the output has no Mercury image.
    pub mercury: Option<Vec<Fixups>>,
}

impl AllFixups {
    pub fn of(&self, view: View, file: FileId) -> &Fixups {
        let twins = self.mercury.as_ref().filter(|_| view == View::Mercury);
        &twins.unwrap_or(&self.native)[file.index()]
    }
}
