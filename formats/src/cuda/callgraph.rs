//! `.nv.callgraph` and `.nv.prototype`: tables of pairs of words.
//!
//! The call graph has four parts, each opened by the marker `(0, -n)`. A prototype is an offset
//! into the symbols' string table, of a string such as `#ii`.

use crate::{Error, Result};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Part {
    /// A caller and its callee.
    Call,
    /// A function whose address is taken, and its prototype.
    AddressTaken,
    /// A function that calls through a pointer, and the prototype of the call.
    IndirectCall,
    /// A function and another whose address it uses.
    Reference,
}

impl Part {
    pub const ALL: [Self; 4] =
        [Self::Call, Self::AddressTaken, Self::IndirectCall, Self::Reference];

    /// The pair that opens this part.
    pub fn marker(self) -> [u32; 2] {
        [0, !(self as u32)]
    }

    /// Whether an entry's second word is a symbol, and not a prototype.
    pub fn targets_symbols(self) -> bool {
        matches!(self, Self::Call | Self::Reference)
    }
}

/// The pairs of either section.
pub fn pairs(section: &[u8]) -> Result<impl DoubleEndedIterator<Item = [u32; 2]>> {
    let (pairs, []) = section.as_chunks::<8>() else {
        return Err(Error::malformed("call graph", "it ends within an entry"));
    };
    let halves = |pair: u64| [pair as u32, (pair >> 32) as u32];
    Ok(pairs.iter().map(move |&pair| halves(u64::from_le_bytes(pair))))
}

/// The entries of `.nv.callgraph`, each with the part that it stands in.
pub fn entries(section: &[u8]) -> Result<impl Iterator<Item = (Part, [u32; 2])>> {
    let is_marker = |&[first, second]: &[u32; 2]| first == 0 && second.cast_signed() < 0;
    let is_known = |pair: &[u32; 2]| Part::ALL.iter().any(|part| part.marker() == *pair);
    if let Some([_, marker]) = pairs(section)?.filter(is_marker).find(|pair| !is_known(pair)) {
        return Err(Error::unsupported("part of .nv.callgraph", marker.cast_signed()));
    }
    let mut part = Part::Call;
    Ok(pairs(section)?.filter_map(move |pair| {
        let opened = Part::ALL.into_iter().find(|part| part.marker() == pair);
        part = opened.unwrap_or(part);
        opened.is_none().then_some((part, pair))
    }))
}

pub fn write_pair(out: &mut Vec<u8>, [first, second]: [u32; 2]) {
    out.extend((u64::from(second) << 32 | u64::from(first)).to_le_bytes());
}
