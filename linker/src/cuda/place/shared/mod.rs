//! Shared memory, which each kernel has to itself.
//!
//! A callee's code exists once, so a variable has one offset in all the kernels that reach it.
//! Variables that no kernel has in common are overlaid. The steps are nvlink's:
//!
//! 1. From the largest down, each variable that has not exactly one kernel joins the first group
//!    with which it shares no kernel. The groups are laid out one after another.
//! 2. Each kernel's remaining variables follow the last of those that it uses.
//! 3. [Dynamic memory](dynamic) starts after that.

mod dynamic;

use super::sort::{Tie, deal_sort};
use crate::cuda::analyse::Analysis;
use crate::cuda::analyse::calls::Calls;
use crate::cuda::analyse::live::Alive;
use crate::cuda::program::Program;
use crate::cuda::program::roles::Role;
use crate::cuda::symbol_kinds::{is_dynamic_shared, is_shared};
use crate::graph::reach::Reach;
use crate::input::object::SymbolRef;
use crate::resolve::Location;
use foldhash::HashMap;

use std::cmp::Reverse;

const DYNAMIC_ALIGN: u64 = 16;

#[derive(Clone, Copy)]
pub struct Variable {
    pub symbol: SymbolRef,
    pub size: u64,
    /// Its own, or that of its group.
    pub align: u64,
    /// `None` only while the layout is under way.
    pub offset: Option<u64>,
    /// The position of a kernel that uses it.
    pub kernel: Option<u32>,
    /// It is in a group, whose members have one offset.
    pub is_overlaid: bool,
    /// The position of the kernel in whose section its object lists it.
    pub owner: Option<usize>,
}

/// One kernel's shared memory.
#[derive(Clone, Default)]
pub struct Window {
    /// Up to the start of dynamic memory, if the kernel uses that.
    pub size: u64,
    pub align: u64,
    /// The variables that only the kernel's own code uses.
    private: Vec<u32>,
}

impl Variable {
    fn unplaced(program: &Program, symbol: SymbolRef, owner: Option<usize>) -> Self {
        // In an object, a shared variable's value is its alignment.
        let (size, align) = (program.symbol(symbol).size(), program.symbol(symbol).value().max(1));
        Self { symbol, size, align, offset: None, kernel: None, is_overlaid: false, owner }
    }

    pub fn end(&self) -> u64 {
        self.offset.map_or(0, |offset| offset.saturating_add(self.size))
    }
}

impl Window {
    fn cover(&mut self, variable: &Variable) {
        if variable.offset.is_some() {
            self.size = self.size.max(variable.end());
            self.align = self.align.max(variable.align);
        }
    }
}

#[derive(Default)]
pub struct Shared {
    pub variables: Vec<Variable>,
    /// By position among the kernels.
    pub windows: Vec<Window>,
    /// The start of dynamic memory for each [instance](Self::instance) that a kernel reaches.
    dynamic_starts: HashMap<u32, u64>,
    /// Each dynamic array keeps its symbol, and so has one start in the whole program.
    has_dynamic_symbols: bool,
    is_sm_90: bool,
    /// Some object declares dynamic memory.
    pub has_dynamic: bool,
    /// The alignment of the section of the variables that belong to no kernel.
    pub pool_align: u64,
    numbers: HashMap<SymbolRef, u32>,
    reach: Reach,
}

/// The offsets that a script has given to variables. The others are laid out after those.
pub type Pinned = HashMap<SymbolRef, u64>;

impl Shared {
    pub fn lay_out(analysis: &Analysis, pinned: &Pinned) -> Self {
        let Analysis { program, calls, alive, options, .. } = analysis;
        let mut shared = Self {
            windows: vec![Window::default(); alive.kernels.len()],
            has_dynamic_symbols: options.debug,
            is_sm_90: analysis.target.arch.sm == 90,
            ..Self::default()
        };
        shared.list_variables(program, alive);
        let user_counts = shared.find_users(program, calls, alive);

        let (mut overlaid, mut single) = (Vec::new(), vec![Vec::new(); alive.kernels.len()]);
        let mut pool = Vec::new();
        for (number, variable) in (0..).zip(&mut shared.variables) {
            match (pinned.get(&variable.symbol), variable.owner) {
                (Some(&offset), _) => variable.offset = Some(offset),
                (None, Some(kernel)) => single[kernel].push(number),
                (None, None) => pool.push(number),
            }
        }
        let counted: Vec<_> =
            program.function_ids().map(|id| program.chosen_copy(id) == id).collect();
        let mut is_mentioned = program.per_symbol(false);
        program.uses(&counted).for_each(|(_, symbol)| is_mentioned[symbol] = true);

        let largest_first = |number| Reverse(shared.variables[number as usize].size);
        for number in deal_sort(&pool, Tie::Odd, &largest_first) {
            let variable = &mut shared.variables[number as usize];
            match variable.kernel {
                _ if !is_mentioned[variable.symbol] || program.home(variable.symbol).is_none() => {}
                Some(kernel) if user_counts[number as usize] == 1 => {
                    single[kernel as usize].push(number)
                }
                _ => {
                    variable.is_overlaid = true;
                    overlaid.push(number);
                }
            }
        }
        shared.measure_windows();
        shared.overlay(&overlaid);
        shared.measure_windows();
        single.iter().enumerate().for_each(|(kernel, numbers)| shared.append(kernel, numbers));
        shared.align_windows(program);
        shared.place_dynamic(analysis);
        shared
    }

