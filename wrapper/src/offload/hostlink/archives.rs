//! How GNU ld and gold search an archive: pass after pass, until a pass takes nothing.
//!
//! A pass here visits only the members that define a name which has been asked for since they were
//! last visited. So the cost does not grow with the number of passes, or of an archive's mentions.

use super::symbols::is_shared_library;
use foldhash::HashMap;
use gpuld_linker::input::InputFile;
use gpuld_linker::input::extract::{Candidate, Role, Selection};
use std::collections::BTreeSet;

pub struct Archives<'c, 'n> {
    candidates: &'c [Candidate<'n>],
    /// By file, the index of the first member of its archive.
    first_members: Vec<Option<usize>>,
    /// The members that define each name which nothing has asked for yet.
    definers: HashMap<&'n [u8], Vec<usize>>,
    /// The members to visit, each after the first member of its archive.
    due: BTreeSet<(usize, usize)>,
    /// How many of the linked candidates have had their references noted.
    noted: usize,
}

impl<'c, 'n> Archives<'c, 'n> {
    /// The first of `candidates` are the `files`.
    pub fn new(files: &[InputFile], candidates: &'c [Candidate<'n>]) -> Self {
        let (mut by_path, mut loose) = (HashMap::default(), None);
        let mut definers = HashMap::<_, Vec<_>>::default();
        let first_members =
            files.iter().zip(candidates).enumerate().map(|(index, (file, candidate))| {
                let is_member = file.on_demand && !is_shared_library(file);
                // The objects between `--start-lib` and `--end-lib` are an archive too.
                loose = (is_member && file.member.is_none()).then(|| loose.unwrap_or(index));
                let first = is_member.then(|| {
                    loose.unwrap_or_else(|| *by_path.entry(&file.path).or_insert(index))
                })?;
                for mention in
                    candidate.mentions.iter().filter(|mention| mention.role == Role::Definition)
                {
                    definers.entry(mention.name).or_default().push(index);
                }
                Some(first)
            });
        let first_members = first_members.collect();
        Self { candidates, first_members, definers, due: BTreeSet::new(), noted: 0 }
    }

    /// What tells a candidate's archive from others, if it is in one.
    pub fn of(&self, candidate: usize) -> Option<usize> {
        *self.first_members.get(candidate)?
    }

    /// Takes what is wanted of a candidate's archive, or the candidate itself if it is in none.
    pub fn search(&mut self, candidate: usize, selection: &mut Selection) {
        let Some(archive) = self.of(candidate) else { return take_if_wanted(selection, candidate) };
        let mut next = 0;
        loop {
            self.note_references(selection);
            let due_from =
                |member| self.due.range((archive, member)..(archive + 1, 0)).next().copied();
            let Some((_, member)) = due_from(next).or_else(|| due_from(0)) else { return };
            self.due.remove(&(archive, member));
            take_if_wanted(selection, member);
            next = member + 1;
        }
    }

    fn note_references(&mut self, selection: &Selection) {
        let mentions = selection.order[self.noted..]
            .iter()
            .flat_map(|&linked| &self.candidates[linked].mentions);
        for mention in mentions.filter(|mention| mention.role == Role::Reference) {
            for member in self.definers.remove(mention.name).unwrap_or_default() {
                self.due.extend(self.first_members[member].map(|archive| (archive, member)));
            }
        }
        self.noted = selection.order.len();
    }
}

fn take_if_wanted(selection: &mut Selection, candidate: usize) {
    selection.visit(candidate);
    if selection.ids[candidate].is_none() {
        selection.withdraw(candidate);
    }
}
