//! Clang's offload bundles: one image per target, each under an ID such as
//! `hipv4-amdgcn-amd-amdhsa--gfx90a:xnack+`.
//!
//! The binary form, which the HIP runtime reads, is a table of offsets and IDs followed by the
//! images. It may be compressed as a whole. A host ELF object carries its entries as sections
//! instead, and a text file as stretches between comment lines.

mod compressed;
mod id;
pub mod sections;
pub mod text;

pub use compressed::{Compression, MAGIC as COMPRESSED_MAGIC, Packing, compress, expand};
pub use id::EntryId;

use crate::record::{Record, split_run};
use crate::{Error, Parts, Result};
use scroll::{IOread, IOwrite, SizeWith};
use std::borrow::Cow;

pub const MAGIC: &[u8] = b"__CLANG_OFFLOAD_BUNDLE__";

const WHAT: &str = "offload bundle";

/// The start of a row of the table; the ID follows it.
#[derive(IOread, IOwrite, SizeWith)]
struct Row {
    offset: u64,
    size: u64,
    id_size: u64,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Entry<'a> {
    pub id: &'a str,
    pub image: &'a [u8],
}

/// The entries of the uncompressed bundle at the start of `bytes`.
pub fn parse(bytes: &[u8]) -> Result<Vec<Entry<'_>>> {
    Ok(read(bytes)?.0)
}

/// Cuts a file or a `.hip_fatbin` section into its bundles, each ready for [`expand`].
pub fn split(bytes: &[u8]) -> Result<Vec<&[u8]>> {
    split_run(bytes, measure)
}

/// The size of the bundle at the start of `bytes`, compressed or not, whatever follows it.
pub fn measure(bytes: &[u8]) -> Result<u64> {
    if bytes.starts_with(COMPRESSED_MAGIC) {
        compressed::measure(bytes)
    } else {
        Ok(read(bytes)?.1)
    }
}

/// Lays out an uncompressed bundle of IDs and images. Each image starts at a multiple of `align`.
pub fn write<'a>(entries: &[(impl AsRef<str>, &'a [u8])], align: u64) -> Parts<'a> {
    write_owned(entries.iter().map(|(id, image)| (id.as_ref(), Cow::from(*image))).collect(), align)
}

/// As [`write()`], for images that may have been made for it.
pub fn write_owned<'a>(entries: Vec<(&str, Cow<'a, [u8]>)>, align: u64) -> Parts<'a> {
    let align = align.max(1);
    let mut table = [MAGIC, &(entries.len() as u64).to_le_bytes()].concat();
    let rows: u64 = entries.iter().map(|(id, _)| Row::size() + id.len() as u64).sum();
    let mut end = table.len() as u64 + rows;
    for (id, image) in &entries {
        let (offset, size) = (end.next_multiple_of(align), image.len() as u64);
        table.extend(Row { offset, size, id_size: id.len() as u64 }.to_bytes());
        table.extend(id.as_bytes());
        end = offset + size;
    }
    let mut parts = Parts::default();
    parts.push(table);
    for (_, image) in entries {
        parts.align(align);
        parts.push(image);
    }
    parts
}

/// The entries, and the size of the bundle, which only its farthest image gives away.
fn read(bytes: &[u8]) -> Result<(Vec<Entry<'_>>, u64)> {
    const TABLE: &str = "a bundle's table";
    let count = u64::read(bytes, MAGIC.len() as u64, TABLE)?;
    if !bytes.starts_with(MAGIC) {
        return Err(Error::malformed(WHAT, "the magic string is wrong"));
    }
    let mut entries = Vec::new();
    let mut at = MAGIC.len() as u64 + u64::size();
    let mut end = 0;
    for _ in 0..count {
        let row = Row::read(bytes, at, TABLE)?;
        let id = id_text(Error::slice(bytes, at + Row::size(), row.id_size, TABLE)?)?;
        let image = Error::slice(bytes, row.offset, row.size, "a bundled image")?;
        entries.push(Entry { id, image });
        at += Row::size() + row.id_size;
        end = end.max(row.offset + row.size);
    }
    Ok((entries, end.max(at)))
}

fn id_text(id: &[u8]) -> Result<&str> {
    str::from_utf8(id).map_err(|_| Error::malformed(WHAT, "an entry's ID is not text"))
}
