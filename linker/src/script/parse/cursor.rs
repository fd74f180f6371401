//! Words, punctuation and brackets.

use super::Parser;
use crate::Result;
use crate::script::ast::{Name, Reference, Span};
use crate::script::model::shown;

/// In expressions.
pub fn is_symbol_byte(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || b"_.$".contains(&byte) || !byte.is_ascii()
}

/// In file names and patterns.
pub fn is_word_byte(byte: u8) -> bool {
    is_symbol_byte(byte) || b"/\\~=+[]*?-!^:@%".contains(&byte)
}

/// In the names of sections, regions and segments, which punctuation may follow with no space.
pub fn is_name_byte(byte: u8) -> bool {
    is_word_byte(byte) && !b":=".contains(&byte)
}

impl Parser<'_> {
    /// The text from the next word on. A comment that never ends is left for a rule to trip over.
    pub(super) fn rest(&mut self) -> &[u8] {
        let text = &self.script.sources[self.source].bytes;
        loop {
            let rest = &text[self.at..];
            self.at += match rest {
                [space, ..] if space.is_ascii_whitespace() => 1,
                [b'#', ..] => memchr::memchr(b'\n', rest).unwrap_or(rest.len()),
                [b'/', b'*', comment @ ..] => match memchr::memmem::find(comment, b"*/") {
                    Some(length) => length + 4,
                    None => return rest,
                },
                _ => return rest,
            };
        }
    }

    fn advance(&mut self, length: usize) {
        self.last = Span { source: self.source, start: self.at, end: self.at + length };
        self.at += length;
    }

    pub(super) fn sees(&mut self, punctuation: &str) -> bool {
        self.rest().starts_with(punctuation.as_bytes())
    }

    pub(super) fn eat(&mut self, punctuation: &str) -> bool {
        let found = self.sees(punctuation);
        if found {
            self.advance(punctuation.len());
        }
        found
    }

    pub(super) fn eat_keyword(&mut self, keyword: &str) -> bool {
        let after = self.rest().strip_prefix(keyword.as_bytes());
        after.is_some_and(|after| after.first().is_none_or(|&byte| !is_symbol_byte(byte)))
            && self.eat(keyword)
    }

    /// Takes the keyword of the first row that comes next.
    pub(super) fn eat_one_of<T: Copy>(&mut self, table: &[(&str, T)]) -> Option<T> {
        table.iter().find(|(keyword, _)| self.eat_keyword(keyword)).map(|&(_, value)| value)
    }

    pub(super) fn expect(&mut self, punctuation: &str) -> Result<()> {
        if self.eat(punctuation) { Ok(()) } else { self.unexpected(&format!("'{punctuation}'")) }
    }

    /// Takes a quoted string, or a run of accepted bytes. Returns it, and whether it was quoted.
    pub(super) fn token(&mut self, accepts: fn(u8) -> bool) -> Option<(Name, bool)> {
        let rest = self.rest();
        let (token, quoted) = match rest {
            [b'/', b'*', ..] => return None,
            [b'"', quoted @ ..] => (quoted[..memchr::memchr(b'"', quoted)?].to_vec(), true),
            _ => (rest.iter().copied().take_while(|&byte| accepts(byte)).collect(), false),
        };
        if token.is_empty() && !quoted {
            return None;
        }
        self.advance(token.len() + 2 * usize::from(quoted));
        Some((token, quoted))
    }

    pub(super) fn required(&mut self, accepts: fn(u8) -> bool, what: &str) -> Result<(Name, bool)> {
        self.token(accepts).map_or_else(|| self.unexpected(what), Ok)
    }

    pub(super) fn word(&mut self, what: &str) -> Result<Name> {
        Ok(self.required(is_word_byte, what)?.0)
    }

    pub(super) fn name(&mut self, what: &str) -> Result<Name> {
        Ok(self.required(is_name_byte, what)?.0)
    }

    pub(super) fn symbol_name(&mut self) -> Result<Name> {
        self.name("a symbol")
    }

    pub(super) fn reference(&mut self, what: &str) -> Result<Reference> {
        Ok(Reference { name: self.name(what)?, span: self.last })
    }

    /// Runs `rule`, and goes back to where it started if it finds nothing.
    pub(super) fn attempt<T>(&mut self, rule: impl FnOnce(&mut Self) -> Option<T>) -> Option<T> {
        let start = (self.at, self.last);
        let found = rule(self);
        if found.is_none() {
            (self.at, self.last) = start;
        }
        found
    }

    pub(super) fn parenthesized<T>(
        &mut self,
        rule: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<T> {
        self.expect("(")?;
        let value = rule(self)?;
        self.expect(")").map(|()| value)
    }

    pub(super) fn braces(&mut self, mut item: impl FnMut(&mut Self) -> Result<()>) -> Result<()> {
        self.expect("{")?;
        let opening = self.last;
        while !self.eat("}") {
            if self.rest().is_empty() {
                return Err(self.script.error(opening, "this '{' is never closed").into());
            }
            item(self)?;
        }
        Ok(())
    }

    pub(super) fn until_end(
        &mut self,
        mut item: impl FnMut(&mut Self) -> Result<()>,
    ) -> Result<()> {
        while !self.rest().is_empty() {
            item(self)?;
        }
        Ok(())
    }

    /// An error at the last word taken.
    pub(super) fn fail<T>(&self, message: impl std::fmt::Display) -> Result<T> {
        Err(self.script.error(self.last, message).into())
    }

    /// An error at the next word.
    pub(super) fn unexpected<T>(&mut self, expected: &str) -> Result<T> {
        let rest = self.rest();
        let length = rest.iter().take_while(|&&byte| is_name_byte(byte)).count().max(1);
        let (found, length) = match rest {
            [] => return self.fail(format!("expected {expected} after this, but the text ends")),
            [b'/', b'*', ..] => ("a comment that is never closed".to_owned(), 2),
            [b'"', quoted @ ..] if !quoted.contains(&b'"') => {
                ("a quote that is never closed".to_owned(), 1)
            }
            _ => (format!("'{}'", shown(&rest[..length]).escape_debug()), length),
        };
        self.advance(length);
        self.fail(format!("expected {expected}, found {found}"))
    }
}
