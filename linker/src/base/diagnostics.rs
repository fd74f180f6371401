//! Errors and warnings as data: callers match on the [`Code`], people read the text.

use super::text::Escaped;
use serde::Serialize;
use std::fmt;

pub type Result<T> = std::result::Result<T, Errors>;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Severity {
    /// The link goes on, but its result may not be what was meant.
    Warning,
    /// Nothing is written.
    Error,
}

/// The kind of a problem.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Code {
    /// The options are wrong or contradict each other.
    Usage,
    /// A file could not be found, read or written.
    Io,
    /// An input is damaged.
    BadInput,
    /// An input or an option asks for something that cannot be linked correctly.
    Unsupported,
    /// Inputs are for different processors, or none is for the one requested.
    TargetMismatch,
    /// A symbol is used and never defined.
    UndefinedSymbol,
    /// A symbol is defined more than once.
    DuplicateSymbol,
    /// Two files disagree about a symbol's size, address space or prototype.
    SymbolMismatch,
    /// A relocation cannot be applied.
    Relocation,
    /// A linker script or a version script is wrong.
    Script,
    /// An `ASSERT` of a script does not hold.
    Assertion,
    /// Sections cannot be placed as asked, or a loader could not use them there.
    Layout,
    /// A kernel needs more registers or memory than there are.
    ResourceLimit,
    /// A kernel's needs cannot be known exactly.
    UnknownResources,
    /// Kernel metadata of several inputs cannot be united.
    Metadata,
    /// A compiler or the host linker is missing or failed.
    Tool,
    /// A defect of gpuld itself.
    Internal,
}

/// One problem: what is wrong, where, and what to try.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Diagnostic {
    /// Whether the link fails.
    pub severity: Severity,
    /// The kind of problem.
    pub code: Code,
    /// One line that states the problem.
    pub message: String,
    /// The input at fault, as `path` or `archive(member)`.
    pub file: Option<String>,
    /// The symbol at fault, as the inputs spell it.
    pub symbol: Option<String>,
    /// Places and values that bear on it.
    pub notes: Vec<String>,
    /// The way out.
    pub help: Option<String>,
    /// The problem is an option, a format or an architecture that gpuld does not know, and that the
    /// tool it stands in for may.
    #[serde(skip)]
    pub is_unknown: bool,
}

#[doc(hidden)]
impl Diagnostic {
    pub fn error(code: Code, message: impl Into<String>) -> Self {
        let message = message.into();
        Self {
            severity: Severity::Error,
            code,
            message,
            file: None,
            symbol: None,
            notes: Vec::new(),
            help: None,
            is_unknown: false,
        }
    }

    pub fn warning(code: Code, message: impl Into<String>) -> Self {
        Self { severity: Severity::Warning, ..Self::error(code, message) }
    }

    /// A file that its format's reader refused.
    pub fn bad_input(file: impl fmt::Display, error: gpuld_formats::Error) -> Self {
        let message = format!("{file}: {error}");
        let diagnostic = match error {
            gpuld_formats::Error::Unsupported { .. } => {
                Self::error(Code::Unsupported, message).unknown()
            }
            gpuld_formats::Error::OutOfMemory { .. } => Self::error(Code::Io, message),
            _ => Self::error(Code::BadInput, message).help("the file is damaged; build it again"),
        };
        diagnostic.file(file)
    }

    /// A failed file operation; `action` reads as in "cannot open".
    pub fn io(action: &str, path: &std::path::Path, error: std::io::Error) -> Self {
        Self::error(Code::Io, format!("cannot {action} {}: {error}", path.display()))
            .file(path.display())
    }

    pub fn unknown(self) -> Self {
        Self { is_unknown: true, ..self }
    }

    pub fn file(self, file: impl fmt::Display) -> Self {
        Self { file: Some(file.to_string()), ..self }
    }

    pub fn symbol(self, name: &[u8]) -> Self {
        Self { symbol: Some(String::from_utf8_lossy(name).into_owned()), ..self }
    }

    pub fn note(mut self, note: impl Into<String>) -> Self {
        self.notes.push(note.into());
        self
    }

    pub fn help(self, help: impl Into<String>) -> Self {
        Self { help: Some(help.into()), ..self }
    }
}

/// The message, then the notes and the help on indented lines. Control characters are escaped,
/// since a name from an input could otherwise steer the terminal.
impl fmt::Display for Diagnostic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Escaped::text(&self.message).fmt(f)?;
        for line in self.notes.iter().flat_map(|note| note.lines()) {
            write!(f, "\n  {}", Escaped::text(&line.replace('\t', "    ")))?;
        }
        self.help.iter().try_for_each(|help| write!(f, "\n  help: {}", Escaped::text(help)))
    }
}

/// Every problem that a phase found before it stopped.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Errors(pub Vec<Diagnostic>);

impl Errors {
    pub fn push(&mut self, error: Diagnostic) {
        self.0.push(error);
    }

    /// Keeps the errors of `result` and returns its value, so that a phase can go on looking.
    pub fn keep<T>(&mut self, result: std::result::Result<T, impl Into<Errors>>) -> Option<T> {
        result.map_err(|errors| self.0.extend(errors.into())).ok()
    }

    /// The checkpoint at the end of a phase.
    pub fn check(self) -> Result<()> {
        if self.0.is_empty() { Ok(()) } else { Err(self) }
    }

    /// All the values, or all the errors.
    pub fn gather<T>(results: impl IntoIterator<Item = Result<T>>) -> Result<Vec<T>> {
        let mut errors = Self::default();
        let values = results.into_iter().filter_map(|result| errors.keep(result)).collect();
        errors.check().map(|()| values)
    }
}

impl From<Diagnostic> for Errors {
    fn from(error: Diagnostic) -> Self {
        Self(vec![error])
    }
}

impl IntoIterator for Errors {
    type Item = Diagnostic;
    type IntoIter = std::vec::IntoIter<Diagnostic>;

    fn into_iter(self) -> Self::IntoIter {
        self.0.into_iter()
    }
}

impl fmt::Display for Errors {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let lines: Vec<_> = self.0.iter().map(Diagnostic::to_string).collect();
        f.write_str(&lines.join("\n"))
    }
}

impl std::error::Error for Errors {}
