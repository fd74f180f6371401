use super::Map;
use crate::{Code, Severity};
use std::fmt;

/// One problem. Programs match on its [`code`](Self::code); the wording may change in any release.
///
/// It displays as `error:` or `warning:` and the message, then the notes and the help on indented lines.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Diagnostic(pub(super) gpuld_linker::Diagnostic);

impl Diagnostic {
    /// Whether it made the call fail.
    pub fn severity(&self) -> Severity {
        self.0.severity
    }

    /// The kind of problem.
    pub fn code(&self) -> Code {
        self.0.code
    }

    /// One line that states the problem.
    pub fn message(&self) -> &str {
        &self.0.message
    }

    /// The input at fault, as `name` or `archive(member)`.
    pub fn file(&self) -> Option<&str> {
        self.0.file.as_deref()
    }

    /// The symbol at fault, as the inputs spell it.
    pub fn symbol(&self) -> Option<&str> {
        self.0.symbol.as_deref()
    }

    /// Places and values that bear on it.
    pub fn notes(&self) -> impl ExactSizeIterator<Item = &str> {
        self.0.notes.iter().map(String::as_str)
    }

    /// What to try.
    pub fn help(&self) -> Option<&str> {
        self.0.help.as_deref()
    }
}

impl fmt::Display for Diagnostic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let label = if self.severity() == Severity::Error { "error" } else { "warning" };
        write!(f, "{label}: {}", self.0)
    }
}

/// Why a call failed. It displays as all of its diagnostics.
#[derive(Clone)]
pub struct Error {
    pub(super) diagnostics: Vec<Diagnostic>,
    pub(super) map: Option<Map>,
}

impl Error {
    /// At least one error, and any warnings, in the order in which they were found.
    pub fn diagnostics(&self) -> &[Diagnostic] {
        &self.diagnostics
    }

    /// The map, if it was [asked for](super::Options::map) and the link got as far as a layout. It
    /// shows what takes the room when a kernel is over a limit.
    pub fn map(&self) -> Option<&Map> {
        self.map.as_ref()
    }

    pub(super) fn new(errors: gpuld_linker::Errors) -> Self {
        Self { diagnostics: errors.into_iter().map(Diagnostic).collect(), map: None }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let texts: Vec<_> = self.diagnostics.iter().map(Diagnostic::to_string).collect();
        f.write_str(&texts.join("\n"))
    }
}

/// `unwrap` and `main` print this, and the text serves their reader better than the fields would.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl std::error::Error for Error {}
