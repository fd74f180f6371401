//! Walks MessagePack without building anything, since a link only copies most of a note.

use crate::{Error, Result};
use rmp::Marker;

pub(super) struct Cursor<'a> {
    bytes: &'a [u8],
    position: usize,
}

impl<'a> Cursor<'a> {
    pub fn new(bytes: &'a [u8]) -> Self {
        Self { bytes, position: 0 }
    }

    pub fn position(&self) -> usize {
        self.position
    }

    /// The bytes from `start` to here.
    pub fn since(&self, start: usize) -> &'a [u8] {
        &self.bytes[start..self.position]
    }

    /// The number of entries of the map that starts here.
    pub fn map(&mut self, what: &str) -> Result<usize> {
        match self.marker()? {
            Marker::FixMap(count) => Ok(count.into()),
            Marker::Map16 => self.length(2),
            Marker::Map32 => self.length(4),
            _ => Err(wrong_type(what, "a map")),
        }
    }

    /// The number of items of the array that starts here.
    pub fn array(&mut self, what: &str) -> Result<usize> {
        match self.marker()? {
            Marker::FixArray(count) => Ok(count.into()),
            Marker::Array16 => self.length(2),
            Marker::Array32 => self.length(4),
            _ => Err(wrong_type(what, "an array")),
        }
    }

    #[inline(always)]
    pub fn string(&mut self, what: &str) -> Result<&'a [u8]> {
        // Every key is short.
        if let Some([marker @ 0xa0..=0xbf, rest @ ..]) = self.bytes.get(self.position..)
            && let Some(text) = rest.get(..usize::from(marker & 0x1f))
        {
            self.position += 1 + text.len();
            return Ok(text);
        }
        self.any_string(what)
    }

    fn any_string(&mut self, what: &str) -> Result<&'a [u8]> {
        let length = match self.marker()? {
            Marker::FixStr(length) => length.into(),
            Marker::Str8 => self.length(1)?,
            Marker::Str16 => self.length(2)?,
            Marker::Str32 => self.length(4)?,
            _ => return Err(wrong_type(what, "a string")),
        };
        self.take(length)
    }

    /// A count, or a truth value as 0 or 1.
    #[inline]
    pub fn number(&mut self, what: &str) -> Result<u32> {
        let value = match self.marker()? {
            Marker::FixPos(value) => value.into(),
            Marker::False => 0,
            Marker::True => 1,
            Marker::U8 | Marker::I8 => self.length(1)?,
            Marker::U16 | Marker::I16 => self.length(2)?,
            Marker::U32 | Marker::I32 => self.length(4)?,
            Marker::U64 | Marker::I64 => self.length(8)?,
            _ => usize::MAX,
        };
        u32::try_from(value).map_err(|_| wrong_type(what, "a 32-bit count"))
    }

    /// As `skip`, and quicker where most values are small numbers.
    #[inline(always)]
    pub fn pass(&mut self) -> Result<()> {
        match self.bytes.get(self.position) {
            Some(0..=0x7f) => self.position += 1,
            _ => _ = self.skip()?,
        }
        Ok(())
    }

    /// Passes one value of any depth, and returns its bytes.
    pub fn skip(&mut self) -> Result<&'a [u8]> {
        let start = self.position;
        // In locals, since each step waits for the one before.
        let (bytes, mut at, mut pending) = (self.bytes, start, 1u64);
        while pending > 0 {
            pending -= 1;
            // Short strings, small maps and small numbers are nearly all there is.
            match bytes.get(at) {
                Some(&byte @ 0xa0..=0xbf) => at += usize::from(byte - 0x9f),
                Some(0..=0x7f) => at += 1,
                Some(&byte @ 0x80..=0x8f) => {
                    at += 1;
                    pending = pending.saturating_add(2 * u64::from(byte & 0xf));
                }
                _ => {
                    self.position = at;
                    pending = pending.saturating_add(self.open()? as u64);
                    at = self.position;
                }
            }
        }
        self.position = at;
        self.bytes.get(start..self.position).ok_or_else(|| self.truncated())
    }

    /// Passes a scalar, or the head of a container, and returns how many values it holds.
    #[inline]
    fn open(&mut self) -> Result<usize> {
        use Marker::*;
        let size = match self.marker()? {
            FixArray(count) => return Ok(count.into()),
            Array16 => return self.length(2),
            Array32 => return self.length(4),
            FixMap(count) => return Ok(2 * usize::from(count)),
            Map16 => return Ok(2 * self.length(2)?),
            Map32 => return Ok(self.length(4)?.saturating_mul(2)),
            FixPos(_) | FixNeg(_) | Null | True | False => 0,
            FixStr(length) => length.into(),
            U8 | I8 => 1,
            U16 | I16 | FixExt1 => 2,
            FixExt2 => 3,
            U32 | I32 | F32 => 4,
            FixExt4 => 5,
            U64 | I64 | F64 => 8,
            FixExt8 => 9,
            FixExt16 => 17,
            Str8 | Bin8 => self.length(1)?,
            Str16 | Bin16 => self.length(2)?,
            Str32 | Bin32 => self.length(4)?,
            Ext8 => self.length(1)? + 1,
            Ext16 => self.length(2)? + 1,
            Ext32 => self.length(4)?.saturating_add(1),
            Reserved => return Err(wrong_type("a value", "MessagePack")),
        };
        self.take(size).map(|_| 0)
    }

    #[inline]
    fn marker(&mut self) -> Result<Marker> {
        Ok(Marker::from_u8(self.take(1)?[0]))
    }

    #[inline]
    fn length(&mut self, width: usize) -> Result<usize> {
        Ok(self.take(width)?.iter().fold(0, |value, &byte| value << 8 | usize::from(byte)))
    }

    #[inline]
    fn take(&mut self, size: usize) -> Result<&'a [u8]> {
        let taken = self.bytes.get(self.position..).and_then(|rest| rest.get(..size));
        let taken = taken.ok_or_else(|| self.truncated())?;
        self.position += size;
        Ok(taken)
    }

    #[cold]
    fn truncated(&self) -> Error {
        Error::Truncated { what: "a value of the metadata note", offset: self.position as u64 }
    }
}

#[cold]
fn wrong_type(what: &str, expected: &str) -> Error {
    Error::malformed(super::WHAT, format!("{what} is not {expected}"))
}
