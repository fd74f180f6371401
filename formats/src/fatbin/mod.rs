//! CUDA fat binaries: cubins, PTX and LTO IR of one module for several architectures.
//!
//! NVIDIA does not document the layout. This is what fatbinary 12.9 and 13.0 were seen to write: a
//! 16-byte header, then entries. Each entry has a 64-byte header, optionally an identifier and an
//! options record, and a payload; all of these are padded to 8 bytes.

mod ptx;
mod write;

pub use write::{Compression, Image, write};

use crate::compress::{Method, decompress};
use crate::cuda::{Arch, Variant};
use crate::record::{Record, split_run};
use crate::{Error, Result};
use scroll::{IOread, IOwrite, SizeWith};
use std::borrow::Cow;

pub const MAGIC: u32 = 0xba55_ed50;
/// The alignment of a fatbin and of each of its parts.
pub const ALIGN: u64 = 8;

const WHAT: &str = "fatbin";

/// The bits of an entry's flags.
pub mod flags {
    pub const BITS_64: u64 = 0x1;
    pub const DEBUG: u64 = 0x2;
    /// Set by the obsolete option `--cuda`.
    pub const CUDA: u64 = 0x4;
    pub const LINUX_HOST: u64 = 0x10;
    pub const LZ4: u64 = 0x2000;
    pub const ZSTD: u64 = 0x8000;
    /// The payload is in a private encoding, as fatbinary stores compressed LTO IR.
    pub const OPAQUE: u64 = 0x1_0000;
    /// For one architecture only, as in `sm_90a`.
    pub const ARCH_SPECIFIC: u64 = 0x10_0000;
    /// For one family only, as in `sm_100f`.
    pub const FAMILY_SPECIFIC: u64 = 0x20_0000;
    /// The options record holds the cubin's `.nv.compat` attributes, after a zero byte that its
    /// size does not count.
    pub const ATTRIBUTES: u64 = 0x100_0000;
}

#[derive(IOread, IOwrite, SizeWith)]
struct Header {
    magic: u32,
    version: u16,
    header_size: u16,
    entries_size: u64,
}

#[derive(IOread, IOwrite, SizeWith, Default)]
struct EntryHeader {
    kind: u16,
    format: u16,
    header_size: u32,
    padded_size: u64,
    compressed_size: u32,
    /// Where an offset and a size stand that locate the options, or 0.
    options_record: u32,
    minor_version: u16,
    major_version: u16,
    sm: u32,
    identifier_offset: u32,
    identifier_size: u32,
    flags: u64,
    opaque: u64,
    expanded_size: u64,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Kind(pub u16);

impl Kind {
    pub const PTX: Self = Self(1);
    pub const CUBIN: Self = Self(2);
    pub const LTO_IR: Self = Self(8);
    /// The PTX of a module that went into a link, kept by `nvcc --relocatable-ptx`.
    pub const RELOCATABLE_PTX: Self = Self(0x40);

    pub fn is_known(self) -> bool {
        [Self::PTX, Self::CUBIN, Self::LTO_IR, Self::RELOCATABLE_PTX].contains(&self)
    }
}

const VARIANT_FLAGS: [(Variant, u64); 2] =
    [(Variant::Specific, flags::ARCH_SPECIFIC), (Variant::Family, flags::FAMILY_SPECIFIC)];

impl EntryHeader {
    fn arch(&self) -> Result<Arch> {
        let sm = self.sm.try_into().map_err(|_| Error::malformed(WHAT, "impossible SM number"))?;
        let variant = VARIANT_FLAGS.iter().find(|(_, flag)| self.flags & flag != 0);
        Ok(Arch { sm, variant: variant.map_or(Variant::Plain, |&(variant, _)| variant) })
    }
}

#[derive(Debug, Clone)]
pub struct Fatbin<'a> {
    /// The whole fatbin, its header included.
    pub bytes: &'a [u8],
    pub entries: Vec<Entry<'a>>,
}

#[derive(Debug, Clone, Copy)]
pub struct Entry<'a> {
    pub kind: Kind,
    pub arch: Arch,
    /// Major and minor: the ISA version of PTX, or 1 and the ABI version of a cubin.
    pub version: (u16, u16),
    pub flags: u64,
    /// The source file's name, or empty.
    pub identifier: &'a [u8],
    /// The `ptxas` options for PTX, the compiler's for LTO IR, a cubin's attributes, or empty.
    pub options: &'a [u8],
    /// The payload as it lies in the file, perhaps compressed.
    pub stored: &'a [u8],
    /// The size of the payload once expanded.
    pub size: u64,
}

