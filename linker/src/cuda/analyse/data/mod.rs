//! Collecting variables (`--gc-sections`).
//!
//! ptxas puts all of a file's variables into one section for each address space, but code names each
//! by a symbol of its own. So the sections are split into atoms, and the live ones moved together.

mod atoms;
mod cut;

pub use cut::{Cut, Cuts};

use super::calls::Calls;
use super::live::{Alive, Retained};
use crate::Options;
use crate::base::workers::Workers;
use crate::cuda::program::roles::{Part, Role};
use crate::cuda::program::{FunctionId, Program};
use crate::cuda::select::hints::Hints;
use crate::cuda::select::names::Names;
use crate::graph::gc::{Collected, Live};
use crate::input::object::{Object, SymbolRef};
use crate::report::explain::{Fate, section_name};
use crate::resolve::Location;
use atoms::{Atom, Roots};
use gpuld_formats::cuda::callgraph;
use gpuld_formats::names::demangle;

/// A function's id or, after those, an atom's position.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Node(u32);

impl Collected for Node {
    fn index(self) -> usize {
        self.0 as usize
    }
}

/// What each function and variable refers to.
pub struct DataGraph<'p, 'a> {
    program: &'p Program<'a>,
    /// By section and offset.
    atoms: Vec<Atom>,
    /// In order.
    edges: Vec<(Node, Node)>,
}

impl<'p, 'a> DataGraph<'p, 'a> {
    pub fn new(
        program: &'p Program<'a>,
        calls: &Calls,
        hints: &Hints,
        retained: &Retained,
        options: &Options,
        workers: &Workers,
    ) -> Self {
        let _span = workers.span("split data");
        let undefined = options.undefined.iter().map(String::as_bytes);
        let roots = Roots {
            retained,
            named: undefined.chain(retained.symbols.iter().copied()).collect(),
            listed: Names::containing(&options.cuda.variables_used),
            // A later link may add code that uses any variable which it can see.
            used_by_host: hints.used_variables.as_ref().filter(|_| !options.relocatable),
        };
        let objects = &program.resolution.objects;
        let atoms = workers.map(objects, |object| roots.split(program, object));
        let mut graph =
            Self { program, atoms: atoms.into_iter().flatten().collect(), edges: Vec::new() };
        graph.edges = workers.map(objects, |object| graph.edges_of(object)).concat();
        // The call graph can keep a function that no relocation names.
        for entry in calls.entries.iter().filter(|entry| entry.part == callgraph::Part::Call) {
            let callee = entry.to.function().and_then(|callee| graph.node_of(callee));
            graph.edges.extend(graph.node_of(entry.from).zip(callee));
        }
        graph.edges.sort_unstable();
        graph
    }

    fn atom_node(&self, position: usize) -> Node {
        Node((self.program.functions.len() + position) as u32)
    }

    fn atom(&self, node: Node) -> Option<&Atom> {
        self.atoms.get(node.index().checked_sub(self.program.functions.len())?)
    }

    /// What a resolved symbol lies in.
    fn node_of(&self, symbol: SymbolRef) -> Option<Node> {
        match (self.program.home(symbol)?, self.program.locate(symbol)) {
            (Role::Own(function, _), _) => Some(Node(self.program.chosen_copy(function))),
            (_, Location::Section { section, offset }) => {
                Some(self.atom_node(atoms::find(&self.atoms, section, offset)?))
            }
            _ => None,
        }
    }

    fn edges_of(&self, object: &Object) -> Vec<(Node, Node)> {
        let (program, mut edges) = (self.program, Vec::new());
        for (id, section) in object.sections() {
            let function = match program.role(object.id, section.index()) {
                // The literals of a losing weak copy can stay with the winner.
                Role::Own(copy, part)
                    if part == Part::Literals || program.chosen_copy(copy) == copy =>
                {
                    Some(Node(program.chosen_copy(copy)))
                }
                Role::Merged(space) if space.is_data() => None,
                _ => continue,
            };
            for relocation in program.all_relocations(object.id, section.index()) {
                let atom =
                    || Some(self.atom_node(atoms::find(&self.atoms, id, relocation.offset)?));
                let target =
                    program.winner(SymbolRef { file: object.id, index: relocation.symbol });
                edges.extend(function.or_else(atom).zip(self.node_of(target)));
            }
        }
        edges.dedup();
        edges
    }

