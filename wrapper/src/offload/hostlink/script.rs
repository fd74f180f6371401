//! What a host linker script says about inputs and symbols. All else in it is passed over, since the
//! script is the host linker's to understand.

use super::line::Item;
use super::members::Statement;
use gpuld_linker::base::path::os_str;
use memchr::memmem;
use std::path::PathBuf;

#[derive(Default)]
pub struct HostScript {
    pub items: Vec<Item>,
    pub library_paths: Vec<PathBuf>,
    pub entry: Option<Vec<u8>>,
}

impl HostScript {
    pub fn parse(text: &[u8]) -> Self {
        let (mut script, mut lexer) = (Self::default(), Lexer(text));
        while let Some(token) = lexer.token() {
            match token {
                b"INCLUDE" => script.items.extend(lexer.word().map(input)),
                // These hold assignments and names that are no symbols.
                b"MEMORY" | b"VERSION" if lexer.take(b"{") => lexer.skip_block(),
                _ if lexer.take(b"(") => script.command(token, &mut lexer),
                _ if is_name(token) && lexer.take(b"=") => {
                    let statement = Statement { defines: Some(token.into()), ..lexer.expression() };
                    script.items.push(Item::Statement(statement));
                }
                _ => {}
            }
        }
        script
    }

    /// Reads what follows `name(`, if it matters.
    fn command(&mut self, name: &[u8], lexer: &mut Lexer) {
        match name {
            b"INPUT" | b"STARTUP" => self.inputs(lexer),
            b"GROUP" => {
                self.items.push(Item::Group(true));
                self.inputs(lexer);
                self.items.push(Item::Group(false));
            }
            b"SEARCH_DIR" => {
                self.library_paths.extend(lexer.list().map(|path| os_str(path).into()))
            }
            b"EXTERN" => self.items.extend(lexer.list().map(|name| Item::Extern(name.into()))),
            b"ENTRY" => self.entry = lexer.list().last().map(Vec::from),
            b"PROVIDE" | b"PROVIDE_HIDDEN" => {
                let defines = lexer.token().map(Vec::from);
                let statement = Statement { defines, is_provided: true, ..lexer.expression() };
                self.items.push(Item::Statement(statement));
            }
            b"ASSERT" | b"BYTE" | b"SHORT" | b"LONG" | b"QUAD" | b"SQUAD" => {
                self.items.push(Item::Statement(lexer.expression()))
            }
            _ => {}
        }
    }

    fn inputs(&mut self, lexer: &mut Lexer) {
        let mut is_as_needed = false;
        while let Some(word) = lexer.word() {
            match word {
                b"(" => {}
                b"AS_NEEDED" => {
                    self.items.extend([Item::PushState, Item::AsNeeded(true)]);
                    is_as_needed = true;
                }
                b")" if std::mem::take(&mut is_as_needed) => self.items.push(Item::PopState),
                b")" => return,
                _ => self.items.push(input(word)),
            }
        }
    }
}

fn input(word: &[u8]) -> Item {
    match word.strip_prefix(b"-l") {
        Some(name) => Item::Library(os_str(name).into()),
        None => Item::File { path: os_str(word).into(), is_certain: false },
    }
}

fn is_in_name(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || b"_.$".contains(&byte) || !byte.is_ascii()
}

fn is_name(token: &[u8]) -> bool {
    token.first().is_some_and(|&first| is_in_name(first) && !first.is_ascii_digit())
}

/// The text that is left. A file's name may hold the operators of an expression, so the parser says
/// which of the two it expects.
#[derive(Clone, Copy)]
struct Lexer<'t>(&'t [u8]);

