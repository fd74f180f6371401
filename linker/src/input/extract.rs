//! Which archive members a link takes, and in what order.
//!
//! The rules are lld's: a member is taken at the moment when a name that it defines is both wanted
//! and undefined, wherever the archive stands on the command line; the first archive to offer a name
//! supplies it; a weak reference takes nothing. The input is a neutral list of names, so that the
//! offload wrapper can ask the same of host objects.

use hashbrown::hash_table::{Entry, HashTable};
use std::hash::BuildHasher;

/// A name that is visible across files. Ids follow the order of first mention.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct GlobalId(pub u32);

impl GlobalId {
    #[inline]
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Role {
    /// Strong, weak or common.
    Definition,
    Reference,
    WeakReference,
}

/// One file's use of a global name. It carries the hash so that files can be hashed in parallel.
#[derive(Debug, Clone, Copy)]
pub struct Mention<'a> {
    pub name: &'a [u8],
    pub role: Role,
    hash: u32,
}

impl<'a> Mention<'a> {
    #[inline]
    pub fn new(name: &'a [u8], role: Role) -> Self {
        Self { name, role, hash: hash(name) }
    }
}

pub struct Candidate<'a> {
    pub mentions: Vec<Mention<'a>>,
    pub on_demand: bool,
}

impl<'a> Candidate<'a> {
    fn definitions(&self) -> impl Iterator<Item = &Mention<'a>> {
        self.mentions.iter().filter(|mention| mention.role == Role::Definition)
    }
}

/// Why a candidate that is linked on demand was taken.
#[derive(Debug, Clone, Copy)]
pub struct Extracted {
    pub candidate: usize,
    pub symbol: GlobalId,
    /// `None` if the name was [required](Selection::require).
    pub referrer: Option<usize>,
}

/// Interned names.
#[derive(Default)]
pub struct Names<'a> {
    table: HashTable<(u32, GlobalId)>,
    names: Vec<&'a [u8]>,
}

#[inline]
fn hash(name: &[u8]) -> u32 {
    foldhash::fast::FixedState::default().hash_one(name) as u32
}

/// The table takes its tag from the top bits of a hash and its position from the bottom ones.
#[inline]
fn widen(hash: u32) -> u64 {
    u64::from(hash) << 32 | u64::from(hash)
}

impl<'a> Names<'a> {
    pub fn with_capacity(count: usize) -> Self {
        Self { table: HashTable::with_capacity(count), names: Vec::with_capacity(count) }
    }

    pub fn find(&self, name: &[u8]) -> Option<GlobalId> {
        self.table
            .find(widen(hash(name)), |&(_, id)| self.names[id.index()] == name)
            .map(|&(_, id)| id)
    }

    /// The name's id, and whether it is new.
    #[inline]
    pub fn intern(&mut self, mention: &Mention<'a>) -> (GlobalId, bool) {
        let is_same = |&(hash, id): &(u32, GlobalId)| {
            hash == mention.hash && self.names[id.index()] == mention.name
        };
        match self.table.entry(widen(mention.hash), is_same, |&(hash, _)| widen(hash)) {
            Entry::Occupied(entry) => (entry.get().1, false),
            Entry::Vacant(entry) => {
                let id = GlobalId(self.names.len() as u32);
                entry.insert((mention.hash, id));
                self.names.push(mention.name);
                (id, true)
            }
        }
    }

    /// Every name, by id.
    #[inline]
    pub fn all(&self) -> &[&'a [u8]] {
        &self.names
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum State {
    /// Not mentioned but by weak references.
    Unwanted,
    Wanted(Option<u32>),
    OfferedBy(u32),
    Defined,
}

/// Call [`require`](Self::require) for `-u`, then [`visit_all`](Self::visit_all), then `require` for
/// whatever else is needed.
pub struct Selection<'a, 'c> {
    candidates: &'c [Candidate<'a>],
    states: Vec<State>,
    pub names: Names<'a>,
    /// The candidates that are linked, in link order.
    pub order: Vec<usize>,
    /// For each candidate that is linked, the ids of its mentions.
    pub ids: Vec<Option<Vec<GlobalId>>>,
    pub extracted: Vec<Extracted>,
}

impl<'a, 'c> Selection<'a, 'c> {
    pub fn new(candidates: &'c [Candidate<'a>]) -> Self {
        let mentions: usize = candidates.iter().map(|candidate| candidate.mentions.len()).sum();
        Self {
            candidates,
            states: Vec::with_capacity(mentions),
            names: Names::with_capacity(mentions),
            order: Vec::new(),
            ids: vec![None; candidates.len()],
            extracted: Vec::new(),
        }
    }

    /// Goes through the candidates in command-line order.
    pub fn visit_all(&mut self) {
        (0..self.candidates.len()).for_each(|candidate| self.visit(candidate));
    }

