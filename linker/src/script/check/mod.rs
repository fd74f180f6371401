//! Applies a script's assertions to images that have been linked already, by anyone.
//!
//! Code that needs no device link has an image for each source file. So the kernels of all images
//! for one target count together, as if one link had made them. Sections and symbols are each image's own.

mod assertion;
mod image;

pub use assertion::Assertion;
pub use image::{Image, Wanted};

use super::ast::{Expression, RegionProperty, SectionProperty, Term};
use super::eval::{Failure, MAX_ROUNDS, Scope, Sizes, Value, evaluate, undefined_section};
use super::{Script, shown};
use crate::Code;
use crate::report::budgets::Budgets;
use assertion::Variable;
use foldhash::{HashMap, HashSet};
use gpuld_formats::names::demangle;
use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;

pub enum Outcome {
    Holds,
    /// With each kernel that breaks it, by its index, and the resource that it is judged by.
    Fails(Failure, BTreeSet<(usize, &'static str)>),
    /// It names a kernel, a symbol or a section that is not there.
    Absent(Failure),
    /// It cannot be evaluated, as after a division by zero.
    Error(Failure),
}

/// The script and the kernels of one target.
pub struct Checker<'s> {
    script: &'s Script,
    budgets: Budgets<'s>,
    /// The output sections that the script makes and that a cubin does not keep by name.
    dissolved: HashSet<&'s [u8]>,
    /// Finding the largest need takes a pass over the kernels, and is asked for once for each of them.
    largest: RefCell<HashMap<(String, Vec<u8>), Need>>,
}

type Need = Result<(u64, String), String>;

impl<'s> Checker<'s> {
    pub fn new(script: &'s Script, budgets: Budgets<'s>) -> Self {
        const KEPT: [&[u8]; 3] = [b".nv.constant3", b".nv.global", b".nv.global.init"];
        let names = script.sections().map(|rule| &rule.name[..]);
        let dissolved = names.filter(|name| !KEPT.contains(name)).collect();
        Self { script, budgets, dissolved, largest: RefCell::default() }
    }

    pub fn apply(&self, assertion: &Assertion<'s>, image: &Image) -> Outcome {
        let mut view = View::new(self, assertion, image, None);
        match view.settle(assertion.expression) {
            Ok(_) => Outcome::Holds,
            Err(failure) if failure.code == Code::Assertion => {
                Outcome::Fails(failure, self.culprits(assertion, image))
            }
            Err(failure) if view.met_absence.get() => Outcome::Absent(failure),
            Err(failure) => Outcome::Error(failure),
        }
    }

    /// A kernel breaks a condition if that still fails when each pattern that names the kernel
    /// stands for it alone.
    fn culprits(
        &self,
        assertion: &Assertion<'s>,
        image: &Image,
    ) -> BTreeSet<(usize, &'static str)> {
        let has_plain_conditions = matches!(assertion.expression.term, Term::Assert(..));
        let fails =
            |condition, only| match View::new(self, assertion, image, only).settle(condition) {
                Ok(value) => has_plain_conditions && value.number == 0,
                Err(failure) => failure.code == Code::Assertion,
            };
        let mut culprits = BTreeSet::new();
        for condition in assertion.conditions().into_iter().filter(|part| fails(part, None)) {
            for (resource, pattern) in assertion.budgets(condition) {
                let named = self.budgets.matching(pattern).iter().copied();
                let over = named.filter(|&kernel| fails(condition, Some(kernel)));
                culprits.extend(over.map(|kernel| (kernel, resource)));
            }
        }
        culprits
    }
}

/// A variable's value, or why it has none and whether that is for something that the image lacks.
type Known = Result<Value, (String, bool)>;

/// What one assertion sees.
struct View<'v, 's> {
    checker: &'v Checker<'s>,
    assertion: &'v Assertion<'s>,
    image: &'v Image,
    /// The one kernel that the patterns which name it stand for.
    only: Option<usize>,
    /// What this round has assigned so far, and what the one before ended with.
    current: HashMap<Variable<'s>, Known>,
    earlier: HashMap<Variable<'s>, Known>,
    met_absence: Cell<bool>,
}

impl<'v, 's> View<'v, 's> {
    fn new(
        checker: &'v Checker<'s>,
        assertion: &'v Assertion<'s>,
        image: &'v Image,
        only: Option<usize>,
    ) -> Self {
        let earlier = assertion.steps.iter().map(|step| (step.target, Ok(Value::default())));
        let (earlier, current, met_absence) =
            (earlier.collect(), HashMap::default(), Cell::new(false));
        Self { checker, assertion, image, only, current, earlier, met_absence }
    }

