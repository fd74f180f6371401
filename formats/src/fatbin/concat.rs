//! Entries that are compressed together, as `fatbinary --concat` of CUDA 13.5 writes them.
//!
//! Cubins for neighbouring architectures are much alike, so one stream for all of them is smaller
//! than one for each. The outer entry's header goes on with a count, the size of this further part,
//! and each inner entry's header. There, the field for the header's size holds the payload's offset
//! in the expanded stream.

use super::entry::{ALIGN, Entry, EntryHeader, Shared, flags};
use crate::record::Record;
use crate::{Error, Result};

const WHAT: &str = "a concatenated fatbin entry";

/// The entries inside `outer`, whose whole header is `head`.
pub(super) fn read<'a>(outer: Entry<'a>, head: &'a [u8]) -> Result<Vec<Entry<'a>>> {
    let mut entries = Vec::new();
    let mut start = EntryHeader::size() + 8;
    for _ in 0..u32::read(head, EntryHeader::size(), WHAT)? {
        let header = EntryHeader::read(head, start, WHAT)?;
        // A payload that is compressed twice would not fit the empty one that is given here.
        let inner = header.entry(&head[start as usize..], &[])?;
        let offset = header.header_size.into();
        if inner.size.checked_add(offset).is_none_or(|end| end > outer.size) {
            return Err(Error::Truncated { what: WHAT, offset });
        }
        entries.push(Entry {
            flags: inner.flags | outer.flags & (flags::LZ4 | flags::ZSTD | flags::OPAQUE),
            stored: outer.stored,
            shared: Some(Shared { offset, total_size: outer.size }),
            ..inner
        });
        // The header ends with the last of its strings, a NUL and padding.
        let end =
            |offset: u64, string: &[u8]| (offset + string.len() as u64 + 1).next_multiple_of(ALIGN);
        start += match (u64::from(header.options_record), u64::from(header.identifier_offset)) {
            (0, 0) => EntryHeader::size(),
            (0, identifier) => end(identifier, inner.identifier),
            (record, _) => {
                end(record + 8 + u64::from(inner.flags & flags::ATTRIBUTES != 0), inner.options)
            }
        };
    }
    Ok(entries)
}
