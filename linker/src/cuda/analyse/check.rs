//! Errors about symbols: files that disagree about one, and those that nobody defines.

use super::calls::{Calls, Declaration};
use super::live::Alive;
use crate::cuda::program::Program;
use crate::cuda::program::roles::Role;
use crate::cuda::symbol_kinds::{
    Reserved, is_driver_function, is_dynamic_shared, is_image, reserved,
};
use crate::input::extract::GlobalId;
use crate::input::object::{Object, SymbolRef};
use crate::report::describe::Describer;
use crate::resolve::Location;
use crate::{Code, Diagnostic, Errors, Result};
use gpuld_formats::cuda::{self, callgraph};
use gpuld_formats::elf::{Place, Symbol};
use gpuld_formats::names::demangle;
use object::elf;

/// Reports the globals of which two files say different things.
pub fn agreement(program: &Program, calls: &Calls) -> Result<()> {
    let mut errors = Errors::default();
    let mut reported = vec![false; program.resolution.globals.len()];
    let mut report = |symbol: SymbolRef, what: &str, values: [(SymbolRef, String); 2]| {
        let global = program.global(symbol);
        if global.is_some_and(|id| !std::mem::replace(&mut reported[id.index()], true)) {
            errors.push(mismatch(program, what, values));
        }
    };
    for object in &program.resolution.objects {
        for index in (0..object.symbols.len()).filter(|&index| object.global(index).is_some()) {
            let this = SymbolRef { file: object.id, index };
            let winner = program.resolution.winner(object, index);
            if let Some((what, describe)) = difference(program.symbol(winner), program.symbol(this))
            {
                let value = |mention| (mention, describe(program.symbol(mention)));
                report(this, what, [winner, this].map(value));
            }
        }
    }
    let mut first_declarations = vec![None; program.resolution.globals.len()];
    for &declaration in &calls.declarations {
        let Some(id) = program.global(declaration.symbol) else { continue };
        let first = *first_declarations[id.index()].get_or_insert(declaration);
        if first.prototype != declaration.prototype {
            let describe = |declaration: Declaration| {
                (declaration.symbol, prototype(calls.prototypes[declaration.prototype as usize]))
            };
            report(declaration.symbol, "prototype", [first, declaration].map(describe));
        }
    }
    errors.check()
}

type Describe = fn(Symbol) -> String;

/// What two symbols of one name differ in, and how to put that property into words.
fn difference(a: Symbol, b: Symbol) -> Option<(&'static str, Describe)> {
    let class = |symbol: Symbol| {
        symbol.other().0 & (cuda::STO_SPACE | cuda::STO_MANAGED | cuda::STO_KERNEL)
    };
    let is_function = |symbol: Symbol| symbol.kind() == elf::STT_FUNC;
    let is_sized = |symbol: Symbol| !is_function(symbol) && symbol.size() != 0;
    if class(a) != class(b) || is_function(a) != is_function(b) || is_image(a) != is_image(b) {
        return Some(("memory space", |symbol| kind_of(symbol).into()));
    }
    let are_common = a.place() == Place::Common && b.place() == Place::Common;
    (is_sized(a) && is_sized(b) && a.size() != b.size() && !are_common)
        .then_some(("size", |symbol| format!("{} bytes", symbol.size())))
}

fn kind_of(symbol: Symbol) -> &'static str {
    let other = symbol.other().0;
    match other & cuda::STO_SPACE {
        _ if other & cuda::STO_KERNEL != 0 => "a kernel",
        _ if symbol.kind() == elf::STT_FUNC => "a function",
        _ if is_image(symbol) => "a texture or surface reference",
        _ if other & cuda::STO_MANAGED != 0 => "a managed variable",
        cuda::STO_CONSTANT => "a constant variable",
        cuda::STO_SHARED | cuda::STO_RESERVED_SHARED => "a shared variable",
        _ => "a global variable",
    }
}

/// Spells out a prototype such as `#ilb12`: the result and then the parameters, by size.
fn prototype(encoded: &[u8]) -> String {
    let encoded = String::from_utf8_lossy(encoded);
    let mut rest = encoded.trim_start_matches('#').split('|').next().unwrap_or_default();
    let mut types = Vec::new();
    while let Some(letter) = rest.chars().next() {
        let after =
            rest[letter.len_utf8()..].trim_start_matches(|next: char| next.is_ascii_digit());
        types.push(match letter {
            'v' => "void".into(),
            'i' => "4 bytes".into(),
            'l' => "8 bytes".into(),
            'b' => format!("{} bytes", &rest[1..rest.len() - after.len()]),
            other => other.to_string(),
        });
        rest = after;
    }
    match types.split_first() {
        Some((result, parameters)) => {
            format!("{encoded}, that is ({}) -> {result}", parameters.join(", "))
        }
        None => "a kernel".into(),
    }
}

