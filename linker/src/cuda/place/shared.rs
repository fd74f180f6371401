//! Shared memory, which each kernel has to itself.
//!
//! A callee's code exists once, so a variable has one offset in all the kernels that reach it.
//! Variables that no kernel has in common are overlaid. The steps are nvlink's:
//!
//! 1. From the largest down, each variable that has not exactly one kernel joins the first group
//!    with which it shares no kernel. The groups are laid out one after another.
//! 2. Each kernel's remaining variables follow the last of those that it uses.
//! 3. Dynamic memory starts after that, at the same offset in all kernels that share code using it.
//!    All of a kernel's dynamic arrays start there, so the most demanding one sets the alignment.

use super::sort::{Tie, deal_sort};
use crate::cuda::analyse::Analysis;
use crate::cuda::analyse::calls::Calls;
use crate::cuda::analyse::live::Alive;
use crate::cuda::program::roles::Role;
use crate::cuda::program::{FunctionId, Program};
use crate::cuda::symbol_kinds::{is_dynamic_shared, is_shared};
use crate::graph::reach::Reach;
use crate::input::object::SymbolRef;
use crate::resolve::Location;
use foldhash::HashMap;
use gpuld_formats::cuda::note::Toolkit;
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
    /// It is in a group.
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
    pub fn end(&self) -> u64 {
        self.offset.map_or(0, |offset| offset.saturating_add(self.size))
    }
}

impl Window {
    fn cover(&mut self, variable: &Variable) {
        if variable.offset.is_some() {
            (self.size, self.align) =
                (self.size.max(variable.end()), self.align.max(variable.align));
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

        for number in
            deal_sort(&pool, Tie::Odd, &|number| Reverse(shared.variables[number as usize].size))
        {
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
            if owner.is_some()
                || program.home(symbol) == Some(Role::SharedPool)
                || program.locate(symbol) == Location::Undefined
            {
                self.has_dynamic |= program.home(symbol).is_none();
                let (size, align) =
                    (program.symbol(symbol).size(), program.symbol(symbol).value().max(1));
                self.numbers.insert(symbol, self.variables.len() as u32);
                self.variables.push(Variable {
                    symbol,
                    size,
                    align,
                    offset: None,
                    kernel: None,
                    is_overlaid: false,
                    owner,
                });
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
                    (self.variables[number as usize].kernel, counts[number as usize]) =
                        (Some(kernel as u32), 1);
                    self.windows[kernel].private.push(number);
                }
                _ => searched.extend(users),
            }
        }
        self.reach = Reach::new(&calls.graph, &alive.kernels, searched);
        let mut members = vec![(0, 0); self.reach.sets.len()];
        (0..)
            .zip(&self.reach.set_of)
            .for_each(|(kernel, &set)| members[set] = (members[set].0 + 1, kernel));
        for (set, &(count, kernel)) in self.reach.sets.iter().zip(&members) {
            for &number in set {
                counts[number as usize] += count;
                self.variables[number as usize].kernel =
                    self.variables[number as usize].kernel.max(Some(kernel));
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

    /// Step 1.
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
            let largest = |of: fn(&Variable) -> u64| {
                members.iter().map(|&number| of(&self.variables[number as usize])).fold(0, u64::max)
            };
            let (size, align) =
                (largest(|variable| variable.size), largest(|variable| variable.align));
            let offset = end.next_multiple_of(align);
            for variable in members.iter().map(|&number| number as usize) {
                (self.variables[variable].offset, self.variables[variable].align) =
                    (Some(offset), align);
            }
            end = offset + size;
        }
    }

    /// Step 2, for one kernel.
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

    /// Step 3.
    fn place_dynamic(&mut self, analysis: &Analysis) {
        let Analysis { program, calls, alive, dynamic_alignments, .. } = analysis;
        let uses =
            || program.uses(&alive.functions).filter(|&(_, symbol)| is_dynamic(program, symbol));
        let instances: Vec<_> = uses()
            .filter_map(|(user, array)| Some((user, self.instance(array, Some(user))?)))
            .collect();
        if instances.is_empty() {
            return;
        }
        let largest_reached = |align_of: &dyn Fn(SymbolRef) -> u64| {
            let mut aligns = vec![0; calls.graph.node_count()];
            for (user, array) in uses() {
                aligns[user as usize] =
                    align_of(array).max(DYNAMIC_ALIGN).max(aligns[user as usize]);
            }
            calls.graph.maximum(|node| aligns[node as usize])
        };
        let recorded = largest_reached(&|array| program.symbol(array).value());
        let declared = largest_reached(&|array| dynamic_alignments.of(program, array));
        let reach = Reach::new(&calls.graph, &alive.kernels, instances);
        let (groups, group_count) =
            connected_sets(&reach, program.functions.len().max(self.variables.len()));

        let is_cuda_13_5 = program.toolkit >= Some(Toolkit::CUDA_13_5);
        // An array that keeps its symbol lies in the pool, whose alignment CUDA 13.5 gives it.
        let least = if is_cuda_13_5 && self.has_dynamic_symbols { self.pool_align } else { 1 };
        let mut extents = vec![(0, least); group_count];
        for ((window, &set), &kernel) in self.windows.iter().zip(&reach.set_of).zip(&alive.kernels)
        {
            let (end, align) = &mut extents[groups[set]];
            (*end, *align) = (
                window.size.max(*end),
                recorded.value(kernel).max(declared.value(kernel)).max(*align),
            );
        }
        let start = |set: usize| extents[groups[set]].0.next_multiple_of(extents[groups[set]].1);
        for ((window, &set), &kernel) in
            self.windows.iter_mut().zip(&reach.set_of).zip(&alive.kernels)
        {
            if !reach.sets[set].is_empty() {
                (window.size, window.align) =
                    (start(set), window.align.max(recorded.value(kernel)));
                if window.size != 0 {
                    window.align = window.align.max(declared.value(kernel));
                }
                if is_cuda_13_5 {
                    window.size = window.size.next_multiple_of(window.align);
                }
            }
        }
        for (set, instances) in reach.sets.iter().enumerate() {
            self.dynamic_starts.extend(instances.iter().map(|&instance| (instance, start(set))));
        }
    }
}

fn is_dynamic(program: &Program, symbol: SymbolRef) -> bool {
    is_dynamic_shared(program.symbol(symbol)) && program.locate(symbol) == Location::Undefined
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
