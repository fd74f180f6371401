//! LDS addresses that the compiler has built into functions without a record.
//!
//! Such a function has no LDS symbols. Its compiler laid LDS out for the kernels of its own unit
//! that it saw calling the function, and the code then has one of these:
//!
//! - a constant address within that kernel's LDS;
//! - an index into a table of addresses, which that kernel passes to it;
//! - if no kernel there calls it, the address 0 for dynamic LDS, and a trap for any other variable.
//!
//! For any other kernel that calls the function, these are wrong or at best unallocated. If that
//! kernel has no fixed addresses of its own, it can be given the same layout. Otherwise we warn.

use super::functions::Functions;
use super::graph::Graph;
use super::kernels::Kernel;
use super::needs::Needs;
use super::note::Notes;
use crate::amdgpu::units::{Origin, Unit};
use crate::graph::callgraph::{CallGraph, Node};
use crate::graph::reach::Reach;
use std::collections::BTreeMap;

/// What one kernel's callees bring.
#[derive(Default)]
pub struct FixedLds {
    /// The kernel whose layout it is given.
    pub borrowed_from: Option<usize>,
    /// Functions whose addresses may be wrong for it.
    conflicts: Vec<Node>,
    /// Functions that may take address 0 for the start of dynamic LDS.
    dynamic_at_zero: Vec<Node>,
}

/// Each function whose LDS may overlap other variables, with the first kernel in which it may.
/// `sizes` are the kernels' final ones.
pub fn suspects(fixed: &[FixedLds], sizes: &[u64]) -> BTreeMap<Node, usize> {
    let mut suspects = BTreeMap::new();
    for (kernel, fixed) in fixed.iter().enumerate() {
        let at_zero = fixed.dynamic_at_zero.iter().filter(|_| sizes[kernel] > 0);
        fixed
            .conflicts
            .iter()
            .chain(at_zero)
            .for_each(|&node| _ = suspects.entry(node).or_insert(kernel));
    }
    suspects
}

struct Analysis<'r, 'a> {
    functions: &'r Functions<'r, 'a>,
    graph: &'r Graph<'a>,
    kernels: &'r [Kernel<'a>],
    /// By kernel: the candidates that its compiler saw it reach.
    seen: Reach,
    kernels_of: foldhash::HashMap<Unit, Vec<usize>>,
    /// The most LDS of any kernel that was compiled in a unit, whether or not it is in the output.
    largest: foldhash::HashMap<Unit, u32>,
}

/// By kernel.
pub fn find(
    functions: &Functions,
    graph: &Graph,
    needs: &Needs,
    kernels: &[Kernel],
    notes: &Notes,
) -> Vec<FixedLds> {
    // A function that only returns or passes on an address shows no sign of that. It matters only
    // to the kernels in which some other function uses an address that it is given.
    let needs: Vec<_> = (0..kernels.len()).map(|kernel| needs.of(kernel)).collect();
    let takes_address =
        |kernel: usize| needs[kernel].is_some_and(|need| need.total.takes_lds_address);
    let has_takers = (0..kernels.len()).any(takes_address);
    let (mut touching, mut silent) = (Vec::new(), Vec::new());
    for (own, node) in graph.own.iter().zip(0..).filter(|(own, _)| own.may_have_fixed_lds) {
        if own.lds_access.touches || own.reads_lds_table {
            touching.push((node, node));
        } else if has_takers && functions.unit(node).origin != Origin::Hip {
            silent.push((node, node));
        }
    }
    if touching.is_empty() && silent.is_empty() {
        return kernels.iter().map(|_| FixedLds::default()).collect();
    }

    let seen = seen_by_compiler(functions, graph, kernels, [&*touching, &*silent].concat());
    let mut kernels_of = foldhash::HashMap::<_, Vec<_>>::default();
    kernels
        .iter()
        .enumerate()
        .for_each(|(index, kernel)| kernels_of.entry(kernel.unit).or_default().push(index));
    let analysis =
        Analysis { functions, graph, kernels, seen, kernels_of, largest: notes.largest_lds() };
    let touching =
        Reach::new(&graph.calls, &graph.kernel_nodes(|kernel| needs[kernel].is_some()), touching);
    let silent = Reach::new(&graph.calls, &graph.kernel_nodes(takes_address), silent);
    let of_kernel =
        |kernel| analysis.of_kernel(kernel, touching.of(kernel).iter().chain(silent.of(kernel)));
    (0..kernels.len()).map(of_kernel).collect()
}

