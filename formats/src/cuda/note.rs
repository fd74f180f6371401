//! The notes of ABI 8: which tools made a cubin, and for which virtual architecture.

use crate::elf::Note;
use object::elf::SectionFlags;

const OWNER: &[u8] = b"NVIDIA Corp";

/// Marks `.note.nv.tkinfo`, which has a note from each tool that had a part in the file.
pub const SHF_TOOLS: SectionFlags = SectionFlags(0x200_0000);
/// Marks `.note.nv.cuinfo`, which CUDA 12 calls `.note.nv.cuver`.
pub const SHF_TARGET: SectionFlags = SectionFlags(0x100_0000);

/// Appends a note of `.note.nv.tkinfo`: a version, the offsets of five strings, and the strings.
pub fn write_tool(out: &mut Vec<u8>, tool: &str, release: &str, options: &str) {
    let mut description = 2u32.to_le_bytes().to_vec();
    let mut strings = Vec::new();
    for string in ["", tool, release, "", options] {
        description.extend((strings.len() as u32).to_le_bytes());
        strings.extend(string.bytes().chain([0]));
    }
    description.extend(strings);
    description.resize(description.len().next_multiple_of(4), 0);
    Note { owner: OWNER, kind: 2000, description: &description }.write(out);
}

/// The one note of `.note.nv.cuinfo` or `.note.nv.cuver`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Target<'a> {
    /// 1 in CUDA 12 and 2 in CUDA 13.
    pub version: u16,
    pub virtual_sm: u16,
    /// From version 2, the toolkit's version times ten, as a word.
    pub rest: &'a [u8],
}

impl<'a> Target<'a> {
    pub fn parse(note: Note<'a>) -> Option<Self> {
        let (&[a, b, c, d], rest) = note.description.split_first_chunk()?;
        Some(Self {
            version: u16::from_le_bytes([a, b]),
            virtual_sm: u16::from_le_bytes([c, d]),
            rest,
        })
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        let head = [self.version, self.virtual_sm].map(u16::to_le_bytes);
        let description = [head.as_flattened(), self.rest].concat();
        let mut note = Vec::new();
        Note { owner: OWNER, kind: 1000, description: &description }.write(&mut note);
        note
    }
}
