//! The parts of the script language that a cubin cannot express, each an error that says why.

use super::pieces::{Container, Placement, writes_bytes};
use crate::cuda::program::Program;
use crate::cuda::program::roles::Part;
use crate::cuda::program::roles::{Role, Space};
use crate::layout::OutputId;
use crate::script::ast::{
    Content, Expression, Operator, SectionProperty, SectionRule, Statement, Term,
};
use crate::script::{Script, shown};
use crate::{Code, Diagnostic, Errors, Result};

pub const CODE_HAS_NO_ADDRESS: &str = "the driver loads each function on its own, so code has no addresses in a cubin; a script can only KEEP or /DISCARD/ it";
const GLOBAL_HAS_NO_ADDRESS: &str = "the driver chooses where global memory lies; `. = OFFSET;` inside the section sets an offset from there";

pub fn check(script: &Script, placement: &Placement, program: &Program) -> Result<()> {
    let mut errors = Errors::default();
    let commands = [
        (
            !script.segments.is_empty(),
            "PHDRS",
            "the driver expects a cubin's segments in a fixed order",
        ),
        (
            script.entry.is_some(),
            "ENTRY",
            "every kernel is an entry point; KEEP(*(.text.NAME)) keeps a function",
        ),
        (
            !script.versions.is_empty() || !script.exported.is_empty(),
            "VERSION",
            "a cubin has no dynamic symbols",
        ),
        (
            !script.no_cross_references.is_empty(),
            "NOCROSSREFS",
            "a cubin has no output sections that group code",
        ),
    ];
    for (_, command, reason) in commands.into_iter().filter(|&(is_used, ..)| is_used) {
        errors.push(
            Diagnostic::error(Code::Script, format!("a cubin cannot express {command}"))
                .help(reason),
        );
    }
    let checker = Checker { script, placement, program };
    for id in placement.layout.order() {
        errors.keep(placement.layout[id].rule.map_or(Ok(()), |rule| checker.section(id, rule)));
    }
    for statement in script.statements() {
        errors.keep(checker.reads_no_function(statement.expression()));
    }
    errors.check()
}

struct Checker<'c, 'a> {
    script: &'c Script,
    placement: &'c Placement<'a>,
    program: &'c Program<'a>,
}

impl Checker<'_, '_> {
    fn section(&self, id: OutputId, rule: &SectionRule) -> Result<()> {
        let name = shown(&rule.name);
        let fail = |span, what: &str, help: &str| {
            Err(self
                .script
                .error(span, format!("a cubin cannot express {what} for {name}"))
                .help(help)
                .into())
        };
        if [b".nv.constant0", b".nv.constant2"].iter().any(|bank| rule.name.starts_with(*bank)) {
            return fail(
                rule.span,
                "a layout",
                "the compiler's banks are laid out for each kernel; __constant__ variables are in .nv.constant3",
            );
        }
        if (rule.load_address.is_some() && !rule.in_overlay) || rule.load_region.is_some() {
            return fail(
                rule.span,
                "a load address",
                "the driver copies each section to its one place",
            );
        }
        let has_statement =
            rule.statements().any(|statement| !matches!(statement, Statement::Check(_)));
        match (self.placement.container(id), &rule.address) {
            (Some(Container::Code(_)), Some(address)) => {
                fail(address.span, "an absolute code address", CODE_HAS_NO_ADDRESS)
            }
            (Some(Container::Code(_)), _)
                if has_statement || rule.expressions().next().is_some() =>
            {
                fail(rule.span, "a code address or an alignment", CODE_HAS_NO_ADDRESS)
            }
            (Some(Container::Section(Space::Global, _)), Some(address))
                if !matches!(address.term, Term::Apply(Operator::Align, _) | Term::Dot) =>
            {
                fail(address.span, "an absolute address", GLOBAL_HAS_NO_ADDRESS)
            }
            (Some(Container::Shared(_)), _) if writes_bytes(&self.placement.layout[id]) => {
                fail(rule.span, "initial values", "shared memory is undefined when a kernel starts")
            }
            _ => match rule.contents.iter().find_map(|content| {
                if let Content::Data { value, .. } = content {
                    self.is_address(value, id).then_some(value)
                } else {
                    None
                }
            }) {
                Some(value) => fail(
                    value.span,
                    "an address in a data command",
                    "initialise a pointer in the source, which gives the driver a relocation",
                ),
                None => Ok(()),
            },
        }
    }

    /// Whether a value within this section depends on where the driver puts things.
    fn is_address(&self, expression: &Expression, section: OutputId) -> bool {
        let is_global = |id| {
            matches!(
                self.placement.container(id),
                Some(Container::Section(Space::Global, _) | Container::Code(_))
            )
        };
        match &expression.term {
            Term::Dot => is_global(section),
            Term::Section(SectionProperty::Address | SectionProperty::LoadAddress, name) => {
                self.placement.layout.find(name).is_some_and(is_global)
            }
            Term::Symbol(name) => {
                let assigns = |id: &OutputId| {
                    let mut statements = self.placement.layout[*id]
                        .rule
                        .into_iter()
                        .flat_map(SectionRule::statements);
                    statements.any(|statement| matches!(statement, Statement::Assign(assignment) if assignment.name == *name))
                };
                matches!(self.home(name), Some(Role::Merged(Space::Global) | Role::Own(..)))
                    || self.placement.layout.order().find(assigns).is_some_and(is_global)
            }
            Term::Apply(Operator::Subtract, both) => {
                self.is_address(&both[0], section) != self.is_address(&both[1], section)
            }
            Term::Apply(_, operands) => {
                operands.iter().any(|operand| self.is_address(operand, section))
            }
            _ => false,
        }
    }

    fn home(&self, name: &[u8]) -> Option<Role> {
        let resolution = &self.program.resolution;
        self.program.home(resolution.global(resolution.find(name)?).symbol?)
    }

    fn reads_no_function(&self, expression: &Expression) -> Result<()> {
        let mut function = None;
        expression.walk(&mut |term| match term {
            Term::Symbol(name) if matches!(self.home(name), Some(Role::Own(_, Part::Code))) => {
                function = Some(name)
            }
            _ => {}
        });
        let error = |name: &Vec<u8>| {
            self.script.error(
                expression.span,
                format!("a cubin cannot express the code address of {}", shown(name)),
            )
        };
        function.map_or(Ok(()), |name| Err(error(name).help(CODE_HAS_NO_ADDRESS).into()))
    }
}
