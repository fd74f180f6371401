//! Decides how a relocation is satisfied, and explains those that cannot be.

use super::bound::{Binding, Bound};
use crate::amdgpu::relocations::Reference;
use crate::amdgpu::select::unknown::made_by;
use crate::input::object::{Object, SectionId};
use crate::report::describe::Describer;
use crate::resolve::Location;
use crate::{Code, Diagnostic};
use gpuld_formats::amdgpu::reloc::{self, Formula, Row};
use gpuld_formats::names::demangle;
use gpuld_formats::reloc::FieldError;

/// What a relocation in a loaded section comes to.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Action {
    Apply,
    ThroughGot,
    /// The loader adds the load address.
    Rebase,
    /// The loader looks the symbol up.
    Import,
}

/// Why a relocation cannot be linked.
#[derive(Debug, Clone, Copy)]
pub enum Problem {
    UnknownType,
    Discarded,
    /// It would need a dynamic relocation that does not exist, or in a read-only section.
    NotPositionIndependent,
    AbsoluteFromRelative,
    Field(FieldError),
}

pub struct Failure {
    pub section: SectionId,
    pub reference: Reference,
    pub problem: Problem,
}

#[inline(always)]
pub fn decide(
    image: &Bound,
    object: &Object,
    reference: Reference,
    row: Row,
    is_writable: bool,
) -> Result<Action, Problem> {
    let binding = image.binding(object, reference.symbol);
    let by_loader = |action| match reference.kind == reloc::ABS64 && is_writable {
        true => Ok(action),
        false => Err(Problem::NotPositionIndependent),
    };
    match (row.formula, binding) {
        (_, Binding::Discarded) => Err(Problem::Discarded),
        (Formula::GotRelative, _) => Ok(Action::ThroughGot),
        (_, Binding::Preemptible) => by_loader(Action::Import),
        _ if !image.config.is_pic() => Ok(Action::Apply),
        (Formula::Absolute, Binding::Relative) => by_loader(Action::Rebase),
        // lld lets a script's absolute symbols pass, since `ALIGN(n)` makes one by accident.
        (Formula::Relative | Formula::Branch, Binding::Absolute) => {
            match image.resolution.locate(object, reference.symbol) {
                Location::Linker | Location::Undefined => Ok(Action::Apply),
                _ => Err(Problem::AbsoluteFromRelative),
            }
        }
        _ => Ok(Action::Apply),
    }
}

pub fn describe(image: &Bound, failures: Vec<Failure>) -> Vec<Diagnostic> {
    let mut describer = Describer::new(&image.resolution);
    let describe = |Failure { section, reference, problem }| {
        let object = image.resolution.section(section).0;
        let name = object.symbol_name(reference.symbol);
        let (kind, symbol) = (reloc::name(reference.kind), demangle(name));
        let (message, help) = match problem {
            Problem::UnknownType => (
                format!("unknown relocation ({kind}) against {symbol}"),
                "the object is damaged, or newer than gpuld",
            ),
            Problem::Discarded => (
                format!("relocation refers to {symbol}, a symbol in a discarded section"),
                "keep its section in the script, or give all copies of its COMDAT group the same contents",
            ),
            Problem::NotPositionIndependent => (
                format!("relocation {kind} cannot be used against {symbol} here"),
                "its address is not known until load time: recompile with -fPIC, or give the symbol hidden visibility",
            ),
            Problem::AbsoluteFromRelative => (
                format!("relocation {kind} cannot refer to absolute symbol {symbol}"),
                "the distance to it depends on the load address; reach it through the GOT",
            ),
            Problem::Field(error @ FieldError::OutsideSection) => {
                (format!("relocation {kind} is damaged: {error}"), "build the object again")
            }
            Problem::Field(error) => (
                format!("relocation {kind} against {symbol} is out of range: {error}"),
                "place the two closer together",
            ),
        };
        let place = describer.place(section, reference.offset);
        let mut error = Diagnostic::error(Code::Relocation, message)
            .file(&object.file)
            .symbol(name)
            .note(format!("referenced by {place}"))
            .help(help);
        error.notes.extend(matches!(problem, Problem::UnknownType).then(|| made_by(object)));
        error
    };
    failures.into_iter().map(describe).collect()
}
