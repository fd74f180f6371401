//! Version scripts and dynamic lists.

use super::Parser;
use super::cursor::is_word_byte;
use crate::Result;
use crate::base::glob::Glob;
use crate::script::ast::{SymbolPattern, Version};

impl Parser<'_> {
    /// `NAME { global: ...; local: ...; } PARENT;`
    pub(super) fn version(&mut self) -> Result<()> {
        let name = if self.sees("{") { None } else { Some(self.name("a version name or '{'")?) };
        let versions = &self.script.versions;
        if versions.first().is_some_and(|first| first.name.is_none() != name.is_none()) {
            return self.fail("an anonymous version cannot be combined with named ones");
        }
        let version = Version { name, ..self.version_body()? };
        // Parents are for people: no loader reads them, and lld does not record them.
        while !self.eat(";") {
            self.name("';'")?;
        }
        self.script.versions.push(version);
        Ok(())
    }

    /// `{ name; ... };`
    pub(super) fn dynamic_list(&mut self) -> Result<()> {
        let Version { globals, locals, .. } = self.version_body()?;
        if let Some(local) = locals.first() {
            return Err(self
                .script
                .error(local.span, "a dynamic list has no local symbols")
                .into());
        }
        self.script.exported.extend(globals);
        self.expect(";")
    }

    fn version_body(&mut self) -> Result<Version> {
        let (mut version, mut is_local) = (Version::default(), false);
        self.braces(|parser| {
            let label = |parser: &mut Self| {
                let is_local = parser.eat_one_of(&[("local", true), ("global", false)])?;
                (!parser.sees("::") && parser.eat(":")).then_some(is_local)
            };
            if let Some(label) = parser.attempt(label) {
                is_local = label;
                return Ok(());
            }
            let patterns = if is_local { &mut version.locals } else { &mut version.globals };
            if parser
                .attempt(|parser| (parser.eat_keyword("extern") && parser.sees("\"")).then_some(()))
                .is_none()
            {
                return parser.symbol_pattern(false).map(|pattern| patterns.push(pattern));
            }
            let demangled = match &*parser.word("a language")? {
                b"C" => false,
                b"C++" => true,
                _ => return parser.fail("the languages are \"C\" and \"C++\""),
            };
            parser.braces(|parser| {
                parser.symbol_pattern(demangled).map(|pattern| patterns.push(pattern))
            })?;
            parser.eat(";");
            Ok(())
        })?;
        Ok(version)
    }

    fn symbol_pattern(&mut self, demangled: bool) -> Result<SymbolPattern> {
        let (word, quoted) = self.required(is_word_byte, "a symbol or '}'")?;
        // Quotes turn wildcards off only where names can hold them, as in `f(int*)`.
        let glob = if quoted && demangled { Glob::literal(&word) } else { Glob::new(&word) };
        let pattern = SymbolPattern { glob, demangled, span: self.last };
        if !self.sees("}") {
            self.expect(";")?;
        }
        Ok(pattern)
    }
}
