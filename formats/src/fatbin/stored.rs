//! Reads an entry of a fatbin as it is stored, and writes it again. Header fields that we do not know stay as they are.

use super::concat::{self, Concatenation};
use super::entry::{Entry, EntryHeader, Kind, flags, narrow};
use super::write::{Compression, lay_out};
use crate::compress::decoder;
use crate::record::Record;
use crate::{Error, Parts, Result};
use std::borrow::Cow;
use std::io::Read;

const WHAT: &str = "a fatbin entry";

/// What a fatbin stores as one: an image, or several that were compressed together.
#[derive(Debug, Clone)]
pub struct Stored<'a> {
    /// The header and the payload.
    pub bytes: &'a [u8],
    /// The only entry, or the one that holds the others.
    pub outer: Entry<'a>,
    pub entries: Vec<Entry<'a>>,
}

impl<'a> Stored<'a> {
    /// The part at the start of `bytes`.
    pub fn parse(bytes: &'a [u8]) -> Result<Self> {
        Self::read(bytes, 0)
    }

    pub(super) fn read(fatbin: &'a [u8], at: u64) -> Result<Self> {
        let header = EntryHeader::read(fatbin, at, WHAT)?;
        let header_size = u64::from(header.header_size);
        if header_size < EntryHeader::size() {
            let problem = format!("the entry at {at:#x} has a short header");
            return Err(Error::malformed("fatbin", problem));
        }
        let head = Error::slice(fatbin, at, header_size, WHAT)?;
        let payload = Error::slice(fatbin, at + header_size, header.padded_size, WHAT)?;
        let outer = header.entry(head, payload)?;
        let entries =
            if outer.kind == Kind::CONCATENATED { concat::read(outer)? } else { vec![outer] };
        Ok(Self { bytes: &fatbin[at as usize..][..head.len() + payload.len()], outer, entries })
    }

    /// The expanded payload, with each image's NUL and padding.
    pub fn payload(&self) -> Result<Box<dyn Read + 'a>> {
        let Entry { stored, size, .. } = self.outer;
        self.outer
            .compression()
            .map_or(Ok(Box::new(stored)), |method| decoder(method, stored, size))
    }

    /// The same payload in another compression. It is never held as a whole.
    pub fn recompress(&self, method: Compression, threads: usize) -> Result<Parts<'a>> {
        let (mut header, strings) = split_head(&self.outer)?;
        let stream = method.apply(&mut header, self.payload()?, self.outer.size, threads)?;
        Ok(lay_out(header, strings.into(), stream.into()))
    }

    /// The same with only some of its entries, at least one, each with a new payload and its own
    /// flags. Nothing is compressed.
    pub fn with_payloads(&self, entries: &[(Entry<'a>, Cow<[u8]>)]) -> Result<Parts<'a>> {
        let plain_head = |entry: &Entry<'a>| {
            let (header, strings) = split_head(entry)?;
            let flags = entry.flags & !(flags::LZ4 | flags::ZSTD);
            Ok((EntryHeader { flags, compressed_size: 0, expanded_size: 0, ..header }, strings))
        };
        if let [(entry, payload)] = entries {
            let (mut header, strings) = plain_head(entry)?;
            header.header_size = narrow(entry.head.len())?;
            return Ok(lay_out(header, strings.into(), payload.to_vec().into()));
        }
        let mut inner = Concatenation::default();
        for (entry, payload) in entries {
            let (header, strings) = plain_head(entry)?;
            inner.add(header, strings, payload)?;
        }
        let (strings, payload) = inner.finish()?;
        let (mut header, _) = plain_head(&self.outer)?;
        header.header_size = narrow(EntryHeader::size() as usize + strings.len())?;
        Ok(lay_out(header, strings.into(), payload.into()))
    }
}

fn split_head<'a>(entry: &Entry<'a>) -> Result<(EntryHeader, &'a [u8])> {
    Ok((EntryHeader::read(entry.head, 0, WHAT)?, &entry.head[EntryHeader::size() as usize..]))
}
