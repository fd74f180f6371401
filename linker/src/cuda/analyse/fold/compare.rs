//! All that the objects say of a function, in a form in which two functions can be compared.

use crate::cuda::analyse::calls::{Calls, PrototypeId, Subject};
use crate::cuda::analyse::resources::externs;
use crate::cuda::attributes;
use crate::cuda::program::roles::{Part, Role, View};
use crate::cuda::program::{FunctionId, Program};
use crate::input::object::SymbolRef;
use crate::resolve::Location;
use foldhash::{HashMap, HashSet};
use gpuld_formats::cuda::{callgraph, nvinfo};
use gpuld_formats::elf::Relocation;

/// One thing that two functions have to agree in.
#[derive(PartialEq, Eq, Hash)]
pub enum Fact<'a> {
    Needs {
        registers: u32,
        frame: u32,
        barriers: u8,
    },
    /// That by which indirect calls reach it.
    Prototype(Option<PrototypeId>),
    Section {
        part: Part,
        flags: u64,
        align: u64,
        bytes: &'a [u8],
    },
    Relocation {
        offset: u64,
        kind: u32,
        addend: Option<i64>,
    },
    /// Without the symbols that its payload starts with, which follow as facts of their own.
    Attribute {
        format: u8,
        attribute: u8,
        value: u16,
        rest: &'a [u8],
    },
    /// A place in a function that may itself be folded.
    Candidate {
        part: Part,
        offset: u64,
    },
    Symbol(SymbolRef),
    /// An entry of the call graph that no relocation stands for.
    Call(u8, Subject),
}

pub struct Comparison<'c, 'a> {
    program: &'c Program<'a>,
    /// By candidate: its position among them.
    positions: HashMap<FunctionId, usize>,
    /// The entries of the call graph, by the function that they start from.
    entries: HashMap<FunctionId, Vec<(callgraph::Part, Subject)>>,
    /// By the bytes of a function whose address is taken: the prototype of the first such.
    prototypes: HashMap<&'a [u8], PrototypeId>,
}

/// A function's facts, and the positions of the candidates that they name, in order.
type Description<'a> = (Vec<Fact<'a>>, Vec<usize>);

impl<'c, 'a> Comparison<'c, 'a> {
    pub fn new(program: &'c Program<'a>, calls: &Calls, candidates: &[FunctionId]) -> Self {
        let positions: HashMap<_, _> = candidates.iter().copied().zip(0..).collect();
        let (mut entries, mut prototypes) = (HashMap::<_, Vec<_>>::default(), HashMap::default());
        for entry in &calls.entries {
            let from = program.function_at(entry.from);
            let Some(from) = from.filter(|id| positions.contains_key(id)) else { continue };
            entries.entry(from).or_default().push((entry.part, entry.to));
            if let (callgraph::Part::AddressTaken, Subject::Prototype(prototype)) =
                (entry.part, entry.to)
            {
                prototypes.entry(machine_code(program, from)).or_insert(prototype);
            }
        }
        Self { program, positions, entries, prototypes }
    }

    pub fn describe(&self, id: FunctionId) -> Description<'a> {
        let function = self.program.function(id);
        let (registers, frame, barriers) =
            (function.registers, function.frame, function.old_barriers);
        let mut description = (vec![Fact::Needs { registers, frame, barriers }], Vec::new());
        self.add_sections(id, &mut description);
        self.add_attributes(id, &mut description);
        self.add_calls(id, &mut description.0);
        description
    }

    fn add_sections(&self, id: FunctionId, description: &mut Description<'a>) {
        let (program, function) = (self.program, self.program.function(id));
        for part in [Part::Code, Part::Literals] {
            let Some(index) = function.section(part) else { continue };
            for view in [View::Native, View::Mercury] {
                let Some(section) = program.section_in(view, function.file, index) else {
                    continue;
                };
                // A capsule starts with the index of its machine code's section.
                let start = if (view, part) == (View::Mercury, Part::Code) { 4 } else { 0 };
                let bytes = section.data().get(start..).unwrap_or_default();
                let (flags, align) = (section.flags().0, section.align());
                description.0.push(Fact::Section { part, flags, align, bytes });
            }
            for Relocation { offset, kind, addend, symbol } in
                program.all_relocations(function.file, index)
            {
                description.0.push(Fact::Relocation { offset, kind, addend });
                self.add_target(SymbolRef { file: function.file, index: symbol }, description);
            }
        }
    }

    fn add_attributes(&self, id: FunctionId, description: &mut Description<'a>) {
        let (program, file) = (self.program, self.program.function(id).file);
        let records = [View::Native, View::Mercury].map(|view| program.attributes(view, id));
        for record @ nvinfo::Record { format, attribute, value, payload } in
            records.into_iter().flatten()
        {
            // The list of what the function's own object lacks counts only where the link lacks it too.
            if attribute == nvinfo::EXTERNS {
                let mut symbols = Vec::from_iter(externs(program, file, record));
                symbols.sort_unstable();
                description.0.extend(symbols.into_iter().map(Fact::Symbol));
                continue;
            }
            let rest = &payload[4 * record.symbol_words()..];
            description.0.push(Fact::Attribute { format, attribute, value, rest });
            for index in attributes::symbols(record) {
                self.add_target(SymbolRef { file, index }, description);
            }
        }
    }

    fn add_target(&self, symbol: SymbolRef, (facts, edges): &mut Description) {
        if symbol.index == 0 {
            return;
        }
        let (program, target) = (self.program, self.program.winner(symbol));
        if let (Some(Role::Own(owner, part)), Location::Section { offset, .. }) =
            (program.home(target), program.locate(target))
            && let Some(&position) = self.positions.get(&owner)
        {
            facts.push(Fact::Candidate { part, offset });
            edges.push(position);
        } else {
            facts.push(Fact::Symbol(target));
        }
    }

    fn add_calls(&self, id: FunctionId, facts: &mut Vec<Fact>) {
        let (program, function) = (self.program, self.program.function(id));
        let relocations =
            program.all_relocations(function.file, function.sections[Part::Code as usize]);
        let named = HashSet::from_iter(relocations.map(|relocation| {
            program.winner(SymbolRef { file: function.file, index: relocation.symbol })
        }));
        // A function whose address is not taken can join one of any prototype.
        let mut prototype = self.prototypes.get(machine_code(program, id)).copied();
        let mut others = Vec::new();
        for &(part, to) in self.entries.get(&id).into_iter().flatten() {
            match (part, to) {
                (callgraph::Part::AddressTaken, _) => prototype = to.prototype(),
                (_, Subject::Function(callee)) if named.contains(&callee) => {}
                _ => others.push((part as u8, to)),
            }
        }
        others.sort_unstable();
        others.dedup();
        facts.push(Fact::Prototype(prototype));
        facts.extend(others.into_iter().map(|(part, to)| Fact::Call(part, to)));
    }
}

fn machine_code<'a>(program: &Program<'a>, function: FunctionId) -> &'a [u8] {
    program.resolution.section(program.code(function)).1.data()
}
