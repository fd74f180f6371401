//! A call graph, and the folds by which a kernel inherits the needs of all that it can call.
//!
//! Nodes are dense numbers that the back end chooses. Cycles are collapsed into strongly connected
//! components and everything runs bottom-up over those, without recursion, in linear time. To keep
//! it linear, route indirect calls through one extra node per prototype.

pub type Node = u32;

const NONE: u32 = u32::MAX;

/// Lists of nodes, stored back to back.
#[derive(Default)]
struct Lists {
    starts: Vec<u32>,
    nodes: Vec<Node>,
}

impl Lists {
    /// Groups `(list, node)` pairs, keeping their order within each list.
    fn group(count: usize, pairs: impl Iterator<Item = (u32, Node)> + Clone) -> Self {
        let mut starts = vec![0u32; count + 1];
        pairs.clone().for_each(|(list, _)| starts[list as usize + 1] += 1);
        (0..count).for_each(|list| starts[list + 1] += starts[list]);
        let mut nodes = vec![0; starts[count] as usize];
        let mut next = starts.clone();
        for (list, node) in pairs {
            nodes[next[list as usize] as usize] = node;
            next[list as usize] += 1;
        }
        Self { starts, nodes }
    }

    #[inline]
    fn get(&self, list: u32) -> &[Node] {
        &self.nodes[self.starts[list as usize] as usize..self.starts[list as usize + 1] as usize]
    }
}

pub struct CallGraph {
    callees: Lists,
    callers: Lists,
    /// By node. Callees have lower component numbers than their callers, or the same.
    component_of: Vec<u32>,
    members: Lists,
}

/// The result of a fold: a value for each node, and the calls that lead to its cause.
pub struct Fold {
    values: Vec<u64>,
    next: Vec<Node>,
}

impl Fold {
    pub fn value(&self, node: Node) -> u64 {
        self.values[node as usize]
    }

    /// The callees, one after another, from `node` to the one that set its value.
    pub fn path(&self, node: Node) -> impl Iterator<Item = Node> {
        let next = |node: &Node| Some(self.next[*node as usize]).filter(|&next| next != NONE);
        std::iter::successors(next(&node), next)
    }
}

impl CallGraph {
    /// `calls` are (caller, callee) pairs of nodes below `node_count`.
    pub fn new(node_count: usize, calls: &[(Node, Node)]) -> Self {
        let callees = Lists::group(node_count, calls.iter().copied());
        let callers =
            Lists::group(node_count, calls.iter().map(|&(caller, callee)| (callee, caller)));
        let (component_of, count) = strongly_connected(&callees, node_count);
        let members = Lists::group(count, component_of.iter().copied().zip(0..));
        Self { callees, callers, component_of, members }
    }

    pub fn node_count(&self) -> usize {
        self.component_of.len()
    }

    pub fn callees(&self, node: Node) -> &[Node] {
        self.callees.get(node)
    }

    pub fn callers(&self, node: Node) -> &[Node] {
        self.callers.get(node)
    }

    /// The position of the node's component in [`components`](Self::components).
    pub fn component_of(&self, node: Node) -> usize {
        self.component_of[node as usize] as usize
    }

    /// The members of each component, callees before their callers.
    pub fn components(&self) -> impl ExactSizeIterator<Item = &[Node]> + DoubleEndedIterator {
        (0..self.members.starts.len() as u32 - 1).map(|component| self.members.get(component))
    }

    /// Whether the node can call itself, directly or not.
    pub fn is_recursive(&self, node: Node) -> bool {
        self.members.get(self.component_of[node as usize]).len() > 1
            || self.callees(node).contains(&node)
    }

    /// For each node, the largest `own` value among itself and all that it reaches: registers, or
    /// with 0 and 1, a flag.
    pub fn maximum(&self, own: impl Fn(Node) -> u64) -> Fold {
        self.fold(|members, deepest_exit| {
            let holder =
                members.iter().rev().map(|&node| (own(node), node)).max_by_key(|&(value, _)| value);
            match (holder, deepest_exit) {
                (Some((value, _)), Some(exit)) if exit.value > value => exit,
                _ => {
                    holder.map_or(Cause::NONE, |(value, node)| Cause { value, node, callee: NONE })
                }
            }
        })
    }

    /// For each node, the largest sum of frames along a path. A cycle counts as one round.
    pub fn deepest(&self, frame: impl Fn(Node) -> u64) -> Fold {
        self.fold(|members, deepest_exit| {
            let round = members.iter().fold(0u64, |sum, &node| sum.saturating_add(frame(node)));
            match deepest_exit.filter(|exit| exit.value > 0) {
                Some(exit) => Cause { value: exit.value.saturating_add(round), ..exit },
                None => Cause { value: round, node: members[0], callee: NONE },
            }
        })
    }

    /// `choose` gets a component and the call out of it with the largest value.
    fn fold(&self, choose: impl Fn(&[Node], Option<Cause>) -> Cause) -> Fold {
        let mut fold =
            Fold { values: vec![0; self.node_count()], next: vec![NONE; self.node_count()] };
        for (component, members) in self.components().enumerate() {
            let mut exit: Option<Cause> = None;
            for &node in members {
                for &callee in self
                    .callees(node)
                    .iter()
                    .filter(|&&callee| self.component_of(callee) != component)
                {
                    if exit.is_none_or(|exit| fold.value(callee) > exit.value) {
                        exit = Some(Cause { value: fold.value(callee), node, callee });
                    }
                }
            }
            let cause = choose(members, exit);
            members.iter().for_each(|&node| fold.values[node as usize] = cause.value);
            if members.len() > 1 {
                self.route_to(cause.node, &mut fold.next);
            }
            fold.next[cause.node as usize] = cause.callee;
        }
        fold
    }

