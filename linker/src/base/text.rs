//! Text files as editors save them.

use std::borrow::Cow;

/// The text without a byte order mark, with `\n` line ends, and as UTF-8 if it was UTF-16.
/// Other bytes pass through, since they may be parts of file names.
pub fn decode(file: &[u8]) -> Cow<'_, [u8]> {
    let from_utf16 = |bytes: &[u8], unit: fn([u8; 2]) -> u16| {
        let units: Vec<u16> = bytes.as_chunks().0.iter().map(|&pair| unit(pair)).collect();
        Cow::Owned(String::from_utf16_lossy(&units).into_bytes())
    };
    let text = match file {
        [0xff, 0xfe, rest @ ..] => from_utf16(rest, u16::from_le_bytes),
        [0xfe, 0xff, rest @ ..] => from_utf16(rest, u16::from_be_bytes),
        [0xef, 0xbb, 0xbf, rest @ ..] => Cow::Borrowed(rest),
        _ => Cow::Borrowed(file),
    };
    if !text.contains(&b'\r') {
        return text;
    }
    let line_end = |(at, &byte): (usize, &u8)| match byte {
        b'\r' => (text.get(at + 1) != Some(&b'\n')).then_some(b'\n'),
        _ => Some(byte),
    };
    Cow::Owned(text.iter().enumerate().filter_map(line_end).collect())
}
