//! The notes of ABI 8: which tools made a cubin, and for which virtual architecture.

use crate::elf::{Elf, Note, notes};
use object::elf::SectionFlags;
use std::fmt;

const OWNER: &[u8] = b"NVIDIA Corp";

/// Marks `.note.nv.tkinfo`, which has a note from each tool that had a part in the file.
pub const SHF_TOOLS: SectionFlags = SectionFlags(0x200_0000);
/// Marks `.note.nv.cuinfo`, which CUDA 12 calls `.note.nv.cuver`.
pub const SHF_TARGET: SectionFlags = SectionFlags(0x100_0000);

/// A release of CUDA, as ten times its major version plus its minor one.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Toolkit(pub u32);

impl Toolkit {
    pub const CUDA_13_0: Self = Self(130);
    pub const CUDA_13_3: Self = Self(133);
    pub const CUDA_13_5: Self = Self(135);
    /// The newest release whose objects have been studied.
    pub const NEWEST: Self = Self::CUDA_13_5;
}

impl fmt::Display for Toolkit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.0 / 10, self.0 % 10)
    }
}

/// The release that made a cubin. ABI 7 has it in `e_version`, and later ones in the text of the
/// first tool's note, as in "release 13.0, V13.0.88", or in the note of the target.
pub fn toolkit(cubin: &Elf) -> Option<Toolkit> {
    if cubin.header().abi_version == 7 {
        return Some(Toolkit(cubin.version()));
    }
    Target::of(cubin).and_then(|target| target.toolkit()).or_else(|| {
        let text = String::from_utf8_lossy(section_with(cubin, SHF_TOOLS)?).into_owned();
        let (major, minor) = text.split_once("release ")?.1.split_once(',')?.0.split_once('.')?;
        let (major, minor): (u8, u8) = (major.parse().ok()?, minor.parse().ok()?);
        Some(Toolkit(u32::from(major) * 10 + u32::from(minor)))
    })
}

/// The `.target` of the PTX that a cubin was compiled from. ABI 7 has it in `e_flags`.
pub fn virtual_sm(cubin: &Elf) -> u16 {
    match cubin.header().abi_version {
        7 => (cubin.header().e_flags.0 >> 16 & 0xff) as u16,
        _ => Target::of(cubin).map_or(0, |target| target.virtual_sm),
    }
}

fn section_with<'a>(cubin: &Elf<'a>, flag: SectionFlags) -> Option<&'a [u8]> {
    cubin.sections().find(|section| section.has(flag)).map(|section| section.data())
}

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
    fn of(cubin: &Elf<'a>) -> Option<Self> {
        Self::parse(*notes(section_with(cubin, SHF_TARGET)?, 4).ok()?.first()?)
    }

    pub fn parse(note: Note<'a>) -> Option<Self> {
        let (&[a, b, c, d], rest) = note.description.split_first_chunk()?;
        let [version, virtual_sm] = [[a, b], [c, d]].map(u16::from_le_bytes);
        Some(Self { version, virtual_sm, rest })
    }

    /// `None` in CUDA 12.
    pub fn toolkit(&self) -> Option<Toolkit> {
        let word = self.rest.first_chunk().filter(|_| self.version >= 2)?;
        Some(Toolkit(u32::from_le_bytes(*word)))
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        let head = [self.version, self.virtual_sm].map(u16::to_le_bytes);
        let description = [head.as_flattened(), self.rest].concat();
        let mut note = Vec::new();
        Note { owner: OWNER, kind: 1000, description: &description }.write(&mut note);
        note
    }
}
