//! The inputs that a host linker script names, as `libc.so` does. All else in it is passed over, since
//! the script is the host linker's to understand.

use super::line::Item;
use gpuld_linker::base::path::os_str;
use std::path::PathBuf;

#[derive(Default)]
pub struct HostScript {
    pub items: Vec<Item>,
    pub library_paths: Vec<PathBuf>,
    pub required: Vec<Vec<u8>>,
}

impl HostScript {
    pub fn parse(text: &[u8]) -> Self {
        let mut script = Self::default();
        let mut tokens = tokens(text).peekable();
        while let Some(command) = tokens.next() {
            let path = |word| PathBuf::from(os_str(word));
            let input = |word| match <[u8]>::strip_prefix(word, b"-l") {
                Some(name) => Item::Library(os_str(name).into()),
                None => Item::File { path: path(word), is_certain: false },
            };
            match command {
                b"INCLUDE" => script.items.extend(tokens.next().map(input)),
                _ if tokens.peek() != Some(&&b"("[..]) => {}
                b"INPUT" | b"STARTUP" => script.items.extend(arguments(&mut tokens).map(input)),
                b"GROUP" => {
                    script.items.push(Item::Group(true));
                    script.items.extend(arguments(&mut tokens).map(input));
                    script.items.push(Item::Group(false));
                }
                b"SEARCH_DIR" => script.library_paths.extend(arguments(&mut tokens).map(path)),
                b"EXTERN" | b"ENTRY" => {
                    script.required.extend(arguments(&mut tokens).map(Vec::from))
                }
                _ => {}
            }
        }
        script
    }
}

/// The words from an opening parenthesis to the one that closes it.
fn arguments<'t>(tokens: impl Iterator<Item = &'t [u8]>) -> impl Iterator<Item = &'t [u8]> {
    let mut depth = 0;
    let inside = tokens.take_while(move |&token| {
        depth += i64::from(token == b"(") - i64::from(token == b")");
        depth > 0
    });
    inside.filter(|token| !matches!(*token, b"(" | b")" | b"AS_NEEDED"))
}

fn tokens(mut text: &[u8]) -> impl Iterator<Item = &[u8]> {
    let is_gap = |byte: &u8| byte.is_ascii_whitespace() || b",;".contains(byte);
    std::iter::from_fn(move || {
        loop {
            let until = |end: &[u8], from: usize| {
                memchr::memmem::find(&text[from..], end).map_or(text.len(), |at| from + at)
            };
            let (token, next) = match text {
                [] => return None,
                [b'/', b'*', ..] => (None, until(b"*/", 2) + 2),
                [b'"', ..] => (Some(&text[1..until(b"\"", 1)]), until(b"\"", 1) + 1),
                [b'(' | b')', ..] => (Some(&text[..1]), 1),
                [byte, ..] if is_gap(byte) => (None, 1),
                _ => {
                    let word = text.split(|byte| is_gap(byte) || b"()".contains(byte)).next()?;
                    (Some(word), word.len())
                }
            };
            text = text.get(next..).unwrap_or_default();
            if token.is_some() {
                return token;
            }
        }
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn finds_inputs_among_other_commands() {
        let text = b"/* INPUT(no) */ OUTPUT_FORMAT(elf) SEARCH_DIR(\"=/a b\");\n\
                     GROUP ( libc.so.6, AS_NEEDED ( -lx ) ) EXTERN(f g) INPUT(";
        let script = HostScript::parse(text);
        let file = Item::File { path: "libc.so.6".into(), is_certain: false };
        let group = [Item::Group(true), file, Item::Library("x".into()), Item::Group(false)];
        assert_eq!(script.items, group);
        assert_eq!(script.library_paths, [PathBuf::from("=/a b")]);
        assert_eq!(script.required, [b"f", b"g"]);
    }
}
