//! Which things each kernel can reach through its calls, and which kernels reach each thing. A thing
//! is whatever a back end numbers: a shared variable, a literal, a function.
//!
//! Walking the call graph from each kernel would take the product of the two sizes. Instead each
//! function gets a summary, bottom-up, that lists things and, where that would be long, other
//! summaries. Equal summaries are one, so kernels over the same library share one walk.

use super::callgraph::{CallGraph, Node};
use indexmap::IndexSet;

/// Marks an entry of a summary that stands for another summary.
const SUMMARY: u32 = 1 << 31;
/// A summary up to this length is copied into those of its callers.
const SHORT: usize = 32;

#[derive(Default)]
pub struct Reach {
    /// By position among the kernels: an index into `sets`.
    pub set_of: Vec<usize>,
    /// Each in ascending order.
    pub sets: Vec<Vec<u32>>,
}

impl Reach {
    /// `uses` are pairs of a function and the number of a thing that it uses itself.
    pub fn new(graph: &CallGraph, kernels: &[Node], mut uses: Vec<(Node, u32)>) -> Self {
        if uses.is_empty() {
            return Self { set_of: vec![0; kernels.len()], sets: vec![Vec::new()] };
        }
        uses.sort_unstable_by_key(|&(node, _)| graph.component_of(node));
        let (summary_of, summaries) = summarise(graph, &uses);
        let mut distinct = IndexSet::<u32, foldhash::fast::FixedState>::default();
        let set_of = kernels
            .iter()
            .map(|&kernel| distinct.insert_full(summary_of[graph.component_of(kernel)]).0)
            .collect();
        let mut visited_by = vec![u32::MAX; summaries.len()];
        let sets = distinct.iter().map(|&root| expand(root, &summaries, &mut visited_by)).collect();
        Self { set_of, sets }
    }

    /// What the kernel at this position reaches.
    pub fn of(&self, kernel: usize) -> &[u32] {
        &self.sets[self.set_of[kernel]]
    }

    /// For each of `count` things, the sets that hold it.
    pub fn holders(&self, count: usize) -> Vec<Vec<u32>> {
        let mut holders = vec![Vec::new(); count];
        for (set, things) in (0..).zip(&self.sets) {
            things.iter().for_each(|&thing| holders[thing as usize].push(set));
        }
        holders
    }
}

type Summaries = IndexSet<Box<[u32]>, foldhash::fast::FixedState>;

/// Returns each component's summary. `uses` are in the order of the components.
fn summarise(graph: &CallGraph, mut uses: &[(Node, u32)]) -> (Vec<u32>, Summaries) {
    let mut summaries = Summaries::from_iter([Box::default()]);
    let mut summary_of: Vec<u32> = Vec::with_capacity(graph.components().len());
    let (mut below, mut entries) = (Vec::new(), Vec::new());
    for (component, members) in graph.components().enumerate() {
        let own;
        (own, uses) = uses.split_at(
            uses.iter().take_while(|(node, _)| graph.component_of(*node) == component).count(),
        );
        let callees = members.iter().flat_map(|&member| graph.callees(member));
        below.clear();
        below.extend(
            callees
                .filter_map(|&callee| summary_of.get(graph.component_of(callee)))
                .filter(|&&summary| summary != 0),
        );
        below.sort_unstable();
        below.dedup();
        if own.is_empty() && below.len() <= 1 {
            summary_of.push(below.first().copied().unwrap_or(0));
            continue;
        }
        entries.clear();
        entries.extend(own.iter().map(|&(_, thing)| thing));
        for &callee in &below {
            match &*summaries[callee as usize] {
                short if short.len() <= SHORT => entries.extend(short),
                _ => entries.push(SUMMARY | callee),
            }
        }
        entries.sort_unstable();
        entries.dedup();
        let known = summaries.get_index_of(&entries[..]);
        summary_of
            .push(known.unwrap_or_else(|| summaries.insert_full(entries[..].into()).0) as u32);
    }
    (summary_of, summaries)
}

fn expand(root: u32, summaries: &Summaries, visited_by: &mut [u32]) -> Vec<u32> {
    let (mut things, mut pending) = (Vec::new(), vec![root]);
    while let Some(summary) = pending.pop() {
        for &entry in &summaries[summary as usize] {
            if entry & SUMMARY == 0 {
                things.push(entry);
            } else if std::mem::replace(&mut visited_by[(entry & !SUMMARY) as usize], root) != root
            {
                pending.push(entry & !SUMMARY);
            }
        }
    }
    things.sort_unstable();
    things.dedup();
    things
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::collection::vec;
    use proptest::test_runner::TestRunner;
    use std::collections::BTreeSet;

    #[test]
    fn agrees_with_a_plain_walk() {
        let programs = (vec((0..40u32, 0..40u32), 0..70), vec((0..40u32, 0..300u32), 0..300));
        let checked = TestRunner::deterministic().run(&programs, |(calls, uses)| {
            let (graph, kernels) = (CallGraph::new(40, &calls), Vec::from_iter(0..10));
            let reach = Reach::new(&graph, &kernels, uses.clone());
            for &kernel in &kernels {
                let (mut seen, mut pending) = (BTreeSet::from([kernel]), vec![kernel]);
                while let Some(node) = pending.pop() {
                    pending
                        .extend(graph.callees(node).iter().filter(|&&callee| seen.insert(callee)));
                }
                let expected: BTreeSet<_> = uses
                    .iter()
                    .filter(|(node, _)| seen.contains(node))
                    .map(|&(_, thing)| thing)
                    .collect();
                assert_eq!(reach.of(kernel as usize), Vec::from_iter(expected));
            }
            Ok(())
        });
        checked.unwrap();
    }
}
