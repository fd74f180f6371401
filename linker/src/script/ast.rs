//! The syntax tree of the GNU linker script language.

use crate::base::glob::Glob;
use object::elf::{ProgramType, SectionFlags, SectionType};

/// The name of a symbol, a section or a memory region.
pub type Name = Vec<u8>;

/// A stretch of one of a script's sources.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Span {
    pub source: usize,
    pub start: usize,
    pub end: usize,
}

/// A name that refers to something declared elsewhere.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Reference {
    pub name: Name,
    pub span: Span,
}

#[derive(Debug, Clone)]
pub struct Expression {
    pub term: Term,
    pub span: Span,
}

#[derive(Debug, Clone)]
pub enum Term {
    Number(u64),
    /// The location counter, `.`.
    Dot,
    Symbol(Name),
    Defined(Name),
    /// An operator or a function of values, with as many operands as it takes.
    Apply(Operator, Vec<Expression>),
    Section(SectionProperty, Name),
    Region(RegionProperty, Name),
    /// The largest need among the kernels that match; the text is a [`crate::report::map::Resource`]'s name.
    Kernel(&'static str, Name),
    HeadersSize,
    MaxPageSize,
    CommonPageSize,
    Assert(Box<Expression>, String),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Operator {
    Negate,
    Complement,
    Not,
    Absolute,
    Log2Ceil,
    Multiply,
    Divide,
    Remainder,
    Add,
    Subtract,
    ShiftLeft,
    ShiftRight,
    Less,
    LessOrEqual,
    Greater,
    GreaterOrEqual,
    Equal,
    NotEqual,
    BitAnd,
    BitXor,
    BitOr,
    And,
    Or,
    Max,
    Min,
    /// `ALIGN(value, alignment)`
    Align,
    /// `condition ? a : b`
    Choose,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum SectionProperty {
    Address,
    LoadAddress,
    Size,
    Alignment,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum RegionProperty {
    Origin,
    Length,
}

/// What may stand both inside and outside an output section.
#[derive(Debug, Clone)]
pub enum Statement {
    Assign(Assignment),
    /// `. = expression;`
    Move(Expression),
    /// An `ASSERT` on its own.
    Check(Expression),
}

#[derive(Debug, Clone)]
pub struct Assignment {
    pub name: Name,
    pub value: Expression,
    /// Takes effect only if something needs the symbol and nothing else defines it.
    pub provide: bool,
    pub hidden: bool,
}

#[derive(Debug, Clone)]
pub enum Command {
    Statement(Statement),
    Section(Box<SectionRule>),
    /// Comes before a statement that uses `DATA_SEGMENT_RELRO_END`.
    RelroEnd,
}

/// `name address (type) : AT(..) ALIGN(..) SUBALIGN(..) { contents } >region AT>region :segment =fill`
#[derive(Debug, Clone, Default)]
pub struct SectionRule {
    pub name: Name,
    pub span: Span,
    pub contents: Vec<Content>,
    pub address: Option<Expression>,
    pub load_address: Option<Expression>,
    pub align: Option<Expression>,
    pub input_align: Option<Expression>,
    pub fill: Option<Expression>,
    /// From `(NOLOAD)` or `(TYPE = ...)`.
    pub kind: Option<SectionType>,
    /// From `(INFO)`, `(COPY)` or `(OVERLAY)`.
    pub unallocated: bool,
    /// `ONLY_IF_RW` is `Some(true)`, `ONLY_IF_RO` is `Some(false)`.
    pub only_if_writable: Option<bool>,
    pub region: Option<Reference>,
    pub load_region: Option<Reference>,
    pub segments: Vec<Reference>,
    /// `CLASS(name) { ... }` gathers like an output section, for others to take from.
    pub is_class: bool,
    pub in_overlay: bool,
    /// It stands between `DATA_SEGMENT_ALIGN` and `DATA_SEGMENT_RELRO_END`.
    pub in_relro: bool,
}

#[derive(Debug, Clone)]
pub enum Content {
    Statement(Statement),
    Inputs(InputRule),
    /// `CLASS(name)`: what that class gathered, unless an earlier mention took it.
    Class(Name),
    /// `BYTE`, `SHORT`, `LONG` or `QUAD`.
    Data {
        size: u64,
        value: Expression,
    },
}

/// `file(sections ...)`
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct InputRule {
    pub file: FilePattern,
    pub patterns: Vec<SectionPattern>,
    pub keep: bool,
    pub required_flags: SectionFlags,
    pub forbidden_flags: SectionFlags,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum FilePattern {
    /// Matched against `path` or `archive:member`.
    Any(Glob),
    /// `archive:`
    Archive(Glob),
    /// `:file`, which is never an archive member.
    Plain(Glob),
}

/// Section names that are gathered, and sorted, together.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct SectionPattern {
    pub names: Vec<Glob>,
    pub excluded_files: Vec<FilePattern>,
    /// The outermost first.
    pub sorts: Vec<Sort>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Sort {
    Name,
    /// The largest first.
    Alignment,
    InitPriority,
    Reverse,
    /// Input order, whatever `--sort-section` says.
    None,
}

/// `SECTIONS { ... } INSERT AFTER anchor`
#[derive(Debug, Clone)]
pub struct Insertion {
    pub sections: Vec<Name>,
    pub anchor: Reference,
    pub after: bool,
}

#[derive(Debug, Clone)]
pub struct Region {
    pub name: Name,
    pub span: Span,
    pub origin: Expression,
    pub length: Expression,
    pub attributes: Vec<Attribute>,
}

/// One letter of a region's `(rw!x)`: a test of a section's flags.
#[derive(Debug, Clone, Copy)]
pub struct Attribute {
    pub flag: SectionFlags,
    /// `r` asks for a flag to be clear; the others for one to be set.
    pub set: bool,
    /// After a `!`, passing the test keeps a section out.
    pub excludes: bool,
}

/// An entry of `PHDRS`.
#[derive(Debug, Clone)]
pub struct SegmentRule {
    pub name: Name,
    pub kind: ProgramType,
    pub has_file_header: bool,
    pub has_program_headers: bool,
    pub load_address: Option<Expression>,
    pub flags: Option<Expression>,
}

/// `NOCROSSREFS`, or with `only_to_first`, `NOCROSSREFS_TO`.
#[derive(Debug, Clone)]
pub struct NoCrossReferences {
    pub sections: Vec<Name>,
    pub only_to_first: bool,
}

/// A node of a version script.
#[derive(Debug, Clone, Default)]
pub struct Version {
    /// `None` for the anonymous node, which only picks what is exported.
    pub name: Option<Name>,
    pub globals: Vec<SymbolPattern>,
    pub locals: Vec<SymbolPattern>,
}

#[derive(Debug, Clone)]
pub struct SymbolPattern {
    pub glob: Glob,
    /// Inside `extern "C++"`: matched against demangled names.
    pub demangled: bool,
    pub span: Span,
}

impl Expression {
    /// Calls `visit` on this expression and every one inside it.
    pub fn walk<'s>(&'s self, visit: &mut impl FnMut(&'s Term)) {
        visit(&self.term);
        match &self.term {
            Term::Apply(_, operands) => operands.iter().for_each(|operand| operand.walk(visit)),
            Term::Assert(condition, _) => condition.walk(visit),
            _ => {}
        }
    }
}

impl Statement {
    /// The symbol that it assigns to.
    pub fn target(&self) -> Option<&[u8]> {
        if let Self::Assign(assignment) = self { Some(&assignment.name) } else { None }
    }

    pub fn expression(&self) -> &Expression {
        match self {
            Self::Assign(Assignment { value, .. }) | Self::Move(value) | Self::Check(value) => {
                value
            }
        }
    }
}

impl SectionRule {
    pub fn is_discard(&self) -> bool {
        self.name == b"/DISCARD/"
    }

    pub fn inputs(&self) -> impl Iterator<Item = &InputRule> {
        self.contents.iter().filter_map(|content| match content {
            Content::Inputs(rule) => Some(rule),
            _ => None,
        })
    }

    pub fn statements(&self) -> impl Iterator<Item = &Statement> {
        self.contents.iter().filter_map(|content| match content {
            Content::Statement(statement) => Some(statement),
            _ => None,
        })
    }

    /// The expressions outside its statements.
    pub fn expressions(&self) -> impl Iterator<Item = &Expression> {
        let data = self.contents.iter().filter_map(|content| match content {
            Content::Data { value, .. } => Some(value),
            _ => None,
        });
        [&self.address, &self.load_address, &self.align, &self.input_align, &self.fill]
            .into_iter()
            .flatten()
            .chain(data)
    }

    /// Whether both gather the same inputs under the same name, and say nothing else.
    pub fn restates(&self, other: &Self) -> bool {
        let only_gathers = |rule: &Self| {
            rule.inputs().count() == rule.contents.len()
                && rule.expressions().next().is_none()
                && (rule.kind.is_none() && !rule.unallocated && rule.only_if_writable.is_none())
                && (rule.region.is_none() && rule.load_region.is_none() && rule.segments.is_empty())
        };
        self.name == other.name
            && only_gathers(self)
            && only_gathers(other)
            && self.inputs().eq(other.inputs())
    }
}
