//! A script's assertions, each with the assignments that it depends on.

use super::image::Image;
use crate::script::Script;
use crate::script::ast::{
    Expression, Operator, RegionProperty, SectionProperty, SectionRule, Statement, Term,
};
use crate::{Errors, Result};
use foldhash::{HashMap, HashSet};

/// Something that a script gives a value to.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Variable<'s> {
    Symbol(&'s [u8]),
    Origin(usize),
    Length(usize),
}

impl Variable<'_> {
    pub fn of_region(script: &Script, property: RegionProperty, name: &[u8]) -> Option<Self> {
        let index = script.region(name)?;
        Some(if property == RegionProperty::Origin {
            Self::Origin(index)
        } else {
            Self::Length(index)
        })
    }
}

#[derive(Clone, Copy)]
pub(super) struct Step<'s> {
    /// Its place in the order of the script.
    pub position: usize,
    pub target: Variable<'s>,
    /// `None` if only a link knows it.
    pub value: Option<&'s Expression>,
    pub provide: bool,
}

/// An expression that is an `ASSERT`, or has some in it.
pub struct Assertion<'s> {
    pub expression: &'s Expression,
    reads_sections: bool,
    /// Those that it reads, itself or through assignments.
    symbols: Vec<&'s [u8]>,
    pub(super) position: usize,
    /// In order.
    pub(super) steps: Vec<Step<'s>>,
}

impl Script {
    /// All the assertions, in order. It is an error if one needs what only a link knows.
    pub fn assertions<'s>(&'s self) -> Result<Vec<Assertion<'s>>> {
        // Inside a section, a link knows only as much of its size as has been laid out.
        let enclosing: HashMap<_, _> = (self.sections())
            .flat_map(|rule| rule.statements().map(move |inner| (place(inner.expression()), rule)))
            .collect();
        let needs_link = |expression: &Expression| {
            needs_link(expression, enclosing.get(&place(expression)).copied())
        };
        let mut steps = HashMap::<Variable, Vec<Step>>::default();
        let mut add = |position, target, value: &'s Expression, provide| {
            let value = Some(value).filter(|value| needs_link(value).is_none() && !asserts(value));
            steps.entry(target).or_default().push(Step { position, target, value, provide });
        };
        for (index, region) in self.regions.iter().enumerate() {
            add(2 * index, Variable::Origin(index), &region.origin, false);
            add(2 * index + 1, Variable::Length(index), &region.length, false);
        }
        let first = 2 * self.regions.len();
        for (statement, position) in self.statements().zip(first..) {
            if let Statement::Assign(assignment) = statement {
                let target = Variable::Symbol(&assignment.name);
                add(position, target, &assignment.value, assignment.provide);
            }
        }
        let expressions = self.statements().map(Statement::expression).chain(self.attributes());
        let asserting = expressions.zip(first..).filter(|(expression, _)| asserts(expression));
        Errors::gather(asserting.map(|(expression, position)| match needs_link(expression) {
            None => Ok(Assertion::new(self, expression, position, &steps)),
            Some(what) => {
                let message = format!("a finished file does not tell {what}");
                let help = "only a link can apply this assertion; move it to a script of its own";
                Err(self.error(expression.span, message).help(help).into())
            }
        }))
    }
}

impl<'s> Assertion<'s> {
    fn new(
        script: &Script,
        expression: &'s Expression,
        position: usize,
        all_steps: &HashMap<Variable<'s>, Vec<Step<'s>>>,
    ) -> Self {
        let (mut reads_sections, mut symbols, mut steps) = (false, Vec::new(), Vec::<Step>::new());
        let (mut pending, mut seen) = (vec![expression], HashSet::default());
        while let Some(expression) = pending.pop() {
            expression.walk(&mut |term| {
                reads_sections |= matches!(term, Term::Section(..));
                let variable = match term {
                    Term::Symbol(name) | Term::Defined(name) => Some(Variable::Symbol(name)),
                    Term::Region(property, name) => Variable::of_region(script, *property, name),
                    _ => None,
                };
                let Some(variable) = variable.filter(|&variable| seen.insert(variable)) else {
                    return;
                };
                if let Variable::Symbol(name) = variable {
                    symbols.push(name);
                }
                for step in all_steps.get(&variable).into_iter().flatten() {
                    steps.push(*step);
                    pending.extend(step.value);
                }
            });
        }
        steps.sort_by_key(|step| step.position);
        Self { expression, reads_sections, symbols, position, steps }
    }

    /// If this is false for all images of a target, it is enough to apply the assertion to one.
    pub fn looks_at(&self, image: &Image) -> bool {
        self.reads_sections || self.symbols.iter().any(|&name| image.symbols.contains_key(name))
    }

    /// The parts that each have to hold: the operands of the condition's `&&`, or else the whole.
    pub(super) fn conditions(&self) -> Vec<&'s Expression> {
        let Term::Assert(condition, _) = &self.expression.term else {
            return vec![self.expression];
        };
        let (mut pending, mut parts) = (vec![&**condition], Vec::new());
        while let Some(part) = pending.pop() {
            match &part.term {
                Term::Apply(Operator::And, operands) => pending.extend(operands.iter().rev()),
                _ => parts.push(part),
            }
        }
        parts
    }

    /// The resources and patterns that a part of it depends on, each once.
    pub(super) fn budgets(&self, part: &'s Expression) -> Vec<(&'static str, &'s [u8])> {
        let (mut pending, mut seen, mut budgets) = (vec![part], HashSet::default(), Vec::new());
        while let Some(expression) = pending.pop() {
            expression.walk(&mut |term| match term {
                Term::Kernel(resource, pattern) => budgets.push((*resource, &pattern[..])),
                Term::Symbol(name) if seen.insert(name) => {
                    let own =
                        self.steps.iter().filter(|step| step.target == Variable::Symbol(name));
                    pending.extend(own.filter_map(|step| step.value));
                }
                _ => {}
            });
        }
        budgets.sort_unstable();
        budgets.dedup();
        budgets
    }
}

fn place(expression: &Expression) -> (usize, usize) {
    (expression.span.source, expression.span.start)
}

fn asserts(expression: &Expression) -> bool {
    let mut found = false;
    expression.walk(&mut |term| found |= matches!(term, Term::Assert(..)));
    found
}

/// What the expression asks for that is gone once the link is over, if anything.
fn needs_link(expression: &Expression, enclosing: Option<&SectionRule>) -> Option<&'static str> {
    let mut need = None;
    expression.walk(&mut |term| {
        need = need.or(match term {
            Term::Dot => Some("the location counter"),
            Term::HeadersSize => Some("SIZEOF_HEADERS"),
            Term::MaxPageSize | Term::CommonPageSize => Some("the page size of its link"),
            Term::Section(SectionProperty::LoadAddress, _) => Some("a load address"),
            Term::Section(SectionProperty::Size, name) => enclosing
                .filter(|rule| rule.name == *name)
                .map(|_| "the size of a section up to here"),
            _ => None,
        });
    });
    need
}
