//! The values of expressions.

use super::ast::{Expression, Operator, RegionProperty, SectionProperty, Span, Term};
use crate::Code;
use object::elf::{self, SymbolType};

/// How often a script is evaluated, at most, for its values to settle.
pub const MAX_ROUNDS: usize = 30;

/// An output section, by its index in the layout.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct OutputId(pub u32);

/// What an address moves with when the image is loaded.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Anchor {
    /// Nothing: it is a plain number.
    #[default]
    Absolute,
    /// The image, at a point before its first section.
    Start,
    Section(OutputId),
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Value {
    /// The whole address, not an offset from the anchor.
    pub number: u64,
    pub anchor: Anchor,
    /// A symbol that merely aliases another one has its type.
    pub kind: SymbolType,
}

impl Value {
    pub fn absolute(number: u64) -> Self {
        Self::anchored(number, Anchor::Absolute)
    }

    pub fn anchored(number: u64, anchor: Anchor) -> Self {
        Self { number, anchor, kind: elf::STT_NOTYPE }
    }
}

/// An error that is shown only if it is still there once the addresses have settled.
#[derive(Debug, Clone)]
pub struct Failure {
    pub span: Span,
    pub code: Code,
    pub message: String,
    pub notes: Vec<String>,
}

impl Failure {
    pub fn new(span: Span, message: impl Into<String>) -> Self {
        Self { span, code: Code::Script, message: message.into(), notes: Vec::new() }
    }
}

/// The state of a link, as far as expressions can see it. Errors are plain messages.
pub trait Scope {
    fn dot(&self) -> Value;
    fn symbol(&self, name: &[u8]) -> Result<Value, String>;
    fn is_defined(&self, name: &[u8]) -> bool;
    fn section(&self, property: SectionProperty, name: &[u8]) -> Result<Value, String>;
    fn region(&self, property: RegionProperty, name: &[u8]) -> Result<u64, String>;
    /// The largest need among the matching kernels, and a line that says whose it is.
    fn kernel(&self, resource: &str, pattern: &[u8]) -> Result<(u64, String), String>;
    /// That need alone, which may be much quicker to get.
    fn kernel_need(&self, resource: &str, pattern: &[u8]) -> Result<u64, String> {
        Ok(self.kernel(resource, pattern)?.0)
    }
    fn sizes(&self) -> Sizes;
}

#[derive(Debug, Clone, Copy, Default)]
pub struct Sizes {
    pub headers: u64,
    pub max_page: u64,
    pub common_page: u64,
}

/// A section that nothing went into may not exist, and its size is still 0.
pub fn undefined_section(property: SectionProperty, name: &[u8]) -> Result<Value, String> {
    match property {
        SectionProperty::Size => Ok(Value::absolute(0)),
        _ => Err(format!("undefined section {}", super::shown(name))),
    }
}

pub fn evaluate(expression: &Expression, scope: &dyn Scope) -> Result<Value, Failure> {
    let here = |message| Failure::new(expression.span, message);
    Ok(match &expression.term {
        Term::Number(number) => Value::absolute(*number),
        Term::Dot => scope.dot(),
        Term::Symbol(name) => scope.symbol(name).map_err(here)?,
        Term::Defined(name) => Value::absolute(scope.is_defined(name).into()),
        Term::Section(property, name) => scope.section(*property, name).map_err(here)?,
        Term::Region(property, name) => {
            Value::absolute(scope.region(*property, name).map_err(here)?)
        }
        Term::Kernel(resource, pattern) => {
            Value::absolute(scope.kernel_need(resource, pattern).map_err(here)?)
        }
        Term::HeadersSize => Value::absolute(scope.sizes().headers),
        Term::MaxPageSize => Value::absolute(scope.sizes().max_page),
        Term::CommonPageSize => Value::absolute(scope.sizes().common_page),
        Term::Assert(condition, message) if evaluate(condition, scope)?.number == 0 => {
            let notes = values_tested(condition, scope);
            return Err(Failure {
                span: condition.span,
                code: Code::Assertion,
                message: message.clone(),
                notes,
            });
        }
        Term::Assert(..) => Value::absolute(scope.dot().number),
        Term::Apply(operator, operands) => operate(*operator, operands, expression.span, scope)?,
    })
}

