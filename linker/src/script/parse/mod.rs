//! The parser. What counts as a word depends on the place (`*` is a wildcard in one and an operator
//! in another), so there is no token stream: each rule asks the [cursor] for the kind of
//! word that it expects.

mod cursor;
mod expression;
mod inputs;
mod sections;
mod tables;
mod versions;

use super::ast::{Assignment, Command, Name, NoCrossReferences, Span, Statement};
use super::model::{Script, Text, shown};
use crate::base::text;
use crate::{Code, Diagnostic, Result};
use std::path::{Path, PathBuf};

const MAX_INCLUDE_DEPTH: usize = 32;
const MAX_INCLUDED: usize = 10_000;

/// What kind of text is read.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Grammar {
    Script,
    /// `NAME=EXPRESSION`
    Definition,
    VersionScript,
    DynamicList,
}

/// What a script asks of the file system.
pub enum Request<'n> {
    /// `INPUT`, `GROUP` or `STARTUP`, and the name of the script that says so.
    Input {
        name: &'n [u8],
        script: &'n Path,
    },
    SearchDirectory(&'n [u8]),
}

pub trait Host {
    /// The text of an `INCLUDE`d file.
    fn include(&mut self, name: &[u8], script: &Path) -> Result<Text>;
    fn request(&mut self, request: Request) -> Result<()>;
}

/// For texts that cannot name files.
pub struct NoHost;

impl Host for NoHost {
    fn include(&mut self, _: &[u8], _: &Path) -> Result<Text> {
        Err(Diagnostic::error(Code::Internal, "a built-in script names a file").into())
    }

    fn request(&mut self, _: Request) -> Result<()> {
        self.include(b"", Path::new("")).map(drop)
    }
}

impl Script {
    /// Parses one of our own scripts.
    pub fn built_in(text: &str) -> Result<Self> {
        let mut script = Self::default();
        script.read(Grammar::Script, "the default script", text.as_bytes(), &mut NoHost)?;
        Ok(script)
    }

    /// Adds a text to the script. `host` hears of the files that it names, as they come.
    pub fn read(
        &mut self,
        grammar: Grammar,
        name: impl AsRef<Path>,
        bytes: &[u8],
        host: &mut dyn Host,
    ) -> Result<()> {
        read(self, grammar, name.as_ref(), bytes, host)
    }
}

struct Parser<'p> {
    script: &'p mut Script,
    host: &'p mut dyn Host,
    /// The source being read, and the position in it.
    source: usize,
    at: usize,
    /// The span of the last word or punctuation taken.
    last: Span,
    include_depth: usize,
    /// How many more terms the current expression may have.
    term_budget: usize,
    /// The first command after `DATA_SEGMENT_ALIGN`.
    data_segment: Option<usize>,
    /// The current statement uses `DATA_SEGMENT_RELRO_END`.
    ends_relro: bool,
}

fn read(
    script: &mut Script,
    grammar: Grammar,
    name: &Path,
    bytes: &[u8],
    host: &mut dyn Host,
) -> Result<()> {
    let source = add_source(script, name.to_owned(), bytes);
    let mut parser = Parser {
        script,
        host,
        source,
        at: 0,
        last: Span { source, start: 0, end: 0 },
        include_depth: 0,
        term_budget: 0,
        data_segment: None,
        ends_relro: false,
    };
    match grammar {
        Grammar::Script => parser.until_end(Parser::top_level),
        Grammar::Definition => parser.definition(),
        Grammar::VersionScript => parser.until_end(Parser::version),
        Grammar::DynamicList => parser.until_end(Parser::dynamic_list),
    }
}

fn add_source(script: &mut Script, name: PathBuf, bytes: &[u8]) -> usize {
    script.sources.push(Text { name, bytes: text::decode(bytes) });
    script.sources.len() - 1
}

