//! The constant banks that each kernel has to itself: literals in bank 2, texture slots in bank 0.
//!
//! As with shared memory, a callee's code exists once, so what it reads lies at one offset in the
//! banks of all the kernels that reach it.

use super::sort::{Tie, deal_sort};
use crate::cuda::analyse::calls::Calls;
use crate::cuda::analyse::live::Alive;
use crate::cuda::program::roles::{Part, View};
use crate::cuda::program::{FunctionId, Program};
use crate::cuda::symbol_kinds::is_image;
use crate::graph::reach::Reach;
use crate::input::object::SymbolRef;
use foldhash::HashMap;
use indexmap::IndexMap;

/// A constant bank holds this many bytes.
pub const BANK_SIZE: u64 = 0x1_0000;
pub const SLOT_SIZE: u64 = 4;

/// Bank 2. A function's literals are one block, which is copied into the bank of each kernel.
///
/// For a weak function, nvlink appends the blocks of all later copies to that of the winning copy.
/// If only the later copies have literals, those stay behind as a section that nothing reads.
#[derive(Default)]
pub struct Literals {
    /// Where each block lies, in the kernels' banks or else in its function's own section.
    pub offsets: HashMap<FunctionId, u64>,
    /// The positions of the kernels with callees' literals, in the order in which they got them.
    pub created: Vec<usize>,
    /// By chosen function, in order of creation.
    joined: IndexMap<FunctionId, Joined, foldhash::fast::FixedState>,
    reach: Reach,
    /// By set of `reach`: the end and the alignment of the bank.
    extents: Vec<(u64, u64)>,
}

#[derive(Default)]
struct Joined {
    copies: Vec<FunctionId>,
    size: u64,
    align: u64,
    /// A copy that was the winner at some time has literals.
    is_read: bool,
    /// It goes into the kernels, and is no section of its own.
    is_copied: bool,
}

impl Literals {
    pub fn lay_out(program: &Program, calls: &Calls, alive: &Alive) -> Self {
        let mut literals = Self::default();
        for id in program.function_ids() {
            let Some(block) = program.part_in(View::Native, id, Part::Literals) else { continue };
            let chosen = program.chosen_copy(id);
            if !alive.contains(chosen) {
                continue;
            }
            let joined =
                literals.joined.entry(chosen).or_insert(Joined { align: 1, ..Joined::default() });
            joined.is_read |= calls.was_chosen[id as usize];
            joined.is_copied = joined.is_read && !program.function(chosen).is_kernel;
            if calls.was_chosen[id as usize] {
                joined.align = joined.align.max(block.align());
            }
            if id >= chosen {
                let offset = joined.size.next_multiple_of(block.align());
                literals.offsets.insert(id, offset);
                joined.copies.push(id);
                joined.size = offset + block.size();
                joined.align = joined.align.max(block.align());
            }
        }
        let callees = (0..).zip(&literals.joined).filter(|(_, (_, joined))| joined.is_copied);
        let blocks = callees.map(|(number, (&id, _))| (id, number)).collect();
        literals.reach = Reach::new(&calls.graph, &alive.kernels, blocks);
        literals.copy_into_kernels(alive);
        literals
    }

    /// From the last function back, each block goes after all that its kernels have so far. It is
    /// aligned, and padded, to the largest alignment among itself and their banks.
    fn copy_into_kernels(&mut self, alive: &Alive) {
        self.extents = vec![(0, 1); self.reach.sets.len()];
        for (kernel, &set) in alive.kernels.iter().zip(&self.reach.set_of) {
            if let Some(own) = self.joined.get(kernel) {
                let (end, align) = self.extents[set];
                self.extents[set] = (own.size.max(end), own.align.max(align));
            }
        }
        let holders = self.reach.holders(self.joined.len());
        let mut first_blocks = vec![None; self.reach.sets.len()];
        let blocks = self.joined.values().zip(&holders).rev();
        for (turn, (joined, sets)) in blocks.filter(|(joined, _)| joined.is_read).enumerate() {
            let extents = sets.iter().map(|&set| self.extents[set as usize]);
            let align = extents.clone().map(|(_, align)| align).fold(joined.align, u64::max);
            let offset = extents.map(|(end, _)| end).fold(0, u64::max).next_multiple_of(align);
            for &set in sets {
                self.extents[set as usize] = (offset + joined.size.next_multiple_of(align), align);
                first_blocks[set as usize].get_or_insert(turn);
            }
            joined.copies.iter().for_each(|&copy| *self.offsets.entry(copy).or_default() += offset);
        }
        let positions = (0..alive.kernels.len()).rev();
        self.created = positions.filter(|&position| !self.reach.of(position).is_empty()).collect();
        self.created.sort_by_key(|&position| first_blocks[self.reach.set_of[position]]);
    }

    fn own(&self, function: FunctionId) -> Option<&Joined> {
        self.joined.get(&function).filter(|joined| !joined.is_copied)
    }

    fn of_callees(&self, alive: &Alive, function: FunctionId) -> &[u32] {
        let position = alive.position(function).filter(|_| !self.extents.is_empty());
        position.map_or(&[], |position| self.reach.of(position))
    }

    /// The size and the alignment of a function's bank.
    pub fn extent(&self, alive: &Alive, function: FunctionId) -> (u64, u64) {
        let own = self.own(function).map_or((0, 1), |own| (own.size, own.align));
        match (alive.position(function), self.of_callees(alive, function)) {
            (Some(position), [_, ..]) => {
                let (end, align) = self.extents[self.reach.set_of[position]];
                (end, align.max(own.1))
            }
            _ => own,
        }
    }

    /// The functions whose blocks are in a function's bank.
    pub fn blocks(
        &self,
        alive: &Alive,
        function: FunctionId,
    ) -> impl DoubleEndedIterator<Item = FunctionId> + Clone {
        let callees =
            self.of_callees(alive, function).iter().map(|&number| &self.joined[number as usize]);
        let all = self.own(function).into_iter().chain(callees);
        all.flat_map(|joined| joined.copies.iter().copied())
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
        let mut references = program.placed_per_kernel(is_image);
        if references.is_empty() {
            return Self::default();
        }
        references.sort_by_key(|&symbol| std::cmp::Reverse(program.symbol(symbol).kind().0));
        references.reverse();
        let uses =
            program.uses(&alive.functions).filter(|&(_, used)| is_image(program.symbol(used)));
        let reach = Reach::new(&calls.graph, &alive.kernels, uses.map(|(id, _)| (id, 0)).collect());
        let bank_0 = |&kernel: &FunctionId| program.part_in(View::Native, kernel, Part::Parameters);
        let parameters = alive.kernels.iter().filter_map(bank_0);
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