    /// Links a candidate, or offers its definitions if it is linked on demand.
    pub fn visit(&mut self, candidate: usize) {
        match (&self.ids[candidate], self.candidates[candidate].on_demand) {
            (Some(_), _) => {}
            (None, true) => self.offer(candidate),
            (None, false) => self.take(candidate),
        }
    }

    /// Takes back a candidate's offers, as GNU ld forgets an archive once it is past it.
    pub fn withdraw(&mut self, candidate: usize) {
        for mention in self.candidates[candidate].definitions() {
            let symbol = self.intern(mention);
            if self.states[symbol.index()] == State::OfferedBy(candidate as u32) {
                self.states[symbol.index()] = State::Unwanted;
            }
        }
    }

    /// Acts as a reference to `name`.
    pub fn require(&mut self, name: &'a [u8]) -> GlobalId {
        let id = self.intern(&Mention::new(name, Role::Reference));
        if let Some(member) = self.want(id, None) {
            self.take(member);
        }
        id
    }

    /// Gives `name` an id without wanting it.
    pub fn mention(&mut self, name: &'a [u8]) -> GlobalId {
        self.intern(&Mention::new(name, Role::WeakReference))
    }

    pub fn is_defined(&self, id: GlobalId) -> bool {
        self.states[id.index()] == State::Defined
    }

    #[inline]
    fn intern(&mut self, mention: &Mention<'a>) -> GlobalId {
        let (id, is_new) = self.names.intern(mention);
        if is_new {
            self.states.push(State::Unwanted);
        }
        id
    }

    /// Notes a strong reference, and returns the member that it extracts.
    #[inline]
    fn want(&mut self, symbol: GlobalId, referrer: Option<usize>) -> Option<usize> {
        match self.states[symbol.index()] {
            State::Unwanted => {
                self.states[symbol.index()] = State::Wanted(referrer.map(|index| index as u32))
            }
            State::OfferedBy(member) => {
                self.extracted.push(Extracted { candidate: member as usize, symbol, referrer });
                return Some(member as usize);
            }
            State::Wanted(_) | State::Defined => {}
        }
        None
    }

    fn offer(&mut self, candidate: usize) {
        for mention in self.candidates[candidate].definitions() {
            let symbol = self.intern(mention);
            match self.states[symbol.index()] {
                State::Unwanted => self.states[symbol.index()] = State::OfferedBy(candidate as u32),
                State::Wanted(referrer) => {
                    self.extracted.push(Extracted {
                        candidate,
                        symbol,
                        referrer: referrer.map(|index| index as usize),
                    });
                    return self.take(candidate);
                }
                State::OfferedBy(_) | State::Defined => {}
            }
        }
    }

    /// Links a candidate and, depth first, the members that it needs. Chains of members can be
    /// longer than the call stack allows, hence the explicit one.
    fn take(&mut self, first: usize) {
        self.define(first);
        let mut stack = vec![(first, 0)];
        while let Some((candidate, from)) = stack.pop() {
            for (index, mention) in
                self.candidates[candidate].mentions.iter().enumerate().skip(from)
            {
                if mention.role == Role::Reference
                    && let Some(id) = self.ids[candidate].as_ref().map(|ids| ids[index])
                    && let Some(member) = self.want(id, Some(candidate))
                {
                    self.define(member);
                    stack.extend([(candidate, index + 1), (member, 0)]);
                    break;
                }
            }
        }
    }

    fn define(&mut self, candidate: usize) {
        let mentions = &self.candidates[candidate].mentions;
        let ids = mentions.iter().map(|mention| {
            let id = self.intern(mention);
            if mention.role == Role::Definition {
                self.states[id.index()] = State::Defined;
            }
            id
        });
        self.ids[candidate] = Some(ids.collect());
        self.order.push(candidate);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// `+a` defines a, `a` refers to it, and `?a` does so weakly.
    fn candidate(on_demand: bool, names: &'static str) -> Candidate<'static> {
        let mention = |word: &'static str| match word.as_bytes() {
            [b'+', name @ ..] => Mention::new(name, Role::Definition),
            [b'?', name @ ..] => Mention::new(name, Role::WeakReference),
            name => Mention::new(name, Role::Reference),
        };
        Candidate { mentions: names.split(' ').map(mention).collect(), on_demand }
    }

    #[test]
    fn takes_members_depth_first_from_anywhere_on_the_line() {
        let candidates = [
            candidate(true, "+b"),
            candidate(true, "+a c"),
            candidate(true, "+c"),
            candidate(true, "+weak"),
            candidate(false, "a ?weak b late"),
            candidate(true, "+a"),
            candidate(true, "+late"),
        ];
        let mut selection = Selection::new(&candidates);
        selection.visit_all();
        assert_eq!(selection.order, [4, 1, 2, 0, 6]);
    }
}
