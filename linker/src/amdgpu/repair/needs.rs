//! Propagates register and stack usage up the call graph, from callees to kernels.

use super::code::Certainty;
use super::graph::{Graph, Root};
use crate::graph::callgraph::{Fold, Node};
use gpuld_formats::amdgpu::hardware::Registers;

/// A cycle counts as one round of its frames, but for no more than this unless one frame is
/// larger: untyped indirect calls can join thousands of functions that never call each other.
const LARGEST_ROUND: u64 = 16 << 10;

pub struct Needs<'g, 'a> {
    graph: &'g Graph<'a>,
    /// By component.
    totals: Vec<Total>,
    pub stack: Fold,
}

/// Over a function and all that it reaches.
#[derive(Clone, Copy, Default)]
pub struct Total {
    pub registers: Registers,
    /// What may be touched beyond `registers`.
    pub bound: Registers,
    /// A function for which the stack has no known bound.
    pub unbounded_by: Option<Node>,
    pub has_unknown_callee: bool,
    /// The first and last of the functions, in link order.
    functions: Option<(Node, Node)>,
    /// Likewise, of those with `has_fixed_lds`.
    pub fixed_lds: Option<(Node, Node)>,
}

/// What a kernel needs.
#[derive(Clone, Copy)]
pub struct Need {
    pub node: Node,
    pub total: Total,
    pub stack: u64,
    pub is_gcc: bool,
    /// All that it reaches was compiled with it.
    pub is_within_unit: bool,
}

impl<'g, 'a> Needs<'g, 'a> {
    pub fn fold(graph: &'g Graph<'a>) -> Self {
        let mut totals: Vec<Total> = Vec::with_capacity(graph.calls.components().len());
        let mut frames: Vec<u64> = graph.own.iter().map(|own| own.frame.size.into()).collect();
        for members in graph.calls.components() {
            let mut total = Total::default();
            for &node in members {
                let callees = graph.calls.callees(node).iter();
                let below =
                    callees.filter_map(|&callee| totals.get(graph.calls.component_of(callee)));
                total = below.fold(total.union(&Total::of(graph, node)), Total::union);
            }
            totals.push(total);
            cap_round(members, &mut frames);
        }
        Self { graph, totals, stack: graph.calls.deepest(|node| frames[node as usize]) }
    }

    /// `None` if the kernel at this index has all that it needs from its compiler.
    pub fn of(&self, kernel: usize) -> Option<Need> {
        let Root { node, compiled_with, is_complete, is_gcc } = self.graph.roots[kernel]?;
        let mut total = self.totals[self.graph.calls.component_of(node)];
        if is_gcc {
            // GCC reserves one stack for all calls, recursive or not, whose size the user chooses.
            total.unbounded_by = None;
        }
        let is_within_unit =
            compiled_with.is_some() && span(compiled_with, total.functions) == compiled_with;
        (!(is_within_unit && is_complete)).then(|| Need {
            node,
            total,
            stack: self.stack.value(node),
            is_gcc,
            is_within_unit,
        })
    }
}

impl Total {
    fn of(graph: &Graph, node: Node) -> Self {
        let own = &graph.own[node as usize];
        let this = graph.is_function(node).then_some((node, node));
        let is_unbounded = own.frame.certainty != Certainty::Exact
            || own.unknown_callee.is_some()
            || graph.calls.is_recursive(node);
        Self {
            registers: own.registers,
            bound: own.bound,
            unbounded_by: (is_unbounded && this.is_some()).then_some(node),
            has_unknown_callee: own.unknown_callee.is_some(),
            functions: this,
            fixed_lds: this.filter(|_| own.has_fixed_lds),
        }
    }

    fn union(self, other: &Self) -> Self {
        Self {
            registers: self.registers.union(other.registers),
            bound: self.bound.union(other.bound),
            unbounded_by: self.unbounded_by.or(other.unbounded_by),
            has_unknown_callee: self.has_unknown_callee || other.has_unknown_callee,
            functions: span(self.functions, other.functions),
            fixed_lds: span(self.fixed_lds, other.fixed_lds),
        }
    }
}

fn span(a: Option<(Node, Node)>, b: Option<(Node, Node)>) -> Option<(Node, Node)> {
    a.zip(b).map(|(a, b)| (a.0.min(b.0), a.1.max(b.1))).or(a).or(b)
}

fn cap_round(members: &[Node], frames: &mut [u64]) {
    let sizes = members.iter().map(|&node| frames[node as usize]);
    let cap = sizes.clone().fold(LARGEST_ROUND, u64::max);
    if sizes.sum::<u64>() > cap {
        members.iter().for_each(|&node| frames[node as usize] = 0);
        frames[members[0] as usize] = cap;
    }
}