    /// Points each member of `goal`'s component along a shortest path to it.
    fn route_to(&self, goal: Node, next: &mut [Node]) {
        let mut queue = std::collections::VecDeque::from([goal]);
        while let Some(node) = queue.pop_front() {
            for &caller in self.callers(node) {
                let is_new = caller != goal && next[caller as usize] == NONE;
                if is_new && self.component_of(caller) == self.component_of(goal) {
                    next[caller as usize] = node;
                    queue.push_back(caller);
                }
            }
        }
    }

    /// A shortest cycle from a recursive node back to itself, starting with the node.
    pub fn cycle(&self, node: Node) -> Vec<Node> {
        let mut came_from = foldhash::HashMap::default();
        let mut queue = std::collections::VecDeque::from([node]);
        while let Some(caller) = queue.pop_front() {
            if self.callees(caller).contains(&node) {
                let mut cycle: Vec<_> =
                    std::iter::successors(Some(caller), |step| came_from.get(step).copied())
                        .collect();
                cycle.reverse();
                return cycle;
            }
            for &callee in self.callees(caller) {
                if self.component_of(callee) == self.component_of(node)
                    && !came_from.contains_key(&callee)
                {
                    came_from.insert(callee, caller);
                    queue.push_back(callee);
                }
            }
        }
        Vec::new()
    }
}

/// Where a component's value comes from: a member, and its callee if the value is inherited.
#[derive(Clone, Copy)]
struct Cause {
    value: u64,
    node: Node,
    callee: Node,
}

impl Cause {
    const NONE: Self = Self { value: 0, node: 0, callee: NONE };
}

/// Tarjan's algorithm. Returns each node's component, and their number.
fn strongly_connected(callees: &Lists, node_count: usize) -> (Vec<u32>, usize) {
    let mut component_of = vec![NONE; node_count];
    let mut lowest = vec![NONE; node_count];
    let mut open = Vec::new();
    // Each entry: a node, its position among the open nodes, and its callees still to visit.
    let mut path: Vec<(Node, u32, &[Node])> = Vec::new();
    let mut count = 0;
    for root in 0..node_count as Node {
        let mut entering = Some(root).filter(|&root| lowest[root as usize] == NONE);
        loop {
            if let Some(node) = entering.take() {
                lowest[node as usize] = open.len() as u32;
                path.push((node, open.len() as u32, callees.get(node)));
                open.push(node);
            }
            let Some((node, position, rest)) = path.last_mut() else { break };
            match rest.first() {
                Some(&callee) if lowest[callee as usize] == NONE => entering = Some(callee),
                Some(&callee) => {
                    if component_of[callee as usize] == NONE {
                        lowest[*node as usize] =
                            lowest[*node as usize].min(lowest[callee as usize]);
                    }
                    *rest = &rest[1..];
                }
                None => {
                    if lowest[*node as usize] == *position {
                        open.drain(*position as usize..)
                            .for_each(|member| component_of[member as usize] = count);
                        count += 1;
                    }
                    path.pop();
                }
            }
        }
    }
    (component_of, count as usize)
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::{prelude::*, test_runner::RngSeed};

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn a_maximum_equals_repeated_relaxation_and_its_path_is_made_of_calls(
            calls in prop::collection::vec((0..12u32, 0..12u32), 0..30),
            own in prop::collection::vec(0..50u64, 12),
        ) {
            let mut expected = own.clone();
            for &(caller, callee) in calls.iter().cycle().take(calls.len() * own.len()) {
                expected[caller as usize] = expected[caller as usize].max(expected[callee as usize]);
            }
            let fold = CallGraph::new(own.len(), &calls).maximum(|node| own[node as usize]);
            for node in 0..12 {
                let path: Vec<_> = [node].into_iter().chain(fold.path(node)).collect();
                prop_assert_eq!(fold.value(node), expected[node as usize]);
                prop_assert_eq!(fold.value(node), own[path[path.len() - 1] as usize]);
                prop_assert!(path.windows(2).all(|call| calls.contains(&(call[0], call[1]))));
            }
        }
    }

    /// 0 calls into the cycle 1, 2, 3, which calls 4; 5 stands alone.
    fn graph() -> CallGraph {
        CallGraph::new(6, &[(0, 1), (1, 2), (2, 3), (3, 1), (3, 4)])
    }

    #[test]
    fn a_maximum_leads_through_a_cycle_to_its_cause() {
        let fold = graph().maximum(|node| [1, 2, 3, 4, 9, 5][node as usize]);
        assert_eq!((fold.value(0), fold.value(5)), (9, 5));
        assert_eq!(fold.path(0).collect::<Vec<_>>(), [1, 2, 3, 4]);
        assert_eq!(fold.path(4).count(), 0);
    }

    #[test]
    fn a_cycle_adds_one_round_of_frames() {
        assert_eq!(graph().deepest(|_| 16).value(0), 80);
        assert_eq!(graph().cycle(2), [2, 3, 1]);
        assert!(graph().is_recursive(3) && !graph().is_recursive(0));
    }

    #[test]
    fn a_long_chain_needs_no_call_stack() {
        let calls: Vec<_> = (0..200_000).map(|node| (node, node + 1)).collect();
        assert_eq!(CallGraph::new(200_001, &calls).deepest(|_| 1).value(0), 200_001);
    }
}