impl<'t> Lexer<'t> {
    /// A name, a number, or one character of punctuation.
    fn token(&mut self) -> Option<&'t [u8]> {
        self.next(is_in_name)
    }

    /// A file's name or a parenthesis. Commas between them are optional.
    fn word(&mut self) -> Option<&'t [u8]> {
        let is_in_word = |byte: u8| !byte.is_ascii_whitespace() && !b"(),;".contains(&byte);
        std::iter::from_fn(|| self.next(is_in_word)).find(|word| !matches!(*word, b"," | b";"))
    }

    /// The words up to the closing parenthesis.
    fn list(&mut self) -> impl Iterator<Item = &'t [u8]> {
        std::iter::from_fn(|| self.word().filter(|&word| word != b")"))
    }

    /// Moves past the next token if it is `expected`.
    fn take(&mut self, expected: &[u8]) -> bool {
        let mut ahead = *self;
        let is_there = ahead.token() == Some(expected);
        if is_there {
            *self = ahead;
        }
        is_there
    }

    fn skip_block(&mut self) {
        let mut depth = 1;
        while let Some(token) = (depth > 0).then(|| self.token()).flatten() {
            depth += i64::from(token == b"{") - i64::from(token == b"}");
        }
    }

    /// The symbols in an expression, which ends with its statement or with the parentheses around it.
    fn expression(&mut self) -> Statement {
        let (mut statement, mut depth) = (Statement::default(), 0);
        while let Some(token) = self.token() {
            match token {
                b";" | b"{" | b"}" => break,
                b")" | b"," if depth == 0 => break,
                b")" => depth -= 1,
                b"DEFINED" if self.take(b"(") => statement.tests.extend(self.list().map(Vec::from)),
                _ if token == b"(" || self.take(b"(") => depth += 1,
                _ if is_name(token) => statement.refers.push(token.into()),
                _ => {}
            }
        }
        statement
    }

    fn next(&mut self, belongs: impl Fn(u8) -> bool) -> Option<&'t [u8]> {
        loop {
            let text = self.0.trim_ascii_start();
            let until = |end: &[u8], from: usize| {
                memmem::find(&text[from..], end).map_or(text.len(), |offset| from + offset)
            };
            let (token, size) = match text {
                [] => return None,
                [b'/', b'*', ..] => (None, until(b"*/", 2) + 2),
                [b'#', ..] => (None, until(b"\n", 1)),
                [b'"', ..] => (Some(&text[1..until(b"\"", 1)]), until(b"\"", 1) + 1),
                _ => {
                    let size = text.iter().take_while(|&&byte| belongs(byte)).count().max(1);
                    (Some(&text[..size]), size)
                }
            };
            self.0 = text.get(size..).unwrap_or_default();
            if token.is_some() {
                return token;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn finds_inputs_among_other_commands() {
        let text = b"/* INPUT(no) */ OUTPUT_FORMAT(elf) SEARCH_DIR(\"=/a b\"); # INPUT(no)\n\
                     GROUP ( libc.so.6, AS_NEEDED ( -lx ) ) EXTERN(f) INPUT(";
        let script = HostScript::parse(text);
        let expected = [
            Item::Group(true),
            Item::File { path: "libc.so.6".into(), is_certain: false },
            Item::PushState,
            Item::AsNeeded(true),
            Item::Library("x".into()),
            Item::PopState,
            Item::Group(false),
            Item::Extern("f".into()),
        ];
        assert_eq!(script.items, expected);
        assert_eq!(script.library_paths, [PathBuf::from("=/a b")]);
    }

    #[test]
    fn finds_the_symbols_of_an_assignment_within_sections() {
        let text = b"MEMORY { ram : ORIGIN = 0, LENGTH = 1M }\n\
                     SECTIONS { .text : { *(.text .text.*) a=MAX(b,2*(c))+DEFINED(d); } >ram }";
        let (refers, tests) = (vec!["b".into(), "c".into()], vec!["d".into()]);
        let statement = Statement { defines: Some("a".into()), refers, tests, is_provided: false };
        assert_eq!(HostScript::parse(text).items, [Item::Statement(statement)]);
    }
}
