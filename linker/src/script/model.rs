//! All that the scripts of one link say, and errors that point into their text.

use super::ast::{self, Command, Expression, Name, SectionRule, Span, Statement, Term};
use crate::{Code, Diagnostic};
use annotate_snippets::{AnnotationKind, Group, Level, Renderer, Snippet};
use std::path::{Path, PathBuf};

/// A script's text. The files that it names are looked for beside `name`.
#[derive(Debug, Clone)]
pub struct Text {
    pub name: PathBuf,
    pub bytes: Vec<u8>,
}

#[derive(Debug, Default)]
pub struct Script {
    pub(super) sources: Vec<Text>,
    /// How many of the sources came by `INCLUDE`.
    pub(super) included: usize,
    /// Statements and output sections, in order, from inside and outside `SECTIONS`.
    pub commands: Vec<Command>,
    /// A `SECTIONS` without `INSERT` replaces the default layout; all else adds to it.
    pub replaces_layout: bool,
    /// From `OVERWRITE_SECTIONS`.
    pub overwrites: Vec<SectionRule>,
    pub insertions: Vec<ast::Insertion>,
    pub regions: Vec<ast::Region>,
    /// Each alias with the index of its region.
    pub region_aliases: Vec<(Name, usize)>,
    pub segments: Vec<ast::SegmentRule>,
    pub no_cross_references: Vec<ast::NoCrossReferences>,
    pub versions: Vec<ast::Version>,
    /// From dynamic lists.
    pub exported: Vec<ast::SymbolPattern>,
    pub entry: Option<Name>,
    /// From `EXTERN`.
    pub undefined: Vec<Name>,
    /// From `OUTPUT`.
    pub output: Option<Name>,
}

impl Script {
    /// Whether there is anything that bears on the layout or defines a symbol.
    pub fn is_empty(&self) -> bool {
        self.commands.is_empty() && self.overwrites.is_empty() && !self.replaces_layout
    }

    pub fn sections(&self) -> impl Iterator<Item = &SectionRule> {
        let listed = self.commands.iter().filter_map(|command| match command {
            Command::Section(rule) => Some(&**rule),
            _ => None,
        });
        listed.chain(&self.overwrites)
    }

    /// Every statement, those inside output sections included, in order.
    pub fn statements(&self) -> impl Iterator<Item = &Statement> {
        let listed = self.commands.iter().flat_map(|command| {
            let (alone, rule) = match command {
                Command::Statement(statement) => (Some(statement), None),
                Command::Section(rule) => (None, Some(&**rule)),
                Command::RelroEnd => (None, None),
            };
            alone.into_iter().chain(rule.into_iter().flat_map(SectionRule::statements))
        });
        listed.chain(self.overwrites.iter().flat_map(SectionRule::statements))
    }

    /// The expressions that are not part of a statement.
    pub(super) fn attributes(&self) -> impl Iterator<Item = &Expression> {
        let of_regions = self.regions.iter().flat_map(|region| [&region.origin, &region.length]);
        let of_segments = self
            .segments
            .iter()
            .flat_map(|segment| segment.load_address.iter().chain(&segment.flags));
        self.sections().flat_map(SectionRule::expressions).chain(of_regions).chain(of_segments)
    }

    /// Calls `visit` on every term of every expression.
    pub fn walk<'s>(&'s self, mut visit: impl FnMut(&'s Term)) {
        let expressions = self.statements().map(Statement::expression).chain(self.attributes());
        expressions.for_each(|expression| expression.walk(&mut visit));
    }

    /// Whether an expression asks for a kernel's resources.
    pub fn has_budgets(&self) -> bool {
        let mut found = false;
        self.walk(|term| found |= matches!(term, Term::Kernel(..)));
        found
    }

    pub fn region(&self, name: &[u8]) -> Option<usize> {
        let aliased =
            || self.region_aliases.iter().find(|(alias, _)| alias == name).map(|&(_, index)| index);
        self.regions.iter().position(|region| region.name == name).or_else(aliased)
    }

    /// The file and the line, from 1, where `span` starts.
    pub fn line(&self, span: Span) -> (&Path, usize) {
        let Text { name, bytes } = &self.sources[span.source];
        (name, memchr::memchr_iter(b'\n', &bytes[..span.start]).count() + 1)
    }

    /// An error that shows the line, with carets under `span`.
    pub fn error(&self, span: Span, message: impl std::fmt::Display) -> Diagnostic {
        let Text { name, bytes } = &self.sources[span.source];
        let line_start = memchr::memrchr(b'\n', &bytes[..span.start]).map_or(0, |at| at + 1);
        let line_end =
            memchr::memchr(b'\n', &bytes[span.start..]).map_or(bytes.len(), |at| span.start + at);
        let [before, marked, after] = [
            line_start..span.start,
            span.start..span.end.min(line_end),
            span.end.min(line_end)..line_end,
        ]
        .map(|range| String::from_utf8_lossy(&bytes[range]));
        let (_, line_number) = self.line(span);
        let snippet = Snippet::source(format!("{before}{marked}{after} "))
            .line_start(line_number)
            .annotation(AnnotationKind::Primary.span(before.len()..before.len() + marked.len()));
        let excerpt = Renderer::plain().render(&[Group::with_level(Level::ERROR).element(snippet)]);
        let (name, column) = (name.display(), before.chars().count() + 1);
        Diagnostic::error(Code::Script, format!("{name}:{line_number}:{column}: {message}"))
            .file(name)
            .note(excerpt)
    }
}

/// A name from a script, for a message.
pub fn shown(name: &[u8]) -> std::borrow::Cow<'_, str> {
    String::from_utf8_lossy(name)
}
