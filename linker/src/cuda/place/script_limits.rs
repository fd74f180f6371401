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
    let mut refuse = |command: &str, reason: &str| {
        let message = format!("a cubin cannot express {command}");
        errors.push(Diagnostic::error(Code::Script, message).help(reason));
    };
    if !script.segments.is_empty() {
        refuse("PHDRS", "the driver expects a cubin's segments in a fixed order");
    }
    if script.entry.is_some() {
        refuse("ENTRY", "every kernel is an entry point; KEEP(*(.text.NAME)) keeps a function");
    }
    if !script.versions.is_empty() || !script.exported.is_empty() {
        refuse("VERSION", "a cubin has no dynamic symbols");
    }
    if !script.no_cross_references.is_empty() {
        refuse("NOCROSSREFS", "a cubin has no output sections that group code");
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
            let message = format!("a cubin cannot express {what} for {name}");
            Err(self.script.error(span, message).help(help).into())
        };
        if [b".nv.constant0", b".nv.constant2"].iter().any(|bank| rule.name.starts_with(*bank)) {
            let help = "the compiler's banks are laid out for each kernel; __constant__ variables are in .nv.constant3";
            return fail(rule.span, "a layout", help);
        }
        if (rule.load_address.is_some() && !rule.in_overlay) || rule.load_region.is_some() {
            let help = "the driver copies each section to its one place";
            return fail(rule.span, "a load address", help);
        }
        let has_statement =
            rule.statements().any(|statement| !matches!(statement, Statement::Check(_)));
        let needs_address = has_statement || rule.expressions().next().is_some();
        match (self.placement.container(id), &rule.address) {
            (Some(Container::Code(_)), Some(address)) => {
                fail(address.span, "an absolute code address", CODE_HAS_NO_ADDRESS)
            }
            (Some(Container::Code(_)), _) if needs_address => {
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
            _ => rule.contents.iter().try_for_each(|content| match content {
                Content::Data { value, .. } if self.is_address(value, id) => {
                    let help =
                        "initialise a pointer in the source, which gives the driver a relocation";
                    fail(value.span, "an address in a data command", help)
                }
                _ => Ok(()),
            }),
        }
    }

    /// Whether a value within this section depends on where the driver puts things.
    fn is_address(&self, expression: &Expression, section: OutputId) -> bool {
        let is_global = |id| {
            let container = self.placement.container(id);
            matches!(container, Some(Container::Section(Space::Global, _) | Container::Code(_)))
        };
        match &expression.term {
            Term::Dot => is_global(section),
            Term::Section(SectionProperty::Address | SectionProperty::LoadAddress, name) => {
                self.placement.layout.find(name).is_some_and(is_global)
            }
            Term::Symbol(name) => {
                let sets_it = |statement: &Statement| matches!(statement, Statement::Assign(assignment) if assignment.name == *name);
                let assigns = |&id: &OutputId| {
                    self.placement.layout[id]
                        .rule
                        .is_some_and(|rule| rule.statements().any(sets_it))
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
        self.program.home(self.program.find(name)?)
    }

    fn reads_no_function(&self, expression: &Expression) -> Result<()> {
        let mut function = None;
        expression.walk(&mut |term| match term {
            Term::Symbol(name) if matches!(self.home(name), Some(Role::Own(_, Part::Code))) => {
                function = Some(name)
            }
            _ => {}
        });
        let Some(name) = function else { return Ok(()) };
        let message = format!("a cubin cannot express the code address of {}", shown(name));
        Err(self.script.error(expression.span, message).help(CODE_HAS_NO_ADDRESS).into())
    }
}
