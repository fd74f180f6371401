//! PTX text as fatbinary 13 stores it: without comments and indentation, and ended by a NUL.

/// The ISA version from the `.version` directive of text that has no comments.
pub(super) fn version(text: &[u8]) -> Option<(u16, u16)> {
    let mut words = text.split(u8::is_ascii_whitespace).filter(|word| !word.is_empty());
    words.find(|word| *word == b".version")?;
    let (major, minor) = str::from_utf8(words.next()?).ok()?.split_once('.')?;
    Some((major.parse().ok()?, minor.parse().ok()?))
}

/// Drops comments and indentation, and shortens each run of blanks to its first.
pub(super) fn strip(text: &[u8]) -> Vec<u8> {
    let is_blank = |byte: &u8| matches!(byte, b' ' | b'\t');
    let mut stripped = Vec::with_capacity(text.len() + 1);
    let mut rest = text;
    while let Some(&first) = rest.first() {
        let (kept, taken) = match rest {
            [b'/', b'/', ..] => (0, memchr::memchr(b'\n', rest).unwrap_or(rest.len())),
            [b'/', b'*', body @ ..] => {
                (0, memchr::memmem::find(body, b"*/").map_or(rest.len(), |end| end + 4))
            }
            [b'"', ..] => (string_size(rest), string_size(rest)),
            [b'\n', tail @ ..] => (1, 1 + tail.iter().take_while(|it| is_blank(it)).count()),
            _ if is_blank(&first) => (1, rest.iter().take_while(|it| is_blank(it)).count()),
            _ => (1, 1),
        };
        stripped.extend_from_slice(&rest[..kept]);
        rest = &rest[taken..];
    }
    stripped.push(0);
    stripped
}

/// The size of the string literal at the start of `text`, with its quotes.
fn string_size(text: &[u8]) -> usize {
    let mut at = 1;
    while let Some(&byte) = text.get(at) {
        at += if byte == b'\\' { 2 } else { 1 };
        if byte == b'"' {
            break;
        }
    }
    at.min(text.len())
}