/// Follows only the calls within one unit. There, an indirect call reaches the functions whose
/// address that unit takes. In a mixed unit no call is known to have been seen.
fn seen_by_compiler(
    functions: &Functions,
    graph: &Graph,
    kernels: &[Kernel],
    candidates: Vec<(Node, u32)>,
) -> Reach {
    let nowhere = functions.count() as Node;
    let mut hubs = foldhash::HashMap::default();
    let mut hub = |unit| {
        let next = nowhere + 1 + hubs.len() as Node;
        *hubs.entry(unit).or_insert(next)
    };
    let (mut calls, mut taken) = (Vec::new(), graph.stored_functions.clone());
    for (own, node) in graph.own.iter().zip(0..nowhere) {
        let unit = functions.unit(node);
        let is_seen = |&&callee: &&Node| {
            graph.is_function(callee) && !unit.is_mixed && functions.unit(callee) == unit
        };
        calls.extend(own.callees.iter().filter(is_seen).map(|&callee| (node, callee)));
        calls.extend((!own.indirect_calls.is_empty() && !unit.is_mixed).then(|| (node, hub(unit))));
        taken.extend(own.escapes.iter().map(|&target| (unit, target)));
    }
    taken.retain(|&(unit, target)| functions.unit(target) == unit);
    calls.extend(taken.into_iter().map(|(unit, target)| (hub(unit), target)));
    let node = |kernel: &Kernel| kernel.code.and_then(|code| functions.at(code)).unwrap_or(nowhere);
    let nodes: Vec<_> = kernels.iter().map(node).collect();
    Reach::new(&CallGraph::new(nowhere as usize + 1 + hubs.len(), &calls), &nodes, candidates)
}

impl Analysis<'_, '_> {
    fn has_seen(&self, kernel: usize, function: Node) -> bool {
        self.seen.of(kernel).binary_search(&function).is_ok()
    }

    /// The kernels for which the function's compiler laid out its variables, if it has any.
    fn compiled_for(&self, function: Node) -> impl Iterator<Item = usize> {
        let neighbours = self.kernels_of.get(&self.functions.unit(function)).into_iter().flatten();
        neighbours.copied().filter(move |&kernel| self.has_seen(kernel, function))
    }

    fn of_kernel<'n>(&self, index: usize, reached: impl Iterator<Item = &'n Node>) -> FixedLds {
        let (kernel, mut fixed, mut with_constants) =
            (&self.kernels[index], FixedLds::default(), Vec::new());
        for &function in reached.filter(|&&function| !self.has_seen(index, function)) {
            let (own, unit) = (&self.graph.own[function as usize], self.functions.unit(function));
            let mut callers = self.compiled_for(function).peekable();
            if own.reads_lds_table || (own.lds_access.traps && callers.peek().is_none()) {
                fixed.conflicts.push(function);
            } else if callers.any(|caller| self.kernels[caller].declared.lds == 0) {
                // A kernel without LDS calls it, so it has no variables.
            } else if self.largest.get(&unit).is_some_and(|&size| size > 0) {
                with_constants.push(function);
            } else if unit.origin == Origin::Hip || !kernel.is_opencl() {
                fixed.dynamic_at_zero.push(function);
            }
        }
        // The constants agree with each other only if they were all chosen for one kernel.
        let has_own_layout =
            kernel.declared.lds > 0 || self.graph.has_fixed_dynamic_lds(index, kernel);
        if let Some(&first) = with_constants.first().filter(|_| !has_own_layout) {
            let has_all = |&other: &usize| {
                with_constants.iter().all(|&function| self.has_seen(other, function))
            };
            let lenders = self.compiled_for(first).filter(has_all);
            fixed.borrowed_from = lenders.min_by_key(|&other| self.kernels[other].declared.lds);
        }
        if fixed.borrowed_from.is_none() {
            fixed.conflicts.extend(with_constants);
        }
        fixed
    }
}
