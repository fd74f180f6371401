//! The pieces of the output and their bytes.

use super::places::Places;
use crate::layout::{Layout, Origin, OutputId, Piece, PieceId};
use std::borrow::Cow;

/// The pieces that the linker makes, of which there is at most one each.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Table {
    Comment,
    Interpreter,
    BuildId,
    DynamicSymbols,
    Versions,
    VersionDefinitions,
    GnuHash,
    Hash,
    Dynamic,
    DynamicNames,
    DynamicRelocations,
    EhFrameHeader,
    EhFrame,
    Got,
    RelroPadding,
    StackNote,
    Units,
    Symbols,
    SymbolSections,
    SectionNames,
    SymbolNames,
}

/// What `Origin::Made` stands for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Synthetic {
    Table(Table),
    /// The copied relocations of an output section.
    Relocations(OutputId),
    /// Plain bytes that need no further work: a common symbol, merged constants, compressed data.
    Bytes,
    /// A table that lld has and this target never fills. It is dropped, but by then it has given
    /// its flags and alignment to whichever section a script put it in.
    Unused,
}

#[derive(Default)]
pub struct Sections<'a> {
    pub layout: Layout<'a>,
    pub places: Places,
    /// By `PieceId`: the bytes before relocation.
    pub contents: Vec<Cow<'a, [u8]>>,
    synthetic: Vec<(Synthetic, PieceId)>,
}

impl<'a> Sections<'a> {
    pub fn add(&mut self, made: Synthetic, piece: Piece<'a>) -> PieceId {
        let id = self
            .layout
            .add_piece(Piece { origin: Origin::Made(self.synthetic.len() as u32), ..piece });
        self.synthetic.push((made, id));
        self.contents.push(Cow::default());
        id
    }

    pub fn synthetic(&self, piece: PieceId) -> Option<Synthetic> {
        if let Origin::Made(number) = self.layout[piece].origin {
            Some(self.synthetic[number as usize].0)
        } else {
            None
        }
    }

    /// The table's piece, if it is in the output.
    pub fn table(&self, table: Table) -> Option<PieceId> {
        let found = self.synthetic.iter().find(|(made, _)| *made == Synthetic::Table(table));
        found.map(|&(_, piece)| piece).filter(|&piece| self.layout[piece].output.is_some())
    }

    pub fn output_of(&self, table: Table) -> Option<OutputId> {
        self.layout[self.table(table)?].output
    }

    pub fn address_of(&self, table: Table) -> Option<u64> {
        self.layout.address(self.table(table)?)
    }

    pub fn set(&mut self, piece: PieceId, bytes: Vec<u8>) {
        self.layout[piece].size = bytes.len() as u64;
        self.contents[piece.0 as usize] = bytes.into();
    }

    /// Gives a table its bytes, if it is in the output.
    pub fn set_table(&mut self, table: Table, bytes: Vec<u8>) {
        if let Some(piece) = self.table(table) {
            self.set(piece, bytes);
        }
    }

    /// Gives a table its size, ahead of its bytes. One of size 0 is left out.
    pub fn reserve(&mut self, table: Table, size: usize) {
        match self.table(table) {
            Some(piece) if size == 0 => self.layout.remove_pieces(vec![piece]),
            Some(piece) => self.layout[piece].size = size as u64,
            None => {}
        }
    }

    pub fn drop_unused(&mut self) {
        let unused = self.synthetic.iter().filter(|(made, _)| *made == Synthetic::Unused);
        self.layout.remove_pieces(unused.map(|&(_, piece)| piece).collect());
    }
}
