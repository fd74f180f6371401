//! Entries that are compressed together, as `fatbinary --concat` of CUDA 13.5 writes them.
//!
//! Cubins for neighbouring architectures are much alike, so one stream for all of them is smaller
//! than one for each. The outer entry's header goes on with a count, the size of this further part,
//! and each inner entry's header. There, the field for the header's size holds the payload's offset
//! in the expanded stream.

use super::entry::{ALIGN, Entry, EntryHeader, Shared, flags, narrow};
use crate::record::Record;
use crate::{Error, Result};

const WHAT: &str = "a concatenated fatbin entry";

/// The entries inside `outer`.
pub(super) fn read(outer: Entry<'_>) -> Result<Vec<Entry<'_>>> {
    let (head, mut entries) = (outer.head, Vec::new());
    let mut start = EntryHeader::size() + 8;
    for _ in 0..u32::read(head, EntryHeader::size(), WHAT)? {
        let header = EntryHeader::read(head, start, WHAT)?;
        // A payload that is compressed twice would not fit the empty one that is given here.
        let inner = header.entry(&head[start as usize..], &[])?;
        let offset = header.header_size.into();
        if inner.size.checked_add(offset).is_none_or(|end| end > outer.size) {
            return Err(Error::Truncated { what: WHAT, offset });
        }
        // The header ends with the last of its strings, a NUL and padding.
        let end =
            |offset: u64, string: &[u8]| (offset + string.len() as u64 + 1).next_multiple_of(ALIGN);
        let size = match (u64::from(header.options_record), u64::from(header.identifier_offset)) {
            (0, 0) => EntryHeader::size(),
            (0, identifier) => end(identifier, inner.identifier),
            (record, _) => {
                end(record + 8 + u64::from(inner.flags & flags::ATTRIBUTES != 0), inner.options)
            }
        };
        entries.push(Entry {
            flags: inner.flags | outer.flags & (flags::LZ4 | flags::ZSTD | flags::OPAQUE),
            stored: outer.stored,
            shared: Some(Shared { offset, total_size: outer.size }),
            head: &inner.head[..inner.head.len().min(size as usize)],
            ..inner
        });
        start += size;
    }
    Ok(entries)
}

/// Collects the entries for one stream.
#[derive(Default)]
pub(super) struct Concatenation {
    count: usize,
    headers: Vec<u8>,
    payloads: Vec<u8>,
}

impl Concatenation {
    pub fn add(&mut self, mut header: EntryHeader, strings: &[u8], payload: &[u8]) -> Result<()> {
        header.header_size = narrow(self.payloads.len())?;
        header.padded_size = (payload.len() as u64).next_multiple_of(ALIGN);
        self.payloads.extend_from_slice(payload);
        self.payloads.resize(self.payloads.len().next_multiple_of(ALIGN as usize), 0);
        self.headers.extend(header.to_bytes().iter().chain(strings));
        self.count += 1;
        Ok(())
    }

    /// What follows the outer entry's fixed header, and its payload before compression.
    pub fn finish(self) -> Result<(Vec<u8>, Vec<u8>)> {
        let counts = [narrow(self.count)?, narrow(8 + self.headers.len())?].map(u32::to_le_bytes);
        Ok(([counts.concat(), self.headers].concat(), self.payloads))
    }
}