impl Parser<'_> {
    fn top_level(&mut self) -> Result<()> {
        if self.eat(";") || self.command_statement()? {
            return Ok(());
        }
        match &*self.name("a command")? {
            b"SECTIONS" => self.sections(),
            b"OVERWRITE_SECTIONS" => self.braces(|parser| {
                let name = parser.section_name()?;
                parser.section(name).map(|rule| parser.script.overwrites.push(rule))
            }),
            b"MEMORY" => self.braces(Self::region),
            b"PHDRS" => self.braces(Self::segment),
            b"VERSION" => self.braces(Self::version),
            b"REGION_ALIAS" => self.region_alias(),
            b"INCLUDE" => self.include(Self::top_level),
            b"INPUT" | b"GROUP" | b"STARTUP" => self.files(),
            b"SEARCH_DIR" => {
                self.argument().and_then(|path| self.host.request(Request::SearchDirectory(&path)))
            }
            b"ENTRY" => self.argument().map(|name| self.script.entry = Some(name)),
            b"OUTPUT" => self.argument().map(|name| self.script.output = Some(name)),
            b"EXTERN" => self.arguments().map(|names| self.script.undefined.extend(names)),
            b"NOCROSSREFS" => self.no_cross_references(false),
            b"NOCROSSREFS_TO" => self.no_cross_references(true),
            // The inputs alone decide the target and the format.
            b"OUTPUT_ARCH" | b"OUTPUT_FORMAT" | b"TARGET" => self.arguments().map(drop),
            other => self.fail(format!("unknown command '{}'", shown(other))),
        }
    }

    /// Reads an assignment or an `ASSERT` outside any output section, if one comes next.
    fn command_statement(&mut self) -> Result<bool> {
        let Some(statement) = self.statement()? else { return Ok(false) };
        if std::mem::take(&mut self.ends_relro) {
            let start = self.data_segment.take().unwrap_or(self.script.commands.len());
            for command in &mut self.script.commands[start..] {
                if let Command::Section(rule) = command {
                    rule.in_relro = true;
                }
            }
            self.script.commands.push(Command::RelroEnd);
        }
        self.script.commands.push(Command::Statement(statement));
        Ok(true)
    }

    fn definition(&mut self) -> Result<()> {
        let name = self.symbol_name()?;
        self.expect("=")?;
        let assignment =
            Assignment { name, value: self.expression()?, provide: false, hidden: false };
        self.script.commands.push(Command::Statement(Statement::Assign(assignment)));
        self.until_end(|parser| parser.unexpected("the end of the expression"))
    }

    /// Reads another file with the same rule as the place where `INCLUDE` stands.
    fn include(&mut self, item: impl FnMut(&mut Self) -> Result<()>) -> Result<()> {
        let name = self.word("a file name")?;
        if self.include_depth == MAX_INCLUDE_DEPTH || self.script.included == MAX_INCLUDED {
            let limits =
                format!("more than {MAX_INCLUDE_DEPTH} levels or {MAX_INCLUDED} files of INCLUDE");
            return Err(self
                .script
                .error(self.last, limits)
                .help("does a script include itself?")
                .into());
        }
        let included = self.host.include(&name, &self.script.sources[self.source].name);
        let Text { name, bytes } = self.at_last_word(included)?;
        let resume = (self.source, self.at);
        (self.source, self.at) = (add_source(self.script, name, &bytes), 0);
        self.script.included += 1;
        self.include_depth += 1;
        self.until_end(item)?;
        self.include_depth -= 1;
        (self.source, self.at) = resume;
        Ok(())
    }

    fn files(&mut self) -> Result<()> {
        self.expect("(")?;
        let mut open = 1;
        while open > 0 {
            if self.eat(")") {
                open -= 1;
            } else if self.eat_keyword("AS_NEEDED") {
                self.expect("(")?;
                open += 1;
            } else if !self.eat(",") {
                let name = self.word("a file name")?;
                let added = self.host.request(Request::Input {
                    name: &name,
                    script: &self.script.sources[self.source].name,
                });
                self.at_last_word(added)?;
            }
        }
        Ok(())
    }

    /// Shows the word that named a file in the errors about that file.
    fn at_last_word<T>(&self, result: Result<T>) -> Result<T> {
        result.map_err(|mut errors| {
            for error in &mut errors.0 {
                *error = Diagnostic {
                    code: error.code,
                    help: error.help.take(),
                    ..self.script.error(self.last, &error.message)
                };
            }
            errors
        })
    }

    fn no_cross_references(&mut self, only_to_first: bool) -> Result<()> {
        let sections = self.arguments()?;
        self.script.no_cross_references.push(NoCrossReferences { sections, only_to_first });
        Ok(())
    }

    /// `(word)`
    fn argument(&mut self) -> Result<Name> {
        self.parenthesized(|parser| parser.word("a name"))
    }

    /// `(word word, word)`
    fn arguments(&mut self) -> Result<Vec<Name>> {
        let mut names = Vec::new();
        self.expect("(")?;
        while !self.eat(")") {
            if !self.eat(",") {
                names.push(self.word("a name or ')'")?);
            }
        }
        Ok(names)
    }
}
