//! LLVM's offload binaries: a device image with a few strings that say what it is for.
//!
//! Clang's new driver keeps them in the host object's `.llvm.offloading` section, one after the
//! other. Version 1 holds one image. Version 2 (after LLVM 22) holds any number and gives each string
//! value a size. We read both and write version 1, which every LLVM reads.

use crate::record::{Record, split_run};
use crate::{Error, Parts, Result};
use object::elf::SectionType;
use scroll::{IOread, IOwrite, SizeWith};

pub const MAGIC: [u8; 4] = [0x10, 0xff, 0x10, 0xad];
pub const SECTION_NAME: &[u8] = b".llvm.offloading";
pub const SECTION_TYPE: SectionType = SectionType(0x6fff_4c0b);
/// The alignment of a binary and of the image in it.
pub const ALIGN: u64 = 8;

const WHAT: &str = "offload binary";
/// Real images have two or three strings. The limit keeps overlapping tables from multiplying.
const MAX_STRINGS: u64 = 256;

#[derive(IOread, IOwrite, SizeWith)]
struct Header {
    magic: u32,
    version: u32,
    size: u64,
    entries_offset: u64,
    /// The size of the one entry in version 1, the number of entries in version 2.
    entries: u64,
}

#[derive(IOread, IOwrite, SizeWith)]
struct RawEntry {
    image_kind: u16,
    offload_kind: u16,
    flags: u32,
    strings_offset: u64,
    string_count: u64,
    image_offset: u64,
    image_size: u64,
}

/// What the packager took the image for, by its file's extension. Trust the image's magic instead.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default)]
pub struct ImageKind(pub u16);

impl ImageKind {
    pub const OBJECT: Self = Self(1);
    const EXTENSIONS: [&str; 6] = ["", "o", "bc", "cubin", "fatbin", "s"];

    pub fn from_extension(extension: &[u8]) -> Self {
        let known = Self::EXTENSIONS.iter().position(|known| known.as_bytes() == extension);
        Self(known.unwrap_or(0) as u16)
    }

    pub fn extension(self) -> &'static str {
        Self::EXTENSIONS.get(usize::from(self.0)).unwrap_or(&"")
    }
}

/// The language whose runtime the image is for.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Default)]
pub enum OffloadKind {
    #[default]
    None,
    OpenMp,
    Cuda,
    Hip,
    Sycl,
    Other(u16),
}

impl OffloadKind {
    const NAMED: [Self; 4] = [Self::OpenMp, Self::Cuda, Self::Hip, Self::Sycl];
    /// HIP's number up to LLVM 20, after which the kinds became bits.
    const OLD_HIP: u16 = 3;

    pub fn from_number(number: u16) -> Self {
        match number {
            0 => Self::None,
            Self::OLD_HIP => Self::Hip,
            _ => Self::NAMED
                .into_iter()
                .find(|kind| kind.number() == number)
                .unwrap_or(Self::Other(number)),
        }
    }

    pub fn number(self) -> u16 {
        match self {
            Self::None => 0,
            Self::OpenMp => 1,
            Self::Cuda => 2,
            Self::Hip => 4,
            Self::Sycl => 8,
            Self::Other(number) => number,
        }
    }

    /// The same kind, made to be written with the number that LLVM 19 knows.
    pub fn for_old_llvm(self) -> Self {
        if self == Self::Hip { Self::Other(Self::OLD_HIP) } else { self }
    }

    pub fn from_name(name: &[u8]) -> Option<Self> {
        Self::NAMED.into_iter().find(|kind| kind.name().as_bytes() == name)
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::OpenMp => "openmp",
            Self::Cuda => "cuda",
            Self::Hip => "hip",
            Self::Sycl => "sycl",
            Self::None | Self::Other(_) => "none",
        }
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Default)]
pub struct Entry<'a> {
    pub image_kind: ImageKind,
    pub offload_kind: OffloadKind,
    pub flags: u32,
    /// Keys and values, such as `triple`, `arch` and `feature`.
    pub strings: Vec<(&'a [u8], &'a [u8])>,
    pub image: &'a [u8],
}