/// Operands that cannot change the result are not evaluated, so `DEFINED(a) && a` is safe.
fn operate(
    operator: Operator,
    operands: &[Expression],
    span: Span,
    scope: &dyn Scope,
) -> Result<Value, Failure> {
    let first = evaluate(&operands[0], scope)?;
    let number = first.number;
    Ok(match operator {
        Operator::Choose => evaluate(&operands[if number != 0 { 1 } else { 2 }], scope)?,
        Operator::And if number == 0 => Value::absolute(0),
        Operator::Or if number != 0 => Value::absolute(1),
        Operator::Negate => Value::absolute(number.wrapping_neg()),
        Operator::Complement => Value::absolute(!number),
        Operator::Not => Value::absolute((number == 0).into()),
        Operator::Absolute => Value { anchor: Anchor::Absolute, ..first },
        Operator::Log2Ceil => {
            Value::absolute((64 - number.saturating_sub(1).leading_zeros()).into())
        }
        _ => operands[1..].iter().try_fold(first, |left, right| {
            combine(operator, left, evaluate(right, scope)?)
                .map_err(|message| Failure::new(span, message))
        })?,
    })
}

fn combine(operator: Operator, left: Value, right: Value) -> Result<Value, &'static str> {
    let (a, b) = (left.number, right.number);
    // An address stays one when a plain number is added to it or masks it.
    let address = |number| match (left.anchor, right.anchor) {
        (anchor, Anchor::Absolute) | (Anchor::Absolute, anchor) => {
            Ok(Value::anchored(number, anchor))
        }
        _ => Err("at least one side of this expression must be absolute"),
    };
    Ok(Value::absolute(match operator {
        Operator::Add => return address(a.wrapping_add(b)),
        Operator::BitAnd => return address(a & b),
        Operator::BitOr => return address(a | b),
        Operator::BitXor => return address(a ^ b),
        Operator::Subtract if right.anchor == Anchor::Absolute => {
            return address(a.wrapping_sub(b));
        }
        Operator::Subtract => a.wrapping_sub(b),
        Operator::Align if !b.max(1).is_power_of_two() => {
            return Err("an alignment must be a power of 2");
        }
        Operator::Align => {
            return Ok(Value { number: align_up(a, b.max(1)), ..left });
        }
        Operator::Multiply => a.wrapping_mul(b),
        Operator::Divide => a.checked_div(b).ok_or("division by zero")?,
        Operator::Remainder => a.checked_rem(b).ok_or("division by zero")?,
        Operator::ShiftLeft => a.wrapping_shl(b as u32),
        Operator::ShiftRight => a.wrapping_shr(b as u32),
        Operator::Less => (a < b).into(),
        Operator::LessOrEqual => (a <= b).into(),
        Operator::Greater => (a > b).into(),
        Operator::GreaterOrEqual => (a >= b).into(),
        Operator::Equal => (a == b).into(),
        Operator::NotEqual => (a != b).into(),
        Operator::Max => a.max(b),
        Operator::Min => a.min(b),
        // `And` and `Or`, once their first operand has not settled the matter.
        _ => (b != 0).into(),
    }))
}

/// The sizes and resources that a failed budget looked at.
fn values_tested(condition: &Expression, scope: &dyn Scope) -> Vec<String> {
    let mut notes = Vec::new();
    condition.walk(&mut |term| match term {
        Term::Kernel(resource, pattern) => {
            notes.extend(scope.kernel(resource, pattern).map(|(_, whose)| whose))
        }
        Term::Section(SectionProperty::Size, name) => {
            let size = scope.section(SectionProperty::Size, name);
            notes.extend(
                size.map(|size| format!("{} has {} bytes", super::shown(name), size.number)),
            );
        }
        _ => {}
    });
    notes
}

/// Rounds up to a power of two. Scripts compute modulo 2^64, so this wraps too.
#[inline]
pub fn align_up(value: u64, align: u64) -> u64 {
    value.wrapping_add(align - 1) & !(align - 1)
}
