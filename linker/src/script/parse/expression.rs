//! Expressions, and the statements that are made of them.

use super::Parser;
use super::cursor::{is_name_byte, is_symbol_byte};
use crate::Result;
use crate::script::ast::{
    Assignment, Expression, Name, Operator, RegionProperty, SectionProperty, Span, Statement, Term,
};
use crate::script::model::shown;

/// Parsing and evaluation recurse, so an expression's size and nesting are bounded.
const MAX_TERMS: usize = 1000;
const MAX_NESTING: usize = 64;

/// Spelling, operator and precedence. A spelling comes before those that it starts with.
const BINARY: &[(&str, Operator, u8)] = &[
    ("*", Operator::Multiply, 10),
    ("/", Operator::Divide, 10),
    ("%", Operator::Remainder, 10),
    ("+", Operator::Add, 9),
    ("-", Operator::Subtract, 9),
    ("<<", Operator::ShiftLeft, 8),
    (">>", Operator::ShiftRight, 8),
    ("<=", Operator::LessOrEqual, 7),
    (">=", Operator::GreaterOrEqual, 7),
    ("<", Operator::Less, 7),
    (">", Operator::Greater, 7),
    ("==", Operator::Equal, 6),
    ("!=", Operator::NotEqual, 6),
    ("&&", Operator::And, 2),
    ("||", Operator::Or, 1),
    ("&", Operator::BitAnd, 5),
    ("^", Operator::BitXor, 4),
    ("|", Operator::BitOr, 3),
];

const COMPOUND: &[(&str, Operator)] = &[
    ("+=", Operator::Add),
    ("-=", Operator::Subtract),
    ("*=", Operator::Multiply),
    ("/=", Operator::Divide),
    ("<<=", Operator::ShiftLeft),
    (">>=", Operator::ShiftRight),
    ("&=", Operator::BitAnd),
    ("^=", Operator::BitXor),
    ("|=", Operator::BitOr),
];

const UNARY: &[(&str, Operator)] =
    &[("-", Operator::Negate), ("~", Operator::Complement), ("!", Operator::Not)];

