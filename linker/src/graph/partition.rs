//! Partition refinement, as in the minimisation of a finite automaton, for identical code folding.
//!
//! Two nodes are equivalent if their keys are equal and their successors are equivalent, in order.
//! All nodes with one key start in one class, and classes are split until that holds.

use indexmap::IndexMap;
use std::hash::Hash;

/// For each node, the first that is equivalent to it. `edges` are by node, and their order counts.
///
/// Each round looks only at the nodes whose successors have just changed class, so a long chain,
/// which takes as many rounds as it has links, is still linear.
pub fn refine<K: Eq + Hash>(keys: Vec<K>, edges: &[Vec<usize>]) -> Vec<usize> {
    let mut classes = first_equal(keys);
    let mut sizes = vec![0; classes.len()];
    classes.iter().for_each(|&class| sizes[class] += 1);
    let mut predecessors = vec![Vec::new(); classes.len()];
    for (node, successors) in edges.iter().enumerate() {
        successors.iter().for_each(|&successor| predecessors[successor].push(node));
    }

    let mut stale: Vec<_> = (0..classes.len()).collect();
    while !stale.is_empty() {
        stale.retain(|&node| sizes[classes[node]] > 1);
        stale.sort_unstable_by_key(|&node| (classes[node], node));
        stale.dedup();
        let of_classes = stale.chunk_by(|&a, &b| classes[a] == classes[b]);
        let leaving: Vec<_> = of_classes
            .flat_map(|members| split(members, sizes[classes[members[0]]], &classes, edges))
            .collect();
        stale.clear();
        for group in leaving {
            sizes[classes[group[0]]] -= group.len();
            for &node in &group {
                classes[node] = sizes.len();
                stale.extend(&predecessors[node]);
            }
            sizes.push(group.len());
        }
    }
    first_equal(classes)
}

/// The groups that leave a class of `size` members. A stale member differs from all that are not,
/// since it leads to a new class. If all are stale, the largest group stays.
fn split(stale: &[usize], size: usize, classes: &[usize], edges: &[Vec<usize>]) -> Vec<Vec<usize>> {
    let mut groups = IndexMap::<Vec<_>, Vec<_>, foldhash::fast::FixedState>::default();
    for &node in stale {
        groups
            .entry(edges[node].iter().map(|&next| classes[next]).collect())
            .or_default()
            .push(node);
    }
    let mut groups: Vec<_> = groups.into_values().collect();
    if stale.len() == size {
        groups.sort_by_key(Vec::len);
        groups.pop();
    }
    groups
}

/// For each key, the index of the first that equals it.
fn first_equal<K: Eq + Hash>(keys: impl IntoIterator<Item = K>) -> Vec<usize> {
    let mut firsts = foldhash::HashMap::default();
    keys.into_iter().enumerate().map(|(index, key)| *firsts.entry(key).or_insert(index)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::collection::vec;
    use proptest::test_runner::TestRunner;

    #[test]
    fn agrees_with_splitting_every_class_in_every_round() {
        let graphs = vec((0..8u8, vec(0..30usize, 0..3)), 30);
        let checked = TestRunner::deterministic().run(&graphs, |nodes| {
            let (keys, edges): (Vec<_>, Vec<_>) =
                nodes.into_iter().map(|(key, edges)| (key == 0, edges)).unzip();
            let mut expected = first_equal(&keys);
            for _ in 0..edges.len() {
                let reached =
                    |edges: &Vec<usize>| Vec::from_iter(edges.iter().map(|&next| expected[next]));
                expected = first_equal(expected.iter().zip(edges.iter().map(reached)));
            }
            assert_eq!(refine(keys, &edges), expected);
            Ok(())
        });
        checked.unwrap();
    }
}
