//! The items of a kernel's `.args`.

use super::cursor::Cursor;
use crate::Result;
use rmp::encode::{self, ByteBuf};
use std::ops::Range;

#[derive(Debug, Clone, Copy)]
pub struct Argument<'a> {
    /// Its `.value_kind`, such as `by_value` or `hidden_printf_buffer`.
    pub kind: &'a [u8],
    pub offset: u32,
    size: u32,
    /// Where the whole item starts and ends in the array that was read; nowhere for a new one.
    place: (usize, usize),
}

impl<'a> Argument<'a> {
    /// One that the runtime supplies, and that needs no other keys.
    pub fn hidden(kind: &'a str, offset: u32, size: u32) -> Self {
        Self { kind: kind.as_bytes(), offset, size, place: (0, 0) }
    }

    fn parse(cursor: &mut Cursor<'a>) -> Result<Self> {
        let (start, mut argument) = (cursor.position(), Self::hidden("", 0, 0));
        for _ in 0..cursor.map("an argument")? {
            match cursor.string("a key")? {
                b".offset" => argument.offset = cursor.number(".offset")?,
                b".value_kind" => argument.kind = cursor.string(".value_kind")?,
                _ => cursor.pass()?,
            }
        }
        Ok(Self { place: (start, cursor.position()), ..argument })
    }

    fn write(&self, out: &mut ByteBuf) {
        let Ok(_) = encode::write_map_len(out, 3);
        for (key, number) in [(".offset", self.offset), (".size", self.size)] {
            let Ok(()) = encode::write_str(out, key);
            let Ok(_) = encode::write_uint(out, number.into());
        }
        let Ok(()) = encode::write_str(out, ".value_kind");
        let Ok(_) = encode::write_str_len(out, self.kind.len() as u32);
        out.as_mut_vec().extend_from_slice(self.kind);
    }
}

/// An entry without `.args` has no bytes for them. An error is to be taken for the end.
pub(super) fn parse(array: &[u8]) -> impl Iterator<Item = Result<Argument<'_>>> {
    let mut cursor = Cursor::new(array);
    let count = if array.is_empty() { Ok(0) } else { cursor.array(".args") };
    let error = count.clone().err().map(Err);
    error.into_iter().chain((0..count.unwrap_or(0)).map(move |_| Argument::parse(&mut cursor)))
}

/// A changed `.args`. Nearly all of it is the old array, which is not copied until it is written.
#[derive(Debug, Clone)]
pub(super) struct Edited {
    /// The array's head and the new items.
    new: Vec<u8>,
    /// In turn: a stretch of `new`, and one of the old array.
    parts: Vec<[Range<usize>; 2]>,
}

impl Edited {
    pub fn new(arguments: &[Argument]) -> Self {
        let (mut new, mut parts) = (ByteBuf::new(), Vec::new());
        let Ok(_) = encode::write_array_len(&mut new, arguments.len() as u32);
        let (mut new_start, mut old) = (0, 0..0);
        for argument in arguments {
            let (start, end) = argument.place;
            if start != old.end && !old.is_empty() {
                let new_end = new.as_slice().len();
                parts.push([new_start..new_end, old]);
                (new_start, old) = (new_end, 0..0);
            }
            if start == end {
                argument.write(&mut new);
            } else {
                old = if old.is_empty() { start } else { old.start }..end;
            }
        }
        parts.push([new_start..new.as_slice().len(), old]);
        Self { new: new.into_vec(), parts }
    }

    pub fn write(&self, old_array: &[u8], out: &mut impl FnMut(&[u8])) {
        for [new, old] in self.parts.iter().cloned() {
            out(&self.new[new]);
            out(&old_array[old]);
        }
    }
}
