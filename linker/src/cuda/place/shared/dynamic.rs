//! Where dynamic shared memory starts: after the static variables of each kernel that uses it.
//!
//! A function's code exists once, so all the kernels that share code using dynamic memory get the
//! same start. All of a kernel's dynamic arrays start there, so the most demanding one sets the
//! alignment.

use super::{DYNAMIC_ALIGN, Shared, is_dynamic};
use crate::cuda::analyse::Analysis;
use crate::cuda::program::FunctionId;
use crate::graph::callgraph::Fold;
use crate::graph::reach::Reach;
use crate::input::object::SymbolRef;
use gpuld_formats::cuda::note::Toolkit;

impl Shared {
    /// Where a dynamic array starts, for the function `user` if the reference is in code.
    pub fn dynamic_start(&self, array: SymbolRef, user: Option<FunctionId>) -> u64 {
        let start =
            self.instance(array, user).and_then(|instance| self.dynamic_starts.get(&instance));
        // nvlink leaves all ones in debug information, and in code that no kernel reaches.
        start.copied().unwrap_or(if self.has_dynamic_symbols { 0 } else { u64::MAX })
    }

    /// What has a start of its own: each function that uses dynamic memory, or else each array.
    fn instance(&self, array: SymbolRef, user: Option<FunctionId>) -> Option<u32> {
        if self.has_dynamic_symbols { self.numbers.get(&array).copied() } else { user }
    }

    /// Chooses the starts, and extends the kernels' windows up to them.
    pub(super) fn place_dynamic(&mut self, analysis: &Analysis) {
        let Analysis { program, calls, alive, dynamic_alignments, .. } = analysis;
        let instance = |(user, array)| Some((user, self.instance(array, Some(user))?));
        let instances: Vec<_> = uses(analysis).filter_map(instance).collect();
        if instances.is_empty() {
            return;
        }
        // The alignment that the objects record, and the one that the source asked for.
        let recorded = largest_alignment(analysis, |array| program.symbol(array).value());
        let declared = largest_alignment(analysis, |array| dynamic_alignments.of(program, array));
        let reach = Reach::new(&calls.graph, &alive.kernels, instances);

        let is_cuda_13_5 = program.toolkit >= Some(Toolkit::CUDA_13_5);
        // An array that keeps its symbol lies in the pool, whose alignment CUDA 13.5 gives it.
        let least = if is_cuda_13_5 && self.has_dynamic_symbols { self.pool_align } else { 1 };
        let align_of = |&kernel: &FunctionId| recorded.value(kernel).max(declared.value(kernel));
        let starts = self.starts(analysis, &reach, least, alive.kernels.iter().map(align_of));

        for (position, window) in self.windows.iter_mut().enumerate() {
            if reach.of(position).is_empty() {
                continue;
            }
            let kernel = alive.kernels[position];
            window.size = starts[reach.set_of[position]];
            window.align = window.align.max(recorded.value(kernel));
            if window.size != 0 {
                window.align = window.align.max(declared.value(kernel));
            }
            if is_cuda_13_5 {
                window.size = window.size.next_multiple_of(window.align);
            }
        }
        for (instances, start) in reach.sets.iter().zip(starts) {
            self.dynamic_starts.extend(instances.iter().map(|&instance| (instance, start)));
        }
    }

    /// For each set of `reach`, a start that suits all the kernels connected to it. `aligns` has
    /// the alignment that each kernel needs, and no start is less aligned than `least`.
    fn starts(
        &self,
        analysis: &Analysis,
        reach: &Reach,
        least: u64,
        aligns: impl Iterator<Item = u64>,
    ) -> Vec<u64> {
        let instance_count = analysis.program.functions.len().max(self.variables.len());
        let (groups, group_count) = connected_sets(reach, instance_count);
        let mut extents = vec![(0, least); group_count];
        for ((window, &set), needed) in self.windows.iter().zip(&reach.set_of).zip(aligns) {
            let (end, align) = extents[groups[set]];
            extents[groups[set]] = (window.size.max(end), needed.max(align));
        }
        groups.iter().map(|&group| extents[group].0.next_multiple_of(extents[group].1)).collect()
    }
}

/// Pairs of a live function and a dynamic array that its code refers to.
fn uses(analysis: &Analysis) -> impl Iterator<Item = (FunctionId, SymbolRef)> {
    let Analysis { program, alive, .. } = analysis;
    program.uses(&alive.functions).filter(|&(_, symbol)| is_dynamic(program, symbol))
}

/// For each function, the largest alignment among the dynamic arrays that it or its callees use.
fn largest_alignment(analysis: &Analysis, align_of: impl Fn(SymbolRef) -> u64) -> Fold {
    let mut aligns = vec![0; analysis.calls.graph.node_count()];
    for (user, array) in uses(analysis) {
        aligns[user as usize] = align_of(array).max(DYNAMIC_ALIGN).max(aligns[user as usize]);
    }
    analysis.calls.graph.maximum(|node| aligns[node as usize])
}

/// Numbers the sets of `reach` so that those with a member in common, directly or through others,
/// have the same number. Returns the numbers and their count.
fn connected_sets(reach: &Reach, member_count: usize) -> (Vec<usize>, usize) {
    let mut holders = reach.holders(member_count);
    let (mut groups, mut count) = (vec![usize::MAX; reach.sets.len()], 0);
    for first in 0..reach.sets.len() {
        if groups[first] != usize::MAX {
            continue;
        }
        let mut pending = vec![first as u32];
        while let Some(set) = pending.pop() {
            if std::mem::replace(&mut groups[set as usize], count) == usize::MAX {
                for &member in &reach.sets[set as usize] {
                    pending.append(&mut holders[member as usize]);
                }
            }
        }
        count += 1;
    }
    (groups, count)
}
