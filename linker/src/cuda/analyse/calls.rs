//! The objects' call graphs, united. An indirect call may reach every address-taken function of
//! its prototype.

use crate::cuda::program::{FunctionId, PerSymbol, Program};
use crate::cuda::symbol_kinds::WeakCopy;
use crate::graph::callgraph::{CallGraph, Node};
use crate::input::object::{Object, SymbolRef};
use gpuld_formats::cuda::callgraph::{self, Part};
use gpuld_formats::elf::string_at;
use gpuld_formats::names::demangle;
use indexmap::IndexSet;

/// A prototype's position in [`Calls::prototypes`].
pub type PrototypeId = u32;

#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Subject {
    Function(SymbolRef),
    Prototype(PrototypeId),
}

/// An entry of `.nv.callgraph`, with its symbols resolved.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Entry {
    pub part: Part,
    pub from: SymbolRef,
    pub to: Subject,
}

/// What one object says of a function's prototype.
#[derive(Clone, Copy)]
pub struct Declaration {
    pub symbol: SymbolRef,
    pub prototype: PrototypeId,
}

pub struct Calls<'a> {
    pub entries: Vec<Entry>,
    pub declarations: Vec<Declaration>,
    pub prototypes: IndexSet<&'a [u8], foldhash::fast::FixedState>,
    /// By function: it was the best copy when it was met. nvlink keeps the calls of such a weak
    /// copy even after a better one has replaced it.
    pub was_chosen: Vec<bool>,
    /// Its nodes are the functions, and then one for each prototype.
    pub graph: CallGraph,
    /// Addresses that are taken in an object whose own copy of the function lost. nvlink overlooks
    /// them, and then removes the function or leaves it out of its callers' needs.
    overlooked: Vec<Entry>,
}

impl<'a> Calls<'a> {
    pub fn unite(program: &Program<'a>, is_cuda_13: bool, repairs: bool) -> Self {
        let mut calls = Self {
            entries: Vec::new(),
            declarations: Vec::new(),
            prototypes: IndexSet::default(),
            was_chosen: once_chosen(program, is_cuda_13),
            graph: CallGraph::new(0, &[]),
            overlooked: Vec::new(),
        };
        let mut address_taken = program.per_symbol(false);
        for object in &program.resolution.objects {
            calls.add_entries(program, object, &mut address_taken);
        }
        // nvlink does notice an address in a function's code.
        let mut is_in_code = program.per_symbol(false);
        let references = calls.entries.iter().filter(|entry| entry.part == Part::Reference);
        references
            .filter_map(|entry| entry.to.function())
            .for_each(|function| is_in_code[function] = true);
        calls.overlooked.retain(|entry| !std::mem::replace(&mut address_taken[entry.from], true));
        calls.entries.extend(calls.overlooked.extract_if(.., |entry| is_in_code[entry.from]));
        calls.recall_overlooked(program, repairs);
        calls.connect(program);
        calls
    }

    fn connect(&mut self, program: &Program) {
        let edges: Vec<_> = self.entries.iter().filter_map(|entry| edge(program, entry)).collect();
        self.graph = CallGraph::new(program.functions.len() + self.prototypes.len(), &edges);
    }

    /// Takes back that a function's address is taken, if nothing that stays holds that address.
    pub fn forget_addresses(&mut self, program: &Program, is_held: impl Fn(FunctionId) -> bool) {
        self.entries.retain(|entry| {
            entry.part != Part::AddressTaken || program.function_at(entry.from).is_none_or(&is_held)
        });
        self.connect(program);
    }

    /// Makes each call of a function, and each use of its address, one of `survivor`'s answer.
    pub fn redirect(&mut self, program: &Program, survivor: impl Fn(SymbolRef) -> SymbolRef) {
        let mut seen = foldhash::HashSet::default();
        self.entries.retain_mut(|entry| {
            match (entry.part, &mut entry.to) {
                (Part::AddressTaken, _) => entry.from = survivor(entry.from),
                (_, Subject::Function(callee)) => *callee = survivor(*callee),
                (_, Subject::Prototype(_)) => {}
            }
            seen.insert(*entry)
        });
        self.connect(program);
    }

    /// Counts the overlooked addresses that a variable holds. nvlink does so only for kernels.
    fn recall_overlooked(&mut self, program: &Program, repairs: bool) {
        if self.overlooked.is_empty() {
            return;
        }
        let mut is_held = program.per_symbol(false);
        for (object, unit) in program.objects() {
            let pointers = unit.data_sections().flat_map(|section| object.relocations(section));
            pointers.for_each(|pointer| {
                is_held[program.resolution.winner(object, pointer.symbol)] = true
            });
        }
        let is_kernel =
            |symbol| program.function_at(symbol).is_some_and(|id| program.function(id).is_kernel);
        let counts = |entry: &mut Entry| is_held[entry.from] && (repairs || is_kernel(entry.from));
        self.entries.extend(self.overlooked.extract_if(.., counts));
    }

    pub fn address_taken(&self, program: &Program) -> impl Iterator<Item = FunctionId> {
        let entries = self.entries.iter().filter(|entry| entry.part == Part::AddressTaken);
        entries.filter_map(|entry| program.function_at(entry.from))
    }

