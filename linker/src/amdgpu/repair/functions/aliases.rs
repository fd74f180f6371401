//! Names that `--defsym` or a script gives to other symbols, through which code may call.

use crate::input::extract::GlobalId;
use crate::resolve::{Location, Resolution};
use crate::script::Script;
use crate::script::ast::{Statement, Term};

pub type Aliases = foldhash::HashMap<GlobalId, Location>;

/// Where each `NAME = OTHER;` leads. Any other expression has no value before layout.
pub fn find(script: &Script, resolution: &Resolution) -> Aliases {
    let mut next = foldhash::HashMap::default();
    for statement in script.statements() {
        let Statement::Assign(assignment) = statement else { continue };
        let other = match &assignment.value.term {
            Term::Symbol(other) => resolution.find(other),
            _ => None,
        };
        let name = resolution.find(&assignment.name);
        next.extend(
            name.filter(|&id| resolution.global(id).location == Location::Linker)
                .map(|id| (id, other)),
        );
    }
    let mut aliases = Aliases::default();
    for start in next.keys().copied().collect::<Vec<_>>() {
        // Each link of a chain is taken out as it is followed, which also ends a cycle.
        let mut chain = vec![start];
        while let Some(Some(other)) = chain.last().and_then(|id| next.remove(id)) {
            chain.push(other);
        }
        let end = chain[chain.len() - 1];
        let location = aliases.get(&end).copied().unwrap_or(resolution.global(end).location);
        aliases.extend(chain.into_iter().map(|id| (id, location)));
    }
    aliases
}