    /// As in a link, a symbol may be used before its assignment, so the assignments are repeated
    /// until nothing changes.
    fn settle(&mut self, expression: &Expression) -> Result<Value, Failure> {
        let Assertion { steps, position, .. } = self.assertion;
        let (before, after) =
            steps.split_at(steps.partition_point(|step| step.position < *position));
        for _ in 0..MAX_ROUNDS {
            before.iter().for_each(|step| self.assign(step));
            self.met_absence.set(false);
            let (value, met_absence) = (evaluate(expression, self), self.met_absence.get());
            after.iter().for_each(|step| self.assign(step));
            if self.current == self.earlier {
                self.met_absence.set(met_absence);
                return value;
            }
            self.earlier = std::mem::take(&mut self.current);
        }
        self.met_absence.set(false);
        let message =
            format!("the symbols in this assertion have not settled after {MAX_ROUNDS} rounds");
        Err(Failure::new(expression.span, message))
    }

    fn assign(&mut self, step: &assertion::Step<'s>) {
        let in_image = self.in_image(step.target);
        let is_alone =
            || self.assertion.steps.iter().filter(|other| other.target == step.target).count() == 1;
        self.met_absence.set(false);
        let known = match (step.value, in_image) {
            _ if step.provide && self.current.contains_key(&step.target) => return,
            (_, Some(value)) if step.provide => Ok(value),
            (Some(expression), _) => evaluate(expression, self)
                .map_err(|failure| (failure.message, self.met_absence.get())),
            // The link has left the symbol's last value in the file.
            (None, Some(value)) if is_alone() => Ok(value),
            (None, _) => Err(("it uses a value that only a link knows".into(), in_image.is_none())),
        };
        self.current.insert(step.target, known);
    }

    fn in_image(&self, variable: Variable) -> Option<Value> {
        let Variable::Symbol(name) = variable else { return None };
        *self.image.symbols.get(name)?
    }

    fn value(&self, variable: Variable) -> Option<Result<Value, String>> {
        let from_image = || self.in_image(variable).map(Ok);
        let assigned = |values: &HashMap<Variable, Known>| values.get(&variable).cloned();
        let known =
            assigned(&self.current).or_else(from_image).or_else(|| assigned(&self.earlier))?;
        Some(known.map_err(|(message, is_absence)| self.fail(message, is_absence)))
    }

    fn fail(&self, message: String, is_absence: bool) -> String {
        self.met_absence.set(is_absence);
        message
    }
}

impl Scope for View<'_, '_> {
    /// Only the value of an `ASSERT` asks for it, which nothing uses.
    fn dot(&self) -> Value {
        Value::default()
    }

    fn symbol(&self, name: &[u8]) -> Result<Value, String> {
        self.value(Variable::Symbol(name)).unwrap_or_else(|| {
            Err(match self.image.symbols.contains_key(name) {
                true => format!("a cubin has no code address for {}", demangle(name)),
                false => self.fail(format!("symbol not found: {}", demangle(name)), true),
            })
        })
    }

    fn is_defined(&self, name: &[u8]) -> bool {
        self.current.contains_key(&Variable::Symbol(name)) || self.image.symbols.contains_key(name)
    }

    fn section(&self, property: SectionProperty, name: &[u8]) -> Result<Value, String> {
        match self.image.section(property, name) {
            Some(value) => Ok(value),
            None if self.image.is_cubin && self.checker.dissolved.contains(name) => Err(format!(
                "a finished cubin does not tell what the script's {} held",
                shown(name)
            )),
            None => undefined_section(property, name).map_err(|message| self.fail(message, true)),
        }
    }

    fn region(&self, property: RegionProperty, name: &[u8]) -> Result<u64, String> {
        let variable = Variable::of_region(self.checker.script, property, name);
        let missing = || Err(format!("there is no memory region '{}'", shown(name)));
        Ok(variable.and_then(|variable| self.value(variable)).unwrap_or_else(missing)?.number)
    }

    fn kernel(&self, resource: &str, pattern: &[u8]) -> Need {
        let Checker { budgets, largest, .. } = self.checker;
        let is_named = |kernel: &usize| budgets.matching(pattern).binary_search(kernel).is_ok();
        if let Some(value) =
            self.only.filter(is_named).and_then(|only| budgets.need(only, resource))
        {
            return Ok((value, String::new()));
        }
        let mut largest = largest.borrow_mut();
        let need = largest.entry((resource.into(), pattern.into()));
        let need = need.or_insert_with(|| budgets.largest(resource, pattern));
        need.clone().map_err(|message| self.fail(message, true))
    }

    /// An assertion that asks for one of these has been refused.
    fn sizes(&self) -> Sizes {
        Sizes::default()
    }
}
