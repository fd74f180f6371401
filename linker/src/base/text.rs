//! Text on its way in, as editors save it, and names on their way out to a terminal.

use encoding_rs_io::DecodeReaderBytesBuilder;
use std::fmt;
use std::io::Read;

/// The text without a byte order mark, and as UTF-8 if it was UTF-16. Other bytes pass through,
/// since they may be parts of file names.
pub fn reader(source: impl Read) -> impl Read {
    DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(source)
}

/// A whole file as [`reader`] gives it, with `\n` line ends.
pub fn decode(file: &[u8]) -> Vec<u8> {
    let mut text = Vec::with_capacity(file.len());
    reader(file).read_to_end(&mut text).expect("reading a slice cannot fail");
    let mut follows_return = false;
    text.retain_mut(|byte| {
        let ends_pair = follows_return && *byte == b'\n';
        follows_return = *byte == b'\r';
        *byte = if follows_return { b'\n' } else { *byte };
        !ends_pair
    });
    text
}

/// Bytes as text, with `\xNN` for control characters and for what is not UTF-8.
pub struct Escaped<'a> {
    bytes: &'a [u8],
    /// Printable characters that are escaped too.
    reserved: &'static str,
}

impl<'a> Escaped<'a> {
    /// For people to read.
    pub fn text(bytes: &'a (impl AsRef<[u8]> + ?Sized)) -> Self {
        Self { bytes: bytes.as_ref(), reserved: "" }
    }

    /// One word of a dump. Different bytes give different words.
    pub fn word(bytes: &'a [u8]) -> Self {
        Self { bytes, reserved: "\\\" " }
    }

    /// As [`word`](Self::word), where `#` may follow to tell namesakes apart.
    pub fn label(bytes: &'a [u8]) -> Self {
        Self { bytes, reserved: "\\\" #" }
    }

    /// The inside of a quoted string of a dump.
    pub fn quoted(bytes: &'a [u8]) -> Self {
        Self { bytes, reserved: "\\\"" }
    }
}

impl fmt::Display for Escaped<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let escape = |f: &mut fmt::Formatter, bytes: &[u8]| {
            bytes.iter().try_for_each(|byte| write!(f, "\\x{byte:02x}"))
        };
        let is_escaped = |character: char| {
            character.is_control() || self.reserved.chars().any(|reserved| reserved == character)
        };
        for chunk in self.bytes.utf8_chunks() {
            let (text, mut written) = (chunk.valid(), 0);
            for (at, character) in text.match_indices(is_escaped) {
                f.write_str(&text[written..at])?;
                escape(f, character.as_bytes())?;
                written = at + character.len();
            }
            f.write_str(&text[written..])?;
            escape(f, chunk.invalid())?;
        }
        Ok(())
    }
}

/// Such as `980 B` or `61.3 MB`. A megabyte is a million bytes.
pub fn size(bytes: u64) -> String {
    let units = [(1e9, "GB"), (1e6, "MB"), (1e3, "kB")];
    match units.into_iter().find(|&(unit, _)| bytes as f64 >= unit) {
        Some((unit, name)) => format!("{:.1} {name}", bytes as f64 / unit),
        None => format!("{bytes} B"),
    }
}

#[cfg(test)]
mod tests {
    use super::{Escaped, decode};

    #[test]
    fn decodes_each_way_to_save_a_text() {
        let text = "\u{feff}é 𝄞\r\n\r\nb\rc\n";
        let utf16 = |bytes: fn(u16) -> [u8; 2]| Vec::from_iter(text.encode_utf16().flat_map(bytes));
        for file in [text.into(), utf16(u16::to_le_bytes), utf16(u16::to_be_bytes)] {
            assert_eq!(decode(&file), "é 𝄞\n\nb\nc\n".as_bytes());
        }
    }

    #[test]
    fn keeps_bytes_that_are_not_utf8() {
        assert_eq!(decode(b"\xff"), b"\xff");
        assert_eq!(decode(b"\xef\xbb\xbfcaf\xe9.o"), b"caf\xe9.o");
    }

    #[test]
    fn escapes_what_would_break_a_line_or_a_word() {
        assert_eq!(Escaped::text(b"a b\n\x1b[0m\xff\xc3\xa9").to_string(), r"a b\x0a\x1b[0m\xffé");
        assert_eq!(Escaped::label(br"a b#1\x").to_string(), r"a\x20b\x231\x5cx");
    }
}
