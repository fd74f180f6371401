//! Gives members of an archive new contents, and keeps their names, dates and order.

use crate::splice::Splice;
use crate::{Error, Parts, Result};
use object::archive::{Header, MAGIC};
use object::read::archive::{ArchiveFile, ArchiveKind};
use std::mem::offset_of;

const WHAT: &str = "archive";

/// `contents` has an item for each of [`members`](super::members), and `None` keeps that one. The
/// symbol index is kept, so each member must go on defining the same symbols.
pub fn replace(bytes: &[u8], contents: Vec<Option<Vec<u8>>>) -> Result<Parts<'_>> {
    let malformed = |error: object::Error| Error::malformed(WHAT, error);
    let archive = ArchiveFile::parse(bytes).map_err(malformed)?;
    let mut splice = Splice::new(bytes);
    for (member, contents) in archive.members().zip(contents) {
        let member = member.map_err(malformed)?;
        let (Some(header), Some(contents)) = (member.header(), contents) else { continue };
        let header = (std::ptr::from_ref(header).addr() - bytes.as_ptr().addr()) as u64;
        let (start, old_size) = member.file_range();
        // BSD's long names follow the header, and count as a part of the member.
        let size = start - header - size_of::<Header>() as u64 + contents.len() as u64;
        let size_field = header + offset_of!(Header, size) as u64;
        splice.overwrite(size_field, format!("{size:<10}").into_bytes());
        let mut padded = Parts::from(contents);
        padded.push(&b"\n"[..size as usize % 2]);
        let end = (start + old_size).next_multiple_of(2).min(bytes.len() as u64);
        splice.replace(start..end, padded);
    }
    if let Some(symbols) = archive.symbols().map_err(malformed)? {
        let width = match archive.kind() {
            ArchiveKind::Gnu => 4,
            ArchiveKind::Gnu64 => 8,
            _ => return Err(Error::unsupported(WHAT, "its symbol index is not GNU's")),
        };
        let (shifts, mut offsets) = (splice.shifts(), Vec::new());
        for symbol in symbols {
            let offset = shifts.apply(symbol.map_err(malformed)?.offset().0);
            offsets.extend(&offset.to_be_bytes()[8 - width..]);
        }
        // The index is the first member, and starts with a count.
        splice.overwrite((MAGIC.len() + size_of::<Header>() + width) as u64, offsets);
    }
    splice.finish()
}
