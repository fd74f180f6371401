//! From a place in an input to a place in the output.

use crate::input::extract::GlobalId;
use crate::input::object::SectionId;
use crate::layout::{Layout, PieceId};
use crate::resolve::Location;
use crate::script::eval::{Anchor, Value};

/// What became of an input section.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Fate {
    Dropped,
    Piece(PieceId),
    /// It is identical to this piece, which stands in for it.
    Folded(PieceId),
    /// Its parts are spread over another piece; this indexes [`Places::splits`].
    Split(u32),
}

/// The parts of a mergeable or `.eh_frame` section.
pub struct Split {
    pub container: PieceId,
    /// Where each part starts in the input, ascending, and in `container` unless it is `DEAD`.
    pub starts: Vec<u32>,
    pub offsets: Vec<u32>,
}

impl Split {
    pub const DEAD: u32 = u32::MAX;

    /// The part that covers an offset of the input, and how far into it that is.
    #[inline]
    fn part(&self, offset: u64) -> Option<(usize, u64)> {
        let part =
            self.starts.partition_point(|&start| u64::from(start) <= offset).checked_sub(1)?;
        Some((part, offset - u64::from(self.starts[part])))
    }

    /// Where an offset of the input went in `container`.
    #[inline]
    pub fn find(&self, offset: u64) -> Option<u64> {
        let (part, within) = self.part(offset)?;
        (self.offsets[part] != Self::DEAD).then(|| within.wrapping_add(self.offsets[part].into()))
    }
}

/// Leads from places in the inputs to pieces.
#[derive(Default)]
pub struct Places {
    /// By `SectionId`.
    pub fates: Vec<Fate>,
    pub splits: Vec<Split>,
    pub commons: foldhash::HashMap<GlobalId, PieceId>,
}

impl Places {
    #[inline]
    pub fn find(&self, section: SectionId, offset: u64) -> Option<(PieceId, u64)> {
        match self.fates[section.index()] {
            Fate::Dropped => None,
            Fate::Piece(piece) | Fate::Folded(piece) => Some((piece, offset)),
            Fate::Split(index) => {
                let split = &self.splits[index as usize];
                Some((split.container, split.find(offset)?))
            }
        }
    }

    /// Where lld takes a collected string or constant to be: at the start of those that stayed.
    pub fn of_dead_part(&self, section: SectionId, offset: u64) -> Option<(PieceId, u64)> {
        let Fate::Split(index) = self.fates[section.index()] else { return None };
        let split = &self.splits[index as usize];
        Some((split.container, split.part(offset)?.1))
    }

    /// The piece that holds a global symbol, and the offset in it.
    #[inline]
    pub fn of_global(&self, id: GlobalId, location: Location) -> Option<(PieceId, u64)> {
        match location {
            Location::Section { section, offset } => self.find(section, offset),
            Location::Common { .. } => Some((*self.commons.get(&id)?, 0)),
            _ => None,
        }
    }

    pub fn add_split(&mut self, section: SectionId, split: Split) {
        self.fates[section.index()] = Fate::Split(self.splits.len() as u32);
        self.splits.push(split);
    }
}

/// The address of a place in a piece.
#[inline]
pub fn value_at(layout: &Layout, (piece, offset): (PieceId, u64)) -> Option<Value> {
    Some(Value::anchored(
        layout.address(piece)?.wrapping_add(offset),
        Anchor::Section(layout[piece].output?),
    ))
}