    /// Marks all that the atoms with a reason and the `functions` lead to, through what `passes`.
    fn mark(
        &self,
        functions: impl Iterator<Item = (FunctionId, &'static str)>,
        passes: impl Fn(Node) -> bool,
    ) -> Live<Node> {
        let mut live = Live::new(self.atom_node(self.atoms.len()).index());
        for (position, atom) in self.atoms.iter().enumerate() {
            atom.reason.into_iter().for_each(|reason| live.root(self.atom_node(position), reason));
        }
        functions.for_each(|(id, reason)| live.root(Node(self.program.chosen_copy(id)), reason));
        live.propagate(|from, live| {
            let edges = &self.edges[self.edges.partition_point(|edge| edge.0 < from)..];
            let targets = edges.iter().take_while(|edge| edge.0 == from).map(|edge| edge.1);
            targets.filter(|&to| passes(to)).for_each(|to| live.reach(from, to));
        });
        live
    }

    /// No indirect call can reach a function whose address is only in code and data that go.
    pub fn forget_unheld_addresses(
        &self,
        calls: &mut Calls,
        roots: impl Iterator<Item = (FunctionId, &'static str)>,
    ) {
        let named = self.mark(roots, |_| true);
        calls.forget_addresses(self.program, |function| named.contains(Node(function)));
    }

    /// Finds the variables that stay, once the functions are settled.
    pub fn collect(self, alive: &Alive) -> LiveData<'p, 'a> {
        let functions = alive.ids().map(|id| (id, "is a function that stays"));
        LiveData { live: self.mark(functions, |node| self.atom(node).is_some()), graph: self }
    }

    /// Such as `table in a.cubin:(.nv.constant3)`.
    fn describe(&self, node: Node) -> String {
        let program = self.program;
        let (symbol, section) = match self.atom(node) {
            Some(atom) => (atom.variable, atom.section),
            None => (Some(program.symbol_of(node.0)), program.code(node.0)),
        };
        let name = symbol.map(|symbol| demangle(program.symbol(symbol).name()) + " in ");
        name.unwrap_or_default() + &section_name(&program.resolution, section)
    }
}

pub struct LiveData<'p, 'a> {
    graph: DataGraph<'p, 'a>,
    live: Live<Node>,
}

impl LiveData<'_, '_> {
    fn stays(&self, position: usize) -> bool {
        self.live.contains(self.graph.atom_node(position))
    }

    pub fn cuts(&self) -> Cuts {
        let atoms = Vec::from_iter(self.graph.atoms.iter().enumerate());
        let by_section = atoms.chunk_by(|a, b| a.1.section == b.1.section);
        let cut = |atoms: &[(usize, &Atom)]| {
            let section = atoms[0].1.section;
            let kept = atoms.iter().filter(|&&(position, _)| self.stays(position));
            let align = self.graph.program.resolution.section(section).1.align();
            let is_whole = kept.clone().count() == atoms.len();
            (!is_whole)
                .then(|| (section, Cut::new(kept.map(|(_, atom)| atom.range.clone()), align)))
        };
        Cuts(by_section.filter_map(cut).collect())
    }

    /// The lines of `--print-gc-sections`.
    pub fn list_removed(&self) -> impl Iterator<Item = String> {
        let removed = (0..self.graph.atoms.len()).filter(|&position| !self.stays(position));
        let describe = |position| self.graph.describe(self.graph.atom_node(position));
        removed.map(move |position| format!("removing unused variable {}", describe(position)))
    }

    /// What refers to a variable, back to a root, and why that stays. `None` for any other symbol.
    pub fn why_live(&self, symbol: SymbolRef) -> Option<Fate> {
        let node = self.graph.node_of(symbol).filter(|&node| self.graph.atom(node).is_some())?;
        if !self.live.contains(node) {
            return Some(Fate::Dead);
        }
        let (chain, reason) = self.live.explain(node);
        let referrers = chain[1..].iter().map(|&referrer| self.graph.describe(referrer));
        Some(Fate::Live { referrers: referrers.collect(), reason })
    }
}
