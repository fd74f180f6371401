//! The little of PTX that a listing needs.

use super::printable::Escaped;
use indexmap::IndexSet;

/// The architecture, if the text is PTX: its first two directives are `.version` and `.target`.
pub fn target(text: &[u8]) -> Option<String> {
    let mut words = lines(text).flat_map(words);
    let [b".version", _, b".target", target] =
        [words.next()?, words.next()?, words.next()?, words.next()?]
    else {
        return None;
    };
    Some(Escaped::text(target).to_string())
}

/// Each line without its comment.
fn lines(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    let lines = text.split(|&byte| byte == b'\n');
    lines.map(|line| &line[..memchr::memmem::find(line, b"//").unwrap_or(line.len())])
}

fn words(line: &[u8]) -> impl Iterator<Item = &[u8]> {
    line.split(|byte| byte.is_ascii_whitespace() || b",(".contains(byte))
        .filter(|it| !it.is_empty())
}

/// The name of each kernel, once though it may be declared before it is defined.
pub fn kernels(text: &[u8]) -> IndexSet<&[u8]> {
    let name = |line| {
        let mut words = words(line).skip_while(|word| matches!(*word, b".visible" | b".weak"));
        words.next().filter(|word| word == b".entry").and(words.next())
    };
    lines(text).filter_map(name).collect()
}
