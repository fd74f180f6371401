//! The symbols that a script reads and those that it defines.

use super::ast::{Assignment, Expression, Span, Statement, Term};
use super::eval::Value;
use super::model::Script;
use crate::input::extract::GlobalId;
use crate::resolve::{Global, Location, Resolution, Rules};
use object::elf;

pub struct ScriptSymbol {
    pub global: GlobalId,
    /// What the objects made of the name. An expression sees that until the first assignment.
    pub replaced: Global,
    /// The `PROVIDE` of this name that takes effect, by its expression's place.
    provision: Option<Span>,
    /// Set by [`crate::layout::assign()`].
    pub value: Value,
}

pub type ScriptSymbols<'a> = indexmap::IndexMap<&'a [u8], ScriptSymbol, foldhash::fast::FixedState>;

fn reads(expression: &Expression) -> Vec<&[u8]> {
    let mut names = Vec::new();
    expression.walk(&mut |term| {
        if let Term::Symbol(name) = term {
            names.push(&**name);
        }
    });
    names
}

impl Script {
    /// Adds the names that the script needs, which may extract archive members.
    pub fn require<'a>(&'a self, rules: &mut Rules<'a, '_>) {
        rules.also_required.extend(
            self.undefined.iter().map(|name| &**name).chain(self.attributes().flat_map(reads)),
        );
        for statement in self.statements() {
            match statement {
                Statement::Assign(Assignment { name, value, provide: true, .. }) => {
                    rules.provisions.push((name, reads(value)));
                }
                _ => {
                    rules.assigned.extend(statement.target());
                    rules.also_required.extend(reads(statement.expression()));
                }
            }
        }
    }

    /// Takes over the names that the script defines.
    pub fn declare<'a>(&'a self, resolution: &mut Resolution<'a>) -> ScriptSymbols<'a> {
        let mut symbols = ScriptSymbols::default();
        for statement in self.statements() {
            let Statement::Assign(Assignment { name, value, provide, hidden }) = statement else {
                continue;
            };
            let before = resolution.find(name).map(|id| *resolution.global(id));
            if *provide && before.is_none_or(|global| global.is_defined()) {
                continue;
            }
            let global = resolution.define(name);
            if *hidden {
                resolution.globals[global.index()].restrict(elf::STV_HIDDEN);
            }
            let replaced = before
                .unwrap_or(Global { location: Location::Undefined, ..*resolution.global(global) });
            symbols.entry(name).or_insert(ScriptSymbol {
                global,
                replaced,
                provision: provide.then_some(value.span),
                value: Value::default(),
            });
        }
        symbols
    }

    /// The names that the script's effective statements read: roots for garbage collection.
    pub fn roots(&self, symbols: &ScriptSymbols) -> Vec<&[u8]> {
        let effective = self.statements().filter(|statement| takes_effect(statement, symbols));
        let expressions = effective.map(Statement::expression).chain(self.attributes());
        expressions.flat_map(reads).chain(self.undefined.iter().map(|name| &**name)).collect()
    }
}

/// False for a `PROVIDE` of a symbol that is not needed or is defined elsewhere.
pub fn takes_effect(statement: &Statement, symbols: &ScriptSymbols) -> bool {
    match statement {
        Statement::Assign(Assignment { name, value, provide: true, .. }) => {
            symbols.get(&**name).is_some_and(|symbol| symbol.provision == Some(value.span))
        }
        _ => true,
    }
}
