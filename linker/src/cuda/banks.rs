//! The constant banks that each kernel has to itself: literals in bank 2, texture slots in bank 0.
//!
//! As with shared memory, a callee's code exists once, so what it reads lies at one offset in the
//! banks of all the kernels that reach it.

use super::calls::Calls;
use super::live::Alive;
use super::program::{FunctionId, Program};
use super::reach::Reach;
use super::scan::{Part, View, is_image};
use super::sort::{Tie, deal_sort};
use crate::object::SymbolRef;
use foldhash::HashMap;

/// A constant bank holds this many bytes.
pub const BANK_SIZE: u64 = 0x1_0000;
pub const SLOT_SIZE: u64 = 4;

/// Bank 2. A function's literals are one block, which is copied into the bank of each kernel.
#[derive(Default)]
pub struct Literals {
    pub offsets: HashMap<FunctionId, u64>,
    /// The positions of the kernels with callees' literals, in the order in which they got them.
    pub created: Vec<usize>,
    reach: Reach,
    /// By set of `reach`: where its last block ends.
    ends: Vec<u64>,
}

impl Literals {
    pub fn lay_out(program: &Program, calls: &Calls, alive: &Alive) -> Self {
        let block = |id| program.part_in(View::Native, id, Part::Literals);
        let callees = program
            .function_ids()
            .filter(|&id| alive.contains(id) && !program.function(id).is_kernel);
        let callees: Vec<_> = callees.filter_map(|id| Some((id, block(id)?))).collect();
        let reach = Reach::new(
            &calls.graph,
            &alive.kernels,
            callees.iter().map(|&(id, _)| (id, id)).collect(),
        );
        let mut offsets = HashMap::default();
        let mut ends = vec![0; reach.sets.len()];
        for (&kernel, &set) in alive.kernels.iter().zip(&reach.set_of) {
            if let Some(own) = block(kernel) {
                offsets.insert(kernel, 0);
                ends[set] = own.size().max(ends[set]);
            }
        }
        let holders = reach.holders(if callees.is_empty() { 0 } else { program.functions.len() });
        let mut first_blocks = vec![None; reach.sets.len()];
        for (turn, &(id, block)) in callees.iter().rev().enumerate() {
            let sets = holders[id as usize].iter().map(|&set| set as usize);
            let offset =
                sets.clone().map(|set| ends[set]).fold(0, u64::max).next_multiple_of(block.align());
            for set in sets {
                ends[set] = offset + block.size();
                first_blocks[set].get_or_insert(turn);
            }
            offsets.insert(id, offset);
        }
        let mut created: Vec<_> =
            (0..alive.kernels.len()).rev().filter(|&it| !reach.of(it).is_empty()).collect();
        created.sort_by_key(|&position| first_blocks[reach.set_of[position]]);
        Self { offsets, created, reach, ends }
    }

    /// The size of the bank of the kernel at this position.
    pub fn size(&self, program: &Program, alive: &Alive, position: usize) -> u64 {
        let own = program.part_in(View::Native, alive.kernels[position], Part::Literals);
        match self.reach.of(position) {
            [] => own.map_or(0, |block| block.size()),
            _ => self.ends[self.reach.set_of[position]],
        }
    }

    /// The functions whose blocks are in the bank of the kernel at this position.
    pub fn of_kernel(
        &self,
        alive: &Alive,
        position: usize,
    ) -> impl DoubleEndedIterator<Item = FunctionId> + Clone {
        let own = Some(alive.kernels[position]).filter(|kernel| self.offsets.contains_key(kernel));
        own.into_iter().chain(self.reach.of(position).iter().copied())
    }
}

/// Each texture, sampler and surface reference has a slot that the driver fills. The whole table
/// follows the longest list of parameters, in each kernel that uses any.
#[derive(Default)]
pub struct ImageSlots {
    pub references: indexmap::IndexSet<SymbolRef>,
    pub start: u64,
    /// By position among the kernels; empty if there are no references.
    is_user: Vec<bool>,
}

impl ImageSlots {
    pub fn lay_out(program: &Program, calls: &Calls, alive: &Alive, align: u64) -> Self {
        let mut references = program.symbols_where(is_image);
        if references.is_empty() {
            return Self::default();
        }
        references.reverse();
        let users = program
            .uses(&alive.functions)
            .filter(|it| is_image(program.symbol(it.1)))
            .map(|(id, _)| (id, 0));
        let reach = Reach::new(&calls.graph, &alive.kernels, users.collect());
        let parameters = alive
            .kernels
            .iter()
            .filter_map(|&it| program.part_in(View::Native, it, Part::Parameters));
        Self {
            references: deal_sort(&references, Tie::Even, &|_| ()).into_iter().collect(),
            start: parameters.map(|bank| bank.size()).fold(0, u64::max).next_multiple_of(align),
            is_user: (0..alive.kernels.len()).map(|kernel| !reach.of(kernel).is_empty()).collect(),
        }
    }

    pub fn are_in_kernel(&self, position: usize) -> bool {
        self.is_user.get(position) == Some(&true)
    }

    /// Where the table starts: Mercury has a bank for it alone.
    pub fn start_in(&self, view: View) -> u64 {
        if view == View::Native { self.start } else { 0 }
    }

    pub fn end_in(&self, view: View) -> u64 {
        self.start_in(view) + self.references.len() as u64 * SLOT_SIZE
    }
}
