//! PTX text as fatbinary stores it: without comments and indentation, and ended by a NUL.

use crate::ptx::string_size;
use crate::{Error, Result};
use memchr::memmem;

/// Drops comments, and each blank that follows white space.
pub(super) fn strip(text: &[u8]) -> Result<Vec<u8>> {
    let is_blank = |byte: &u8| matches!(byte, b' ' | b'\t');
    let from_cuda_12 = is_from_cuda_12(text);
    let mut stripped = Vec::with_capacity(text.len() + 1);
    let mut rest = if from_cuda_12 && text.starts_with(b"//\n") { &text[2..] } else { text };
    let mut open_braces = 0i64;
    while let Some(&first) = rest.first() {
        open_braces += i64::from(first == b'{') - i64::from(first == b'}');
        let (kept, taken) = match rest {
            [b'/', b'/', ..] => {
                let size = memchr::memchr2(b'\n', b'\r', rest).unwrap_or(rest.len());
                (if from_cuda_12 { 2 } else { 0 }, size)
            }
            [b'/', b'*', body @ ..] => {
                let size = memmem::find(body, b"*/").map_or(rest.len(), |end| end + 4);
                (if from_cuda_12 { size } else { 0 }, size)
            }
            [b'"', ..] => (string_size(rest), string_size(rest)),
            [_, tail @ ..] if first.is_ascii_whitespace() => {
                (1, 1 + tail.iter().take_while(|byte| is_blank(byte)).count())
            }
            _ => (1, 1),
        };
        stripped.extend_from_slice(&rest[..kept]);
        rest = &rest[taken..];
    }
    if open_braces > 0 {
        return Err(Error::Truncated { what: "a block of PTX", offset: text.len() as u64 });
    }
    stripped.push(0);
    Ok(stripped)
}

/// fatbinary 12 leaves the `//` of each comment but the first, and block comments whole. Doing the
/// same for its compiler's text gives the bytes that the toolkit would give.
fn is_from_cuda_12(text: &[u8]) -> bool {
    const BANNER_SIZE: usize = 512;
    memmem::find(&text[..text.len().min(BANNER_SIZE)], b"tools, release 12.").is_some()
}
