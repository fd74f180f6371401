//! Garbage collection: which sections can be reached from the roots.
//!
//! A back end names the roots and the edges. Each section remembers what first reached it, which
//! answers `--why-live`.

use crate::input::object::SectionId;

/// What is collected. That is a section, except in a cubin's data.
pub trait Collected: Copy + Eq {
    /// A number from 0, without gaps.
    fn index(self) -> usize;
}

impl Collected for SectionId {
    fn index(self) -> usize {
        self.0 as usize
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Mark<N> {
    Dead,
    /// An index into the reasons.
    Root(u32),
    ReachedFrom(N),
}

pub struct Live<N = SectionId> {
    marks: Vec<Mark<N>>,
    reasons: Vec<&'static str>,
    /// Sections that are marked and whose edges have not been followed yet.
    pending: std::collections::VecDeque<N>,
}

impl<N: Collected> Live<N> {
    /// Nothing is live yet.
    pub fn new(section_count: usize) -> Self {
        Self {
            marks: vec![Mark::Dead; section_count],
            reasons: Vec::new(),
            pending: Default::default(),
        }
    }

    /// Makes a section live, and all that it reaches. `reason` completes "it is live because it ...".
    pub fn root(&mut self, section: N, reason: &'static str) {
        if !self.contains(section) {
            self.keep(section, reason);
            self.pending.push_back(section);
        }
    }

    /// Makes a section live without following its edges, as debug information is.
    pub fn keep(&mut self, section: N, reason: &'static str) {
        if self.reasons.last() != Some(&reason) {
            self.reasons.push(reason);
        }
        self.marks[section.index()] = Mark::Root(self.reasons.len() as u32 - 1);
    }

    /// Follows edges from the roots, breadth first so that explanations are short. `edges` calls
    /// [`reach`](Self::reach) for each edge of the section that it is given.
    pub fn propagate(&mut self, mut edges: impl FnMut(N, &mut Self)) {
        while let Some(section) = self.pending.pop_front() {
            edges(section, self);
        }
    }

    #[inline]
    pub fn reach(&mut self, from: N, to: N) {
        if !self.contains(to) {
            self.marks[to.index()] = Mark::ReachedFrom(from);
            self.pending.push_back(to);
        }
    }

    /// Takes a section out again, as `/DISCARD/` does.
    pub fn remove(&mut self, section: N) {
        self.marks[section.index()] = Mark::Dead;
    }

    #[inline]
    pub fn contains(&self, section: N) -> bool {
        self.marks[section.index()] != Mark::Dead
    }

    /// The sections from `section` back to a root, and why that one is a root.
    pub fn explain(&self, section: N) -> (Vec<N>, &'static str) {
        let mut chain = vec![section];
        loop {
            match self.marks[chain[chain.len() - 1].index()] {
                Mark::ReachedFrom(referrer) => chain.push(referrer),
                Mark::Root(reason) => return (chain, self.reasons[reason as usize]),
                Mark::Dead => return (chain, "was discarded after collection"),
            }
        }
    }
}
