//! The sections of a map, from a layout.

use super::model::{Piece, Section, Symbol};
use crate::input::object::Object;
use crate::layout::{Item, Layout, OutputSection, PieceId};
use crate::script::shown;

/// A symbol, and the piece that holds it.
pub struct Located<'a> {
    pub piece: PieceId,
    pub name: &'a [u8],
    pub address: u64,
    pub size: u64,
}

/// `space` names a section's address space.
pub fn sections(
    layout: &Layout,
    objects: &[Object],
    mut symbols: Vec<Located>,
    space: impl Fn(&OutputSection) -> String,
) -> Vec<Section> {
    symbols.sort_by_key(|symbol| (symbol.piece, symbol.address));
    let describe_piece = |id: PieceId| {
        let piece = &layout[id];
        let first = symbols.partition_point(|symbol| symbol.piece < id);
        let inside = symbols[first..].iter().take_while(|symbol| symbol.piece == id);
        Piece {
            file: piece.file.map(|file| objects[file.index()].file.to_string()),
            name: shown(piece.name).into_owned(),
            address: layout.address(id).unwrap_or(0),
            size: piece.size,
            align: piece.align,
            symbols: inside
                .map(|symbol| Symbol {
                    name: shown(symbol.name).into(),
                    address: symbol.address,
                    size: symbol.size,
                })
                .collect(),
        }
    };
    let describe = |section: &OutputSection| {
        let mut pieces = Vec::new();
        for item in &section.items {
            match item {
                Item::Pieces(run) => pieces.extend(run.iter().copied().map(describe_piece)),
                &Item::Data { size, offset, .. } => {
                    let name =
                        ["BYTE", "SHORT", "LONG", "QUAD"][size.trailing_zeros() as usize].into();
                    let address = section.address.wrapping_add(offset);
                    pieces.push(Piece {
                        file: None,
                        name,
                        address,
                        size,
                        align: 1,
                        symbols: Vec::new(),
                    });
                }
                Item::Statement(_) => {}
            }
        }
        let OutputSection { address, size, align, .. } = *section;
        Section {
            name: shown(&section.name).into(),
            space: space(section),
            address,
            size,
            align,
            pieces,
        }
    };
    layout.order().map(|id| describe(&layout[id])).collect()
}