    fn add_entries(
        &mut self,
        program: &Program,
        object: &Object<'a>,
        address_taken: &mut PerSymbol<bool>,
    ) {
        let unit = program.unit(object.id);
        let symbol = |index| SymbolRef { file: object.id, index };
        let mut intern = |offset| {
            self.prototypes.insert_full(string_at(object.symbols.strings(), offset)).0 as u32
        };
        for (part, [from, to]) in callgraph::entries(unit.call_graph).into_iter().flatten() {
            let to = match part.targets_symbols() {
                true => Subject::Function(program.winner(symbol(to))),
                false => Subject::Prototype(intern(to)),
            };
            let (own, from) = (symbol(from), program.winner(symbol(from)));
            let counts = match part {
                Part::AddressTaken => {
                    self.declarations.extend(
                        to.prototype().map(|prototype| Declaration { symbol: own, prototype }),
                    );
                    if program.function_at(own).is_some_and(|copy| !self.was_chosen[copy as usize])
                    {
                        self.overlooked.push(Entry { part, from, to });
                        continue;
                    }
                    !std::mem::replace(&mut address_taken[from], true)
                }
                _ => program.function_at(own).is_some_and(|copy| self.was_chosen[copy as usize]),
            };
            if counts {
                self.entries.push(Entry { part, from, to });
            }
        }
        for [function, prototype] in callgraph::pairs(unit.prototypes).into_iter().flatten() {
            self.declarations
                .push(Declaration { symbol: symbol(function), prototype: intern(prototype) });
        }
    }

    /// A function and its callees on one line, such as `run [24] -> add(int, int), any #ii`.
    pub fn list(&self, program: &Program, function: FunctionId) -> String {
        let name = |node: Node| match (node as usize).checked_sub(program.functions.len()) {
            Some(prototype) => {
                format!("any {}", String::from_utf8_lossy(self.prototypes[prototype]))
            }
            None => demangle(program.name(node)),
        };
        let callees: IndexSet<_> =
            self.graph.callees(function).iter().map(|&callee| name(callee)).collect();
        format!(
            "{} [{}] -> {}",
            name(function),
            program.function(function).registers,
            Vec::from_iter(callees).join(", ")
        )
    }

    /// A chain of calls as lines for a message, one function to a line.
    pub fn describe_path(&self, program: &Program, path: impl Iterator<Item = Node>) -> String {
        /// A longer chain is shown by its two ends.
        const SHOWN: usize = 12;
        let mut verb = "";
        let mut steps = Vec::new();
        for node in path {
            match is_function(program, node) {
                true => steps.push((std::mem::replace(&mut verb, "calls "), node)),
                false => verb = "may call, through a pointer, ",
            }
        }
        let line = |&(verb, node): &(&str, Node)| {
            format!("{verb}{}", program.describe(program.symbol_of(node)))
        };
        let (head, tail) = steps.split_at(steps.len().min(SHOWN / 2));
        let (hidden, tail) = tail.split_at(tail.len().saturating_sub(SHOWN / 2));
        let gap = (!hidden.is_empty()).then(|| format!("... {} more calls ...", hidden.len()));
        head.iter()
            .map(line)
            .chain(gap)
            .chain(tail.iter().map(line))
            .collect::<Vec<_>>()
            .join("\n  ")
    }
}

impl Subject {
    pub fn function(self) -> Option<SymbolRef> {
        if let Self::Function(symbol) = self { Some(symbol) } else { None }
    }

    pub fn prototype(self) -> Option<PrototypeId> {
        if let Self::Prototype(prototype) = self { Some(prototype) } else { None }
    }
}

/// Whether a node of the graph is a function, and not a prototype.
pub fn is_function(program: &Program, node: Node) -> bool {
    (node as usize) < program.functions.len()
}

fn edge(program: &Program, entry: &Entry) -> Option<(Node, Node)> {
    let from = program.function_at(entry.from)?;
    let to = match entry.to {
        Subject::Function(symbol) => program.function_at(symbol)?,
        Subject::Prototype(prototype) => program.functions.len() as Node + prototype,
    };
    match entry.part {
        Part::Call | Part::IndirectCall => Some((from, to)),
        Part::AddressTaken => (!program.function(from).is_kernel).then_some((to, from)),
        Part::Reference => None,
    }
}

fn once_chosen(program: &Program, is_cuda_13: bool) -> Vec<bool> {
    // By chosen copy: the first of its copies, and the best so far.
    let mut contests: Vec<Option<[WeakCopy; 2]>> = vec![None; program.functions.len()];
    let is_best_so_far = |id: FunctionId| {
        let (function, chosen) = (program.function(id), program.chosen_copy(id));
        if id >= chosen {
            return id == chosen;
        }
        let in_header = || program.resolution.section(program.code(id)).1.info() >> 24;
        let registers = if is_cuda_13 { function.registers } else { in_header() };
        let copy = WeakCopy { registers, virtual_sm: program.unit(function.file).virtual_sm };
        let contest = &mut contests[chosen as usize];
        let is_best = contest.is_none_or(|[first, best]| copy.replaces(best, first));
        if is_best {
            contest.get_or_insert([copy; 2])[1] = copy;
        }
        is_best
    };
    program.function_ids().map(is_best_so_far).collect()
}