impl<'a> Entry<'a> {
    pub fn value(&self, key: &[u8]) -> Option<&'a [u8]> {
        self.strings.iter().find(|(known, _)| *known == key).map(|&(_, value)| value)
    }

    /// The target triple; empty if there is none.
    pub fn triple(&self) -> &'a str {
        self.text("triple")
    }

    /// The processor or target ID; empty if there is none.
    pub fn arch(&self) -> &'a str {
        self.text("arch")
    }

    fn text(&self, key: &str) -> &'a str {
        self.value(key.as_bytes()).and_then(|value| str::from_utf8(value).ok()).unwrap_or_default()
    }

    /// Lays out a binary of this one image.
    pub fn write(&self) -> Parts<'a> {
        let strings_offset = Header::size() + RawEntry::size();
        let text_offset = strings_offset + 2 * u64::size() * self.strings.len() as u64;
        let strings: Vec<_> = self.strings.iter().flat_map(|&(key, value)| [key, value]).collect();
        let (text, places) = string_table(&strings);
        let offsets: Vec<_> =
            places.iter().flat_map(|at| (text_offset + at).to_le_bytes()).collect();
        let image_offset = (text_offset + text.len() as u64).next_multiple_of(ALIGN);
        let image_size = self.image.len() as u64;

        let mut parts = Parts::default();
        parts.push_record(Header {
            magic: u32::from_le_bytes(MAGIC),
            version: 1,
            size: (image_offset + image_size).next_multiple_of(ALIGN),
            entries_offset: Header::size(),
            entries: RawEntry::size(),
        });
        parts.push_record(RawEntry {
            image_kind: self.image_kind.0,
            offload_kind: self.offload_kind.number(),
            flags: self.flags,
            strings_offset,
            string_count: self.strings.len() as u64,
            image_offset,
            image_size,
        });
        parts.push(offsets);
        parts.push(text);
        parts.align(ALIGN);
        parts.push(self.image);
        parts.align(ALIGN);
        parts
    }

    /// Where the image starts in what [`write`](Self::write) returns.
    pub fn image_offset(&self) -> u64 {
        Self { image: &[], ..self.clone() }.write().size()
    }
}

/// The images of all the binaries that follow each other in a file or a section.
pub fn parse(bytes: &[u8]) -> Result<Vec<Entry<'_>>> {
    let mut entries = Vec::new();
    for binary in split_run(bytes, measure)? {
        let header = header(binary)?;
        let count = if header.version == 1 { 1 } else { header.entries };
        for raw in RawEntry::read_table(binary, header.entries_offset, count, "an offload entry")? {
            entries.push(Entry {
                image_kind: ImageKind(raw.image_kind),
                offload_kind: OffloadKind::from_number(raw.offload_kind),
                flags: raw.flags,
                strings: strings(binary, header.version, &raw)?,
                image: Error::slice(binary, raw.image_offset, raw.image_size, "a device image")?,
            });
        }
    }
    Ok(entries)
}

/// The size that the binary at the start of `bytes` claims, whatever follows it.
pub fn measure(bytes: &[u8]) -> Result<u64> {
    Ok(header(bytes)?.size)
}

/// The table, and each string's offset in it. In LLVM's order, which brings together the strings that
/// can share their ends.
fn string_table(strings: &[&[u8]]) -> (Vec<u8>, Vec<u64>) {
    let mut order: Vec<_> = (0..strings.len()).collect();
    order.sort_by(|&a, &b| strings[b].iter().rev().cmp(strings[a].iter().rev()));
    let mut table = vec![0];
    let mut offsets = vec![0; strings.len()];
    for index in order {
        let terminated = [strings[index], b"\0"].concat();
        if !table.ends_with(&terminated) {
            table.extend(&terminated);
        }
        offsets[index] = (table.len() - terminated.len()) as u64;
    }
    (table, offsets)
}

fn header(binary: &[u8]) -> Result<Header> {
    let header = Header::read(binary, 0, "an offload binary's header")?;
    if header.magic != u32::from_le_bytes(MAGIC) {
        return Err(Error::malformed(WHAT, "the magic number is wrong"));
    }
    if !(1..=2).contains(&header.version) {
        return Err(Error::unsupported("offload binary version", header.version));
    }
    Ok(header)
}

fn strings<'a>(
    binary: &'a [u8],
    version: u32,
    raw: &RawEntry,
) -> Result<Vec<(&'a [u8], &'a [u8])>> {
    const STRING: &str = "an offload binary's string";
    if raw.string_count > MAX_STRINGS {
        return Err(Error::malformed(WHAT, format!("an image has over {MAX_STRINGS} strings")));
    }
    let terminated = |offset: u64| {
        let tail = binary.get(offset as usize..).unwrap_or_default();
        let end = memchr::memchr(0, tail).ok_or(Error::Truncated { what: STRING, offset })?;
        Ok(&tail[..end])
    };
    let width = if version == 1 { 2 } else { 3 };
    let words: Vec<_> =
        u64::read_table(binary, raw.strings_offset, raw.string_count * width, STRING)?.collect();
    let pair = |words: &[u64]| match *words {
        [key, value, size] => Ok((terminated(key)?, Error::slice(binary, value, size, STRING)?)),
        _ => Ok((terminated(words[0])?, terminated(words[1])?)),
    };
    words.chunks_exact(width as usize).map(pair).collect()
}
