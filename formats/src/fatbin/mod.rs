//! CUDA fat binaries: cubins, PTX and LTO IR of one module for several architectures.
//!
//! NVIDIA does not document the layout. This is what fatbinary 12.9 to 13.5 were seen to write: a
//! 16-byte header, then entries. Each entry has a 64-byte header, optionally an identifier and an
//! options record, and a payload; all of these are padded to 8 bytes.

mod concat;
mod entry;
mod ptx;
mod stored;
mod write;

pub use entry::{ALIGN, Entry, Kind, Shared, flags};
pub use stored::Stored;
pub use write::{Compression, Image, concatenate, join, write};

use crate::record::{Record, split_run};
use crate::{Error, Result};
use scroll::{IOread, IOwrite, SizeWith};

pub const MAGIC: u32 = 0xba55_ed50;

const WHAT: &str = "fatbin";

#[derive(IOread, IOwrite, SizeWith)]
struct Header {
    magic: u32,
    version: u16,
    header_size: u16,
    entries_size: u64,
}

#[derive(Debug, Clone)]
pub struct Fatbin<'a> {
    /// The whole fatbin, its header included.
    pub bytes: &'a [u8],
    pub entries: Vec<Entry<'a>>,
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
    Ok(Fatbin {
        bytes,
        entries: stored(bytes)?.into_iter().flat_map(|part| part.entries).collect(),
    })
}

/// The parts of one fatbin, as they are stored.
pub fn stored(bytes: &[u8]) -> Result<Vec<Stored<'_>>> {
    let mut parts = Vec::new();
    let mut at = u64::from(header(bytes)?.header_size);
    while at < bytes.len() as u64 {
        let part = Stored::read(bytes, at)?;
        at += part.bytes.len() as u64;
        parts.push(part);
    }
    Ok(parts)
}
