//! Propagates register and stack usage up the call graph, from callees to kernels.

use super::code::{Certainty, HiddenReads};
use super::functions::Functions;
use super::graph::{Graph, Root};
use crate::amdgpu::units::Unit;
use crate::graph::callgraph::{Fold, Node};
use gpuld_formats::amdgpu::hardware::Registers;

/// A cycle counts as one round of its frames, but for no more than this unless one frame is
/// larger: untyped indirect calls can join thousands of functions that never call each other.
const LARGEST_ROUND: u64 = 16 << 10;

/// HIP's default for `hipLimitStackSize`. A kernel with the dynamic-stack bit gets the larger of this
/// and its fixed size, not their sum. So each part of unknown size gets this much added as headroom.
pub const DEFAULT_STACK: u64 = 1 << 10;

pub struct Needs<'g, 'a> {
    graph: &'g Graph<'a>,
    /// By component.
    totals: Vec<Total>,
    pub stack: Fold,
    /// `None` if every frame is known.
    with_headroom: Option<Fold>,
}

/// The units that some functions belong to.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Spread {
    #[default]
    Nowhere,
    Within(Unit),
    Across,
}

/// Over a function and all that it reaches.
#[derive(Clone, Copy, Default)]
pub struct Total {
    pub registers: Registers,
    /// What may be touched beyond `registers`.
    pub bound: Registers,
    /// A function for which the stack has no known bound.
    pub unbounded_by: Option<Node>,
    /// The stack may grow without any bound, and not only by a frame whose size cannot be read.
    pub may_grow: bool,
    pub has_unknown_callee: bool,
    pub has_indirect_call: bool,
    pub takes_lds_address: bool,
    pub hidden: HiddenReads,
    spread: Spread,
}

/// What a kernel needs.
#[derive(Clone, Copy)]
pub struct Need {
    pub node: Node,
    pub total: Total,
    /// The largest sum of the known and the estimated frames along a path.
    pub stack: u64,
    pub stack_with_headroom: u64,
    pub is_gcc: bool,
    /// All that it reaches was compiled with it.
    pub is_within_unit: bool,
}

impl<'g, 'a> Needs<'g, 'a> {
    pub fn fold(graph: &'g Graph<'a>, functions: &Functions) -> Self {
        let mut totals: Vec<Total> = Vec::with_capacity(graph.calls.components().len());
        let mut frames: Vec<u64> = graph.own.iter().map(|own| own.frame.size.into()).collect();
        for members in graph.calls.components() {
            let mut total = Total::default();
            for &node in members {
                let callees = graph.calls.callees(node).iter();
                let below =
                    callees.filter_map(|&callee| totals.get(graph.calls.component_of(callee)));
                total = below.fold(total.union(&Total::of(graph, functions, node)), Total::union);
            }
            totals.push(total);
            cap_round(members, &mut frames);
        }
        let stack = graph.calls.deepest(|node| frames[node as usize]);
        let is_unbounded = totals.iter().any(|total| total.unbounded_by.is_some());
        let with_headroom = is_unbounded.then(|| {
            graph.calls.components().for_each(|members| add_headroom(graph, members, &mut frames));
            graph.calls.deepest(|node| frames[node as usize])
        });
        Self { graph, totals, stack, with_headroom }
    }

    /// `None` if the kernel at this index has all that it needs from its compiler.
    pub fn of(&self, kernel: usize) -> Option<Need> {
        let Root { node, compiled_with, is_complete, is_gcc } = self.graph.roots[kernel]?;
        let mut total = self.totals[self.graph.calls.component_of(node)];
        if is_gcc {
            // GCC reserves one stack for all calls, recursive or not, whose size the user chooses.
            total.unbounded_by = None;
        }
        let is_within_unit = compiled_with.is_some_and(|unit| total.spread == Spread::Within(unit));
        // The compiler's own figure covers the frames of direct calls within a unit.
        let wants_headroom =
            !is_gcc && (!is_within_unit || total.has_indirect_call || total.has_unknown_callee);
        let with_headroom =
            self.with_headroom.as_ref().filter(|_| wants_headroom).unwrap_or(&self.stack);
        (!(is_within_unit && is_complete)).then(|| Need {
            node,
            total,
            stack: self.stack.value(node),
            stack_with_headroom: with_headroom.value(node),
            is_gcc,
            is_within_unit,
        })
    }
}

impl Total {
    fn of(graph: &Graph, functions: &Functions, node: Node) -> Self {
        if !graph.is_function(node) {
            return Self::default();
        }
        let own = &graph.own[node as usize];
        let may_grow = own.frame.certainty == Certainty::Dynamic
            || own.unknown_callee.is_some()
            || own.calls_outside
            || own.unreadable.is_some()
            || graph.calls.is_recursive(node);
        Self {
            registers: own.registers,
            bound: own.bound,
            unbounded_by: (may_grow || own.frame.certainty != Certainty::Exact).then_some(node),
            may_grow,
            has_unknown_callee: own.unknown_callee.is_some(),
            has_indirect_call: !own.indirect_calls.is_empty(),
            takes_lds_address: own.lds_access.takes_address,
            hidden: if own.calls_outside {
                own.hidden.union(HiddenReads::UNKNOWN)
            } else {
                own.hidden
            },
            spread: Spread::Within(functions.unit(node)),
        }
    }

    fn union(self, other: &Self) -> Self {
        Self {
            registers: self.registers.union(other.registers),
            bound: self.bound.union(other.bound),
            unbounded_by: self.unbounded_by.or(other.unbounded_by),
            may_grow: self.may_grow || other.may_grow,
            has_unknown_callee: self.has_unknown_callee || other.has_unknown_callee,
            has_indirect_call: self.has_indirect_call || other.has_indirect_call,
            takes_lds_address: self.takes_lds_address || other.takes_lds_address,
            hidden: self.hidden.union(other.hidden),
            spread: match (self.spread, other.spread) {
                (Spread::Nowhere, spread) | (spread, Spread::Nowhere) => spread,
                (one, other) if one == other => one,
                _ => Spread::Across,
            },
        }
    }
}

/// Adds to each frame of unknown size. A cycle gets a second round, and at least the default stack.
fn add_headroom(graph: &Graph, members: &[Node], frames: &mut [u64]) {
    for &node in members {
        let own = &graph.own[node as usize];
        if own.frame.certainty != Certainty::Exact || own.unknown_callee.is_some() {
            frames[node as usize] += DEFAULT_STACK;
        }
    }
    if graph.calls.is_recursive(members[0]) {
        let round: u64 = members.iter().map(|&node| frames[node as usize]).sum();
        frames[members[0] as usize] += round.max(DEFAULT_STACK.saturating_sub(round));
        cap_round(members, frames);
    }
}

fn cap_round(members: &[Node], frames: &mut [u64]) {
    let sizes = members.iter().map(|&node| frames[node as usize]);
    let cap = sizes.clone().fold(LARGEST_ROUND, u64::max);
    if sizes.sum::<u64>() > cap {
        members.iter().for_each(|&node| frames[node as usize] = 0);
        frames[members[0] as usize] = cap;
    }
}