    /// The end of the groups, if there are any.
    pub fn overlaid_end(&self) -> Option<u64> {
        self.variables.iter().filter(|variable| variable.is_overlaid).map(Variable::end).max()
    }

    pub fn variable(&self, symbol: SymbolRef) -> Option<&Variable> {
        self.numbers.get(&symbol).map(|&number| &self.variables[number as usize])
    }

    /// Whether the output has a section for a window or a pool of this size and alignment. nvlink
    /// takes an alignment of 16 for the mark of dynamic memory, and keeps even an empty one for it.
    pub fn needs_section(&self, size: u64, align: u64) -> bool {
        size != 0 || (self.has_dynamic && align == DYNAMIC_ALIGN)
    }

    pub fn has_section(&self, window: &Window) -> bool {
        // On sm_90 it adds the reserved memory first, to any window that is at least as aligned.
        let align = if self.is_sm_90 { window.align.min(DYNAMIC_ALIGN) } else { window.align };
        self.needs_section(window.size, align)
    }

    /// The variables of the kernel at this position, by offset.
    pub fn of_kernel(&self, kernel: usize) -> Vec<&Variable> {
        let numbers = self.reach.of(kernel).iter().chain(&self.windows[kernel].private);
        let mut variables: Vec<_> =
            numbers.map(|&number| &self.variables[number as usize]).collect();
        variables.sort_by_key(|variable| (variable.offset, variable.symbol));
        variables
    }

    fn list_variables(&mut self, program: &Program, alive: &Alive) {
        let mut all = program.placed_per_kernel(is_shared);
        all.sort_unstable();
        for symbol in all {
            let owner = match program.home(symbol) {
                Some(Role::Own(kernel, _)) => alive.position(program.chosen_copy(kernel)),
                _ => None,
            };
            let is_pooled = program.home(symbol) == Some(Role::SharedPool);
            if owner.is_some() || is_pooled || program.locate(symbol) == Location::Undefined {
                self.has_dynamic |= program.home(symbol).is_none();
                self.numbers.insert(symbol, self.variables.len() as u32);
                self.variables.push(Variable::unplaced(program, symbol, owner));
            }
        }
    }

    /// Returns the number of kernels that use each variable.
    fn find_users(&mut self, program: &Program, calls: &Calls, alive: &Alive) -> Vec<usize> {
        let mut uses: Vec<_> = program
            .uses(&alive.functions)
            .filter(|usage| program.home(usage.1).is_some())
            .filter_map(|(id, symbol)| Some((id, *self.numbers.get(&symbol)?)))
            .collect();
        uses.sort_unstable_by_key(|&(function, number)| (number, function));
        uses.dedup();
        // Most variables are used by one kernel's own code alone. Leaving those out of the search
        // lets kernels that call the same library share its result.
        let mut counts = vec![0; self.variables.len()];
        let mut searched = Vec::new();
        for users in uses.chunk_by(|a, b| a.1 == b.1) {
            match (users, alive.position(users[0].0)) {
                (&[(_, number)], Some(kernel)) => {
                    self.variables[number as usize].kernel = Some(kernel as u32);
                    counts[number as usize] = 1;
                    self.windows[kernel].private.push(number);
                }
                _ => searched.extend(users),
            }
        }
        self.reach = Reach::new(&calls.graph, &alive.kernels, searched);
        // By set: how many kernels reach exactly these variables, and the last of those kernels.
        let mut members = vec![(0, 0); self.reach.sets.len()];
        for (kernel, &set) in (0..).zip(&self.reach.set_of) {
            members[set] = (members[set].0 + 1, kernel);
        }
        for (set, &(count, kernel)) in self.reach.sets.iter().zip(&members) {
            for &number in set {
                counts[number as usize] += count;
                let variable = &mut self.variables[number as usize];
                variable.kernel = variable.kernel.max(Some(kernel));
            }
        }
        counts
    }

