//! Names from files, made fit for a terminal and for line-based formats.

use std::fmt::{self, Write};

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
        for chunk in self.bytes.utf8_chunks() {
            for character in chunk.valid().chars() {
                if character.is_control() || self.reserved.contains(character) {
                    escape(f, character.encode_utf8(&mut [0; 4]).as_bytes())?;
                } else {
                    f.write_char(character)?;
                }
            }
            escape(f, chunk.invalid())?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::Escaped;

    #[test]
    fn escapes_what_would_break_a_line_or_a_word() {
        assert_eq!(Escaped::text(b"a b\n\x1b[0m\xff\xc3\xa9").to_string(), r"a b\x0a\x1b[0m\xffé");
        assert_eq!(Escaped::label(br"a b#1\x").to_string(), r"a\x20b\x231\x5cx");
    }
}