impl Parser<'_> {
    /// Reads an assignment or an `ASSERT`, if one comes next.
    pub(super) fn statement(&mut self) -> Result<Option<Statement>> {
        const WRAPPERS: &[(&str, (bool, bool))] = &[
            ("PROVIDE", (true, false)),
            ("HIDDEN", (false, true)),
            ("PROVIDE_HIDDEN", (true, true)),
        ];
        if self.attempt(|parser| parser.eat_keyword("ASSERT").then_some(())).is_some() {
            self.at = self.last.start;
            self.term_budget = MAX_TERMS;
            let check = self.operand(0)?;
            self.eat(";");
            return Ok(Some(Statement::Check(check)));
        }
        let statement = if let Some((provide, hidden)) = self.eat_one_of(WRAPPERS) {
            self.parenthesized(|parser| {
                let name = parser.symbol_name()?;
                parser.expect("=")?;
                Ok(Statement::Assign(Assignment {
                    name,
                    value: parser.expression()?,
                    provide,
                    hidden,
                }))
            })?
        } else {
            let target = self
                .assignment_target(is_symbol_byte)
                .or_else(|| self.assignment_target(is_name_byte));
            let Some((name, span, operator)) = target else { return Ok(None) };
            let mut value = self.expression()?;
            if let Some(operator) = operator {
                let term = if name == b"." { Term::Dot } else { Term::Symbol(name.clone()) };
                value =
                    self.since(span, Term::Apply(operator, vec![Expression { term, span }, value]));
            }
            match &*name {
                b"." => Statement::Move(value),
                _ => Statement::Assign(Assignment { name, value, provide: false, hidden: false }),
            }
        };
        self.expect(";").map(|()| Some(statement))
    }

    fn assignment_target(
        &mut self,
        accepts: fn(u8) -> bool,
    ) -> Option<(Name, Span, Option<Operator>)> {
        self.attempt(|parser| {
            let (name, span) = (parser.token(accepts)?.0, parser.last);
            let operator = COMPOUND
                .iter()
                .find(|(spelling, _)| parser.eat(spelling))
                .map(|&(_, operator)| operator);
            (operator.is_some() || parser.eat("=")).then_some((name, span, operator))
        })
    }

    pub(super) fn expression(&mut self) -> Result<Expression> {
        self.term_budget = MAX_TERMS;
        self.conditional(0)
    }

    /// An expression that ends before any operator. A fill is one, as `/DISCARD/` may follow it.
    pub(super) fn lone_operand(&mut self) -> Result<Expression> {
        self.term_budget = MAX_TERMS;
        self.operand(0)
    }

    fn since(&self, start: Span, term: Term) -> Expression {
        Expression { term, span: Span { end: self.last.end, ..start } }
    }

    fn conditional(&mut self, depth: usize) -> Result<Expression> {
        let condition = self.binary(0, depth)?;
        if !self.eat("?") {
            return Ok(condition);
        }
        let (start, then) = (condition.span, self.conditional(depth + 1)?);
        self.expect(":")?;
        let otherwise = self.conditional(depth + 1)?;
        Ok(self.since(start, Term::Apply(Operator::Choose, vec![condition, then, otherwise])))
    }

    /// Operands joined by operators that bind tighter than `above`.
    fn binary(&mut self, above: u8, depth: usize) -> Result<Expression> {
        let mut left = self.operand(depth)?;
        while let Some(&(spelling, operator, precedence)) =
            BINARY.iter().find(|(spelling, ..)| self.sees(spelling))
            && precedence > above
            && !self.sees("/*")
        {
            self.eat(spelling);
            let (start, right) = (left.span, self.binary(precedence, depth + 1)?);
            left = self.since(start, Term::Apply(operator, vec![left, right]));
        }
        Ok(left)
    }

    fn operand(&mut self, depth: usize) -> Result<Expression> {
        if depth > MAX_NESTING || self.term_budget == 0 {
            return self.fail(format!(
                "an expression may have {MAX_TERMS} terms and nest {MAX_NESTING} deep"
            ));
        }
        self.term_budget -= 1;
        if self.sees("(") {
            return self.parenthesized(|parser| parser.conditional(depth + 1));
        }
        if self.eat("+") {
            return self.operand(depth + 1);
        }
        if let Some(&(_, operator)) = UNARY.iter().find(|(spelling, _)| self.eat(spelling)) {
            let (start, operand) = (self.last, self.operand(depth + 1)?);
            return Ok(self.since(start, Term::Apply(operator, vec![operand])));
        }
        let (name, quoted) = self.required(is_symbol_byte, "an expression")?;
        let start = self.last;
        let term = match &*name {
            _ if quoted => Term::Symbol(name),
            b"." => Term::Dot,
            b"SIZEOF_HEADERS" => Term::HeadersSize,
            [b'0'..=b'9', ..] => {
                Term::Number(number(&name).map_or_else(|| self.fail("malformed number"), Ok)?)
            }
            _ => self.call(&name, depth + 1)?.unwrap_or(Term::Symbol(name)),
        };
        Ok(self.since(start, term))
    }

    /// The arguments of the function `name`; `None` if there is no such function.
    fn call(&mut self, name: &[u8], depth: usize) -> Result<Option<Term>> {
        let span = self.last;
        let here = |term| Expression { term, span };
        // `ALIGN(n)` is a plain number, not a place in the current section.
        let align_dot = |alignment| {
            Term::Apply(
                Operator::Align,
                vec![here(Term::Apply(Operator::Absolute, vec![here(Term::Dot)])), alignment],
            )
        };
        Ok(Some(match name {
            b"ABSOLUTE" => Term::Apply(Operator::Absolute, self.operands(1..=1, depth)?),
            b"LOG2CEIL" => Term::Apply(Operator::Log2Ceil, self.operands(1..=1, depth)?),
            b"MAX" => Term::Apply(Operator::Max, self.operands(2..=2, depth)?),
            b"MIN" => Term::Apply(Operator::Min, self.operands(2..=2, depth)?),
            b"ALIGN" => match <[_; 1]>::try_from(self.operands(1..=2, depth)?) {
                Ok([alignment]) => align_dot(alignment),
                Err(both) => Term::Apply(Operator::Align, both),
            },
            b"DATA_SEGMENT_ALIGN" => {
                self.data_segment = Some(self.script.commands.len());
                align_dot(self.operands(2..=2, depth)?.swap_remove(0))
            }
            b"DATA_SEGMENT_RELRO_END" => {
                self.ends_relro = true;
                self.operands(2..=2, depth).map(|_| align_dot(here(Term::MaxPageSize)))?
            }
            b"DATA_SEGMENT_END" => self.operands(1..=1, depth).map(|_| Term::Dot)?,
            b"SEGMENT_START" => self.operands(2..=2, depth)?.swap_remove(1).term,
            b"ADDR" => Term::Section(SectionProperty::Address, self.argument()?),
            b"LOADADDR" => Term::Section(SectionProperty::LoadAddress, self.argument()?),
            b"SIZEOF" => Term::Section(SectionProperty::Size, self.argument()?),
            b"ALIGNOF" => Term::Section(SectionProperty::Alignment, self.argument()?),
            b"ORIGIN" => Term::Region(RegionProperty::Origin, self.argument()?),
            b"LENGTH" => Term::Region(RegionProperty::Length, self.argument()?),
            b"DEFINED" => Term::Defined(self.argument()?),
            b"KERNEL_REGISTERS" => Term::Kernel("registers", self.argument()?),
            b"KERNEL_STACK" => Term::Kernel("stack", self.argument()?),
            b"KERNEL_SHARED" => Term::Kernel("shared", self.argument()?),
            b"CONSTANT" => self.parenthesized(|parser| match &*parser.name("a constant")? {
                b"MAXPAGESIZE" => Ok(Term::MaxPageSize),
                b"COMMONPAGESIZE" => Ok(Term::CommonPageSize),
                _ => parser.fail("the constants are MAXPAGESIZE and COMMONPAGESIZE"),
            })?,
            b"ASSERT" => self.parenthesized(|parser| {
                let condition = parser.conditional(depth)?;
                parser.expect(",")?;
                Ok(Term::Assert(
                    Box::new(condition),
                    shown(&parser.word("a message")?).into_owned(),
                ))
            })?,
            _ if self.sees("(") && !self.sees_section_type() => {
                return self.fail(format!("unknown function '{}'", shown(name)));
            }
            _ => return Ok(None),
        }))
    }

    fn operands(
        &mut self,
        count: std::ops::RangeInclusive<usize>,
        depth: usize,
    ) -> Result<Vec<Expression>> {
        self.parenthesized(|parser| {
            let mut operands = vec![parser.conditional(depth)?];
            while operands.len() < *count.start()
                || (operands.len() < *count.end() && parser.sees(","))
            {
                parser.expect(",")?;
                operands.push(parser.conditional(depth)?);
            }
            Ok(operands)
        })
    }
}

/// `0x10`, `10h`, `16`, `4K` or `1M`. As in lld, a leading zero does not mean octal.
fn number(word: &[u8]) -> Option<u64> {
    let text = std::str::from_utf8(word).ok()?.to_ascii_lowercase();
    let (digits, scale) = match text.as_bytes().last() {
        Some(b'k') => (&text[..text.len() - 1], 1 << 10),
        Some(b'm') => (&text[..text.len() - 1], 1 << 20),
        _ => (&*text, 1),
    };
    let hexadecimal = digits.strip_prefix("0x").or_else(|| digits.strip_suffix('h'));
    hexadecimal
        .map_or_else(|| digits.parse(), |digits| u64::from_str_radix(digits, 16))
        .ok()?
        .checked_mul(scale)
}
