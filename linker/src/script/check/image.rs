//! What a script can ask of an image that has been linked already.

use crate::script::Script;
use crate::script::ast::{Name, SectionProperty, Statement, Term};
use crate::script::eval::{Anchor, OutputId, Value};
use foldhash::{HashMap, HashSet};
use gpuld_formats::elf::{Elf, Place, SymbolTable};
use object::elf;

/// The sections and symbols that a script names. A library has too many to keep them all.
#[derive(Default)]
pub struct Wanted<'s> {
    pub sections: HashSet<&'s [u8]>,
    symbols: HashSet<&'s [u8]>,
}

impl<'s> Wanted<'s> {
    pub fn by(script: &'s Script) -> Self {
        let mut wanted = Self::default();
        script.walk(|term| match term {
            Term::Section(_, name) => _ = wanted.sections.insert(name),
            Term::Symbol(name) | Term::Defined(name) => _ = wanted.symbols.insert(name),
            _ => {}
        });
        wanted.symbols.extend(script.statements().filter_map(Statement::target));
        wanted
    }
}

pub struct Image {
    pub(super) is_cubin: bool,
    /// The address, the size and the alignment.
    sections: HashMap<Name, (Value, u64, u64)>,
    /// `None` for a function in a cubin, which has no address.
    pub(super) symbols: HashMap<Name, Option<Value>>,
}

impl Image {
    pub fn read(file: &Elf, symbols: SymbolTable, wanted: &Wanted) -> Self {
        let is_cubin = file.header().e_machine == elf::EM_CUDA;
        let within = |index, address| Value::anchored(address, Anchor::Section(OutputId(index)));
        let sections = file.sections().filter(|section| wanted.sections.contains(section.name()));
        let sections = sections.map(|section| {
            let address = within(section.index(), section.address());
            (section.name().to_vec(), (address, section.size(), section.align()))
        });
        // A link sees only global symbols, but makes the hidden ones local. The global come last.
        let symbols = symbols.iter().filter(|symbol| wanted.symbols.contains(symbol.name()));
        let symbols = symbols.filter_map(|symbol| {
            let value = match symbol.place() {
                Place::Undefined => return None,
                _ if is_cubin && symbol.kind() == elf::STT_FUNC => None,
                Place::Section(index) => Some(within(index, symbol.value())),
                _ => Some(Value::absolute(symbol.value())),
            };
            Some((symbol.name().to_vec(), value))
        });
        Self { is_cubin, sections: sections.collect(), symbols: symbols.collect() }
    }

    pub fn has_section(&self, name: &[u8]) -> bool {
        self.sections.contains_key(name)
    }

    pub(super) fn section(&self, property: SectionProperty, name: &[u8]) -> Option<Value> {
        let &(address, size, align) = self.sections.get(name)?;
        Some(match property {
            SectionProperty::Size => Value::absolute(size),
            SectionProperty::Alignment => Value::absolute(align),
            SectionProperty::Address | SectionProperty::LoadAddress => address,
        })
    }
}
