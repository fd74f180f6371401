//! Bundles of text files: each entry stands between two comment lines that name its ID.

use super::{Entry, WHAT, id_text};
use crate::{Error, Parts, Result};
use memchr::memmem;

/// The start of a marker line, with the line break before it.
fn marker(comment: &str, edge: &str) -> String {
    format!("\n{comment} __CLANG_OFFLOAD_BUNDLE____{edge}__ ")
}

/// `comment` is how a comment starts in the file's language. Text without markers has no entries.
pub fn parse<'a>(text: &'a [u8], comment: &str) -> Result<Vec<Entry<'a>>> {
    let split = |text: &'a [u8], at: &str| {
        memmem::find(text, at.as_bytes()).map(|found| (&text[..found], &text[found + at.len()..]))
    };
    let (start, end) = (marker(comment, "START"), marker(comment, "END"));
    let unfinished = || Error::malformed(WHAT, "an entry has a START line and no END line");
    let mut entries = Vec::new();
    let mut rest = text;
    while let Some((_, entry)) = split(rest, &start) {
        let (id, entry) = split(entry, "\n").ok_or_else(unfinished)?;
        let (image, after) = split(entry, &end).ok_or_else(unfinished)?;
        entries.push(Entry { id: id_text(id.trim_ascii_end())?, image });
        rest = after;
    }
    Ok(entries)
}

pub fn write<'a>(entries: &[(impl AsRef<str>, &'a [u8])], comment: &str) -> Parts<'a> {
    let mut parts = Parts::default();
    for (id, text) in entries {
        let line = |edge| format!("{}{}\n", marker(comment, edge), id.as_ref()).into_bytes();
        parts.push(line("START"));
        parts.push(*text);
        parts.push(line("END"));
    }
    parts
}