    /// Makes each window cover the kernel's variables that have their offsets.
    fn measure_windows(&mut self) {
        let covering = |mut window: Window, numbers: &[u32]| {
            numbers.iter().for_each(|&number| window.cover(&self.variables[number as usize]));
            window
        };
        let of_sets: Vec<_> =
            self.reach.sets.iter().map(|set| covering(Window::default(), set)).collect();
        for (window, &set) in self.windows.iter_mut().zip(&self.reach.set_of) {
            let Window { size, align, .. } = covering(of_sets[set].clone(), &window.private);
            (window.size, window.align) = (size, align);
        }
    }

    /// Step 1: forms the groups, and places them after the variables that a script has pinned.
    fn overlay(&mut self, overlaid: &[u32]) {
        let holders = self.reach.holders(self.variables.len());
        let mut taken = vec![Taken::default(); self.reach.sets.len()];
        let mut groups: Vec<Vec<u32>> = Vec::new();
        for &number in overlaid {
            let group = Taken::first_free(&mut taken, &holders[number as usize]);
            groups.resize_with(groups.len().max(group + 1), Vec::new);
            groups[group].push(number);
        }
        let in_groups =
            self.windows.iter().zip(&self.reach.set_of).filter(|&(_, &set)| !taken[set].is_empty());
        let mut end = in_groups.map(|(pinned, _)| pinned.size).fold(0, u64::max);
        for members in groups {
            let variables = members.iter().map(|&number| &self.variables[number as usize]);
            let size = variables.clone().map(|variable| variable.size).fold(0, u64::max);
            let align = variables.map(|variable| variable.align).fold(0, u64::max);
            let offset = end.next_multiple_of(align);
            for number in members {
                let variable = &mut self.variables[number as usize];
                (variable.offset, variable.align) = (Some(offset), align);
            }
            end = offset + size;
        }
    }

    /// Step 2: appends the variables that only this kernel uses, the most aligned first.
    fn append(&mut self, kernel: usize, numbers: &[u32]) {
        let order = |number: u32| {
            (Reverse(self.variables[number as usize].align), self.variables[number as usize].size)
        };
        for number in deal_sort(numbers, Tie::Even, &order) {
            let variable = &mut self.variables[number as usize];
            variable.offset = Some(self.windows[kernel].size.next_multiple_of(variable.align));
            self.windows[kernel].cover(variable);
        }
    }

    /// If there are groups, every window is as aligned as the variables of no kernel are.
    fn align_windows(&mut self, program: &Program) {
        self.pool_align = if self.has_dynamic { DYNAMIC_ALIGN } else { 1 };
        if self.overlaid_end().is_none() {
            return;
        }
        let of_pools = program.shared_pools().map(|pool| pool.align()).fold(1, u64::max);
        let arrays = self.variables.iter().filter(|variable| is_dynamic(program, variable.symbol));
        let align = arrays.map(|array| array.align).fold(of_pools, u64::max);
        self.pool_align = self.pool_align.max(align);
        self.windows.iter_mut().for_each(|window| window.align = window.align.max(align));
    }
}

fn is_dynamic(program: &Program, symbol: SymbolRef) -> bool {
    is_dynamic_shared(program.symbol(symbol)) && program.locate(symbol) == Location::Undefined
}

/// The groups in which some kernels already have a variable, as a bitmap.
#[derive(Clone, Default)]
struct Taken {
    /// How many words at the start are full. They are not stored.
    full: usize,
    words: std::collections::VecDeque<u64>,
}

impl Taken {
    fn is_empty(&self) -> bool {
        self.full == 0 && self.words.is_empty()
    }

    /// Finds the first group that none of `sets` has taken, and takes it for them all.
    fn first_free(all: &mut [Self], sets: &[u32]) -> usize {
        let word_of =
            |taken: &Self, word: usize| taken.words.get(word - taken.full).copied().unwrap_or(0);
        let mut word = sets.iter().map(|&set| all[set as usize].full).max().unwrap_or(0);
        let bit = loop {
            match sets.iter().fold(0, |bits, &set| bits | word_of(&all[set as usize], word)) {
                u64::MAX => word += 1,
                bits => break bits.trailing_ones() as usize,
            }
        };
        for &set in sets {
            let taken = &mut all[set as usize];
            taken.words.resize(taken.words.len().max(word - taken.full + 1), 0);
            taken.words[word - taken.full] |= 1 << bit;
            while taken.words.front() == Some(&u64::MAX) {
                taken.words.pop_front();
                taken.full += 1;
            }
        }
        word * 64 + bit
    }
}
