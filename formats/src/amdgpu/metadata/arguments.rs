//! The items of a kernel's `.args`.

use super::cursor::Cursor;
use crate::Result;
use rmp::encode::{self, ByteBuf};

#[derive(Debug, Clone, Copy)]
pub struct Argument<'a> {
    /// Its `.value_kind`, such as `by_value` or `hidden_printf_buffer`.
    pub kind: &'a [u8],
    pub offset: u32,
    size: u32,
    /// The whole item as it was read; empty for a new one.
    bytes: &'a [u8],
}

impl<'a> Argument<'a> {
    /// One that the runtime supplies, and that needs no other keys.
    pub fn hidden(kind: &'a str, offset: u32, size: u32) -> Self {
        Self { kind: kind.as_bytes(), offset, size, bytes: &[] }
    }

    fn parse(cursor: &mut Cursor<'a>) -> Result<Self> {
        let (start, mut argument) = (cursor.position(), Self::hidden("", 0, 0));
        for _ in 0..cursor.map("an argument")? {
            match cursor.string("a key")? {
                b".offset" => argument.offset = cursor.number(".offset")?,
                b".value_kind" => argument.kind = cursor.string(".value_kind")?,
                _ => _ = cursor.skip()?,
            }
        }
        Ok(Self { bytes: cursor.since(start), ..argument })
    }

    fn write(&self, out: &mut ByteBuf) {
        if !self.bytes.is_empty() {
            return out.as_mut_vec().extend_from_slice(self.bytes);
        }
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

pub(super) fn write(arguments: &[Argument]) -> Vec<u8> {
    let mut out = ByteBuf::with_capacity(
        arguments.iter().map(|argument| argument.bytes.len()).sum::<usize>() + 3,
    );
    let Ok(_) = encode::write_array_len(&mut out, arguments.len() as u32);
    arguments.iter().for_each(|argument| argument.write(&mut out));
    out.into_vec()
}