impl<'a> Entry<'a> {
    pub fn compression(&self) -> Option<Method> {
        let methods = [(flags::ZSTD, Method::Zstd), (flags::LZ4, Method::Lz4)];
        methods.into_iter().find(|(flag, _)| self.flags & flag != 0).map(|(_, method)| method)
    }

    /// The image: borrowed unless it was compressed. PTX comes without its final NUL.
    pub fn contents(&self) -> Result<Cow<'a, [u8]>> {
        if self.flags & flags::OPAQUE != 0 {
            return Err(Error::unsupported(
                "fatbin entry",
                format!(
                    "it is in NVIDIA's private encoding or another unknown one (flags {:#x})",
                    self.flags
                ),
            ));
        }
        let end = |image: &[u8]| {
            let is_text = matches!(self.kind, Kind::PTX | Kind::RELOCATABLE_PTX);
            is_text.then(|| memchr::memchr(0, image)).flatten().unwrap_or(image.len())
        };
        let Some(method) = self.compression() else {
            return Ok(self.stored[..end(self.stored)].into());
        };
        let mut image = decompress(method, self.stored, self.size)?;
        image.truncate(end(&image));
        Ok(image.into())
    }
}

/// All the fatbins that follow each other in a file or a section. No payload is touched.
pub fn parse(bytes: &[u8]) -> Result<Vec<Fatbin<'_>>> {
    split_run(bytes, measure)?.into_iter().map(read_fatbin).collect()
}

/// The size that the fatbin at the start of `bytes` claims, whatever follows it.
pub fn measure(bytes: &[u8]) -> Result<u64> {
    header(bytes).map(|header| header.entries_size.saturating_add(header.header_size.into()))
}

fn header(bytes: &[u8]) -> Result<Header> {
    let header = Header::read(bytes, 0, "a fatbin's header")?;
    if header.magic != MAGIC || u64::from(header.header_size) < Header::size() {
        return Err(Error::malformed(WHAT, "the magic number or the header's size is wrong"));
    }
    if header.version != 1 {
        return Err(Error::unsupported("fatbin version", header.version));
    }
    Ok(header)
}

fn read_fatbin(bytes: &[u8]) -> Result<Fatbin<'_>> {
    const ENTRY: &str = "a fatbin entry";
    let mut entries = Vec::new();
    let mut at = u64::from(header(bytes)?.header_size);
    while at < bytes.len() as u64 {
        let header = EntryHeader::read(bytes, at, ENTRY)?;
        let header_size = u64::from(header.header_size);
        if header_size < EntryHeader::size() {
            return Err(Error::malformed(WHAT, format!("the entry at {at:#x} has a short header")));
        }
        let head = Error::slice(bytes, at, header_size, ENTRY)?;
        let payload = Error::slice(bytes, at + header_size, header.padded_size, ENTRY)?;
        entries.push(read_entry(&header, head, payload)?);
        at += header_size + header.padded_size;
    }
    Ok(Fatbin { bytes, entries })
}

fn read_entry<'a>(header: &EntryHeader, head: &'a [u8], payload: &'a [u8]) -> Result<Entry<'a>> {
    const STRING: &str = "a fatbin entry's text";
    let string = |offset: u32, size: u32| Error::slice(head, offset.into(), size.into(), STRING);
    let options = match u64::from(header.options_record) {
        0 => &[],
        record => {
            let gap = u32::from(header.flags & flags::ATTRIBUTES != 0);
            let offset = u32::read(head, record, STRING)?.saturating_add(gap);
            string(offset, u32::read(head, record + 4, STRING)?)?
        }
    };
    let mut entry = Entry {
        kind: Kind(header.kind),
        arch: header.arch()?,
        version: (header.major_version, header.minor_version),
        flags: header.flags,
        identifier: string(header.identifier_offset, header.identifier_size)?,
        options,
        stored: payload,
        size: header.padded_size,
    };
    // Taken for plain, such a payload would pass for a damaged image.
    if header.compressed_size != 0 && entry.compression().is_none() {
        entry.flags |= flags::OPAQUE;
    }
    if entry.compression().is_some() {
        entry.stored = Error::slice(payload, 0, header.compressed_size.into(), "a fatbin payload")?;
        entry.size = header.expanded_size;
    }
    Ok(entry)
}