fn mismatch(program: &Program, what: &str, values: [(SymbolRef, String); 2]) -> Diagnostic {
    let name = program.symbol(values[0].0).name();
    let message = format!("the {what} doesn't match for {}", demangle(name));
    let mut error = Diagnostic::error(Code::SymbolMismatch, message).symbol(name);
    for (symbol, value) in values {
        let verb =
            if program.symbol(symbol).place() == Place::Undefined { "declares" } else { "defines" };
        let file = &program.object(symbol.file).file;
        error = error.file(file).note(format!("{file} {verb} it as {value}"));
    }
    error.help("declare it once, in a header that both files include")
}

/// Returns, by `GlobalId`, the undefined symbols that stay in the output for the driver or for a
/// later link. Like nvlink, it forgives a function that only dead code calls, but no variable.
pub fn undefined(
    program: &Program,
    calls: &Calls,
    alive: &Alive,
    relocatable: bool,
) -> Result<Vec<bool>> {
    let resolution = &program.resolution;
    let mut wanted = vec![alive.keeps_all; resolution.globals.len()];
    for entry in &calls.entries {
        let is_live = || program.function_at(entry.from).is_some_and(|id| alive.contains(id));
        let callee = match entry.part {
            callgraph::Part::AddressTaken => Some(entry.from),
            _ => entry.to.function().filter(|_| is_live()),
        };
        if let Some(id) = callee.and_then(|callee| program.global(callee)) {
            wanted[id.index()] = true;
        }
    }
    let mut missing = Vec::new();
    let mut stays = |id: GlobalId| {
        let global = resolution.global(id);
        let Some(symbol) = global.symbol.filter(|_| global.location == Location::Undefined) else {
            return false;
        };
        let symbol = program.symbol(symbol);
        let is_function = symbol.kind() == elf::STT_FUNC;
        if relocatable || is_image(symbol) || reserved(symbol) == Some(Reserved::SharedBound) {
            return true;
        }
        let is_unused_function = is_function && !wanted[id.index()];
        if reserved(symbol).is_some() || is_dynamic_shared(symbol) || is_unused_function {
            return false;
        }
        missing.extend((!is_function || !is_driver_function(symbol.name())).then_some(id));
        true
    };
    let imports = resolution.global_ids().map(&mut stays).collect();
    if missing.is_empty() { Ok(imports) } else { Err(describe_missing(program, alive, &missing)) }
}

/// `missing` is in ascending order.
fn describe_missing(program: &Program, alive: &Alive, missing: &[GlobalId]) -> Errors {
    let mut references = Vec::new();
    let mut is_used = vec![false; missing.len()];
    let mut search = |object: &Object, section: u32| {
        for relocation in object.relocations(section) {
            let global = object.global(relocation.symbol);
            if let Some(at) = global.and_then(|id| missing.binary_search(&id).ok()) {
                is_used[at] = true;
                references.push((missing[at], object.section_id(section), relocation.offset));
            }
        }
    };
    for (object, unit) in program.objects() {
        let is_live = |&section: &u32| match program.role(object.id, section) {
            Role::Own(function, _) => alive.contains(function),
            _ => object.elf.section(section).has(elf::SHF_ALLOC),
        };
        (0..unit.roles.len() as u32).filter(is_live).for_each(|section| search(object, section));
    }
    references.sort_by_key(|&(_, section, offset)| (section, offset));
    // An address takes two instructions; one mention for each place is enough.
    references.dedup_by_key(|&mut (id, section, _)| (id, section));
    let mut errors = Describer::new(&program.resolution).undefined(references);
    for (&id, _) in missing.iter().zip(is_used).filter(|&(_, is_used)| !is_used) {
        let name = program.resolution.name(id);
        let message = format!("undefined symbol: {}", demangle(name));
        let mut error = Diagnostic::error(Code::UndefinedSymbol, message).symbol(name);
        if let Some(symbol) = program.resolution.global(id).symbol {
            let file = &program.object(symbol.file).file;
            error = error.file(file).note(format!("declared in {file}"));
        }
        let help =
            "add the object or library that defines it; a cubin cannot declare what it lacks";
        errors.push(error.help(help));
    }
    Errors(errors)
}
