//! Gives each LDS variable its offset, and each kernel its size.
//!
//! An offset is a constant in code that kernels share, so a variable has one offset for all of
//! them. Variables that no kernel reaches together may overlap. Those that the same kernels reach
//! form a block, and each block goes to the lowest place that is free in all its kernels, the most
//! widely shared first. Dynamic LDS, which has size 0 here, starts where a kernel's size ends.

use super::fixed_lds::FixedLds;
use super::graph::Graph;
use super::kernels::Kernel;
use super::link::Link;
use crate::graph::reach::Reach;
use crate::input::object::SymbolRef;
use crate::resolve::Location;
use crate::{Code, Diagnostic, Errors, Result};
use gpuld_formats::names::demangle;
use indexmap::{IndexMap, IndexSet};
use std::cmp::Reverse;
use std::ops::Range;

const NAMED_BARRIER_PREFIX: &[u8] = b"__amdgpu_named_barrier";

/// By winning symbol. A variable that no kernel reaches is absent, and may have any offset.
pub type LdsOffsets = foldhash::HashMap<SymbolRef, u32>;

#[derive(Default)]
pub struct Lds {
    pub offsets: LdsOffsets,
    /// By kernel.
    pub sizes: Vec<u64>,
    /// By kernel: the variable that ends its LDS.
    pub last: Vec<Option<Variable>>,
    /// By kernel: it reaches a dynamic variable.
    pub has_dynamic: Vec<bool>,
    pub blocks: Vec<Block>,
}

#[derive(Clone, Copy)]
pub struct Variable {
    pub symbol: SymbolRef,
    pub size: u64,
    align: u64,
}

pub struct Block {
    /// The indices of the kernels that reach its variables.
    pub kernels: Vec<usize>,
    pub variables: Vec<Variable>,
}

pub fn allocate(
    link: &Link,
    graph: &Graph,
    kernels: &[Kernel],
    fixed_lds: &[FixedLds],
) -> Result<Lds> {
    let (dynamic, mut fixed): (Vec<_>, Vec<_>) =
        blocks(link, graph)?.into_iter().partition(|block| block.variables[0].size == 0);
    fixed
        .iter_mut()
        .for_each(|block| block.variables.sort_by_key(|variable| Reverse(variable.align)));
    fixed.sort_by_cached_key(|block| Reverse((block.kernels.len(), block.variables[0].align)));

    let layout = |index: usize| &kernels[fixed_lds[index].borrowed_from.unwrap_or(index)];
    let sizes: Vec<u64> = (0..kernels.len()).map(|index| layout(index).declared.lds).collect();
    // What an object without records has laid out for its kernel stays where it is.
    let mut taken: Vec<Vec<Range<u64>>> = sizes
        .iter()
        .map(|&size| (size > 0 && !fixed.is_empty()).then_some(0..size).into_iter().collect())
        .collect();
    let mut lds = Lds {
        last: vec![None; sizes.len()],
        has_dynamic: vec![false; sizes.len()],
        sizes,
        ..Lds::default()
    };
    fixed.iter().for_each(|block| lds.place(block, &mut taken));
    lds.place_dynamic(&dynamic);
    lds.blocks = fixed;
    Ok(lds)
}

impl Variable {
    fn of(link: &Link, symbol: SymbolRef) -> Result<Self> {
        let (object, entry) = (link.resolution.object(symbol.file), link.resolution.symbol(symbol));
        let refuse = |code, problem: &str| {
            let message = format!("{}: {} {problem}", object.file, demangle(entry.name()));
            Diagnostic::error(code, message).file(&object.file).symbol(entry.name())
        };
        let align = match link.resolution.locate(object, symbol.index) {
            Location::Special { align } => align.max(1),
            _ => 1,
        };
        if entry.name().starts_with(NAMED_BARRIER_PREFIX) {
            let error =
                refuse(Code::Unsupported, "is a named barrier, which gpuld cannot allocate");
            Err(error
                .help("compile the files that use it without -amdgpu-enable-object-linking")
                .into())
        } else if !align.is_power_of_two() || align.max(entry.size()) > u32::MAX.into() {
            Err(refuse(Code::BadInput, "has a size or alignment that no LDS variable can have")
                .into())
        } else {
            Ok(Self { symbol, size: entry.size(), align })
        }
    }
}

impl Lds {
    /// `taken` has each kernel's occupied ranges, in order.
    fn place(&mut self, block: &Block, taken: &mut [Vec<Range<u64>>]) {
        let align = block.variables[0].align;
        let extent = |start: u64, variable: &Variable| {
            start.next_multiple_of(variable.align) + variable.size
        };
        let size = block.variables.iter().fold(0, extent);
        let start = first_fit(block, taken, size, align);
        block.variables.iter().fold(start, |next, variable| {
            self.offsets.insert(variable.symbol, next.next_multiple_of(variable.align) as u32);
            extent(next, variable)
        });
        for &kernel in &block.kernels {
            occupy(&mut taken[kernel], start..start + size, align);
            if start + size > self.sizes[kernel] {
                (self.sizes[kernel], self.last[kernel]) =
                    (start + size, block.variables.last().copied());
            }
        }
    }

    /// All the dynamic variables of one kernel are the same memory, so variables that kernels join,
    /// however indirectly, share one offset.
    fn place_dynamic(&mut self, blocks: &[Block]) {
        let mut groups = Groups((0..self.sizes.len()).collect());
        for block in blocks {
            block.kernels.iter().copied().reduce(|first, other| groups.join(first, other));
        }
        let mut extents = vec![(0, 1); self.sizes.len()];
        for block in blocks {
            let align = block.variables.iter().map(|variable| variable.align).fold(1, u64::max);
            for &kernel in &block.kernels {
                let extent = &mut extents[groups.leader(kernel)];
                *extent = (self.sizes[kernel].max(extent.0), align.max(extent.1));
            }
        }
        for block in blocks {
            let mut start = 0;
            for &kernel in &block.kernels {
                let (end, align) = extents[groups.leader(kernel)];
                start = end.next_multiple_of(align);
                self.has_dynamic[kernel] = true;
                if start > self.sizes[kernel] {
                    (self.sizes[kernel], self.last[kernel]) = (start, Some(block.variables[0]));
                }
            }
            self.offsets
                .extend(block.variables.iter().map(|variable| (variable.symbol, start as u32)));
        }
    }
}

fn first_fit(block: &Block, taken: &[Vec<Range<u64>>], size: u64, align: u64) -> u64 {
    let mut obstacles: Vec<_> = block.kernels.iter().flat_map(|&kernel| &taken[kernel]).collect();
    obstacles.dedup();
    obstacles.sort_unstable_by_key(|range| range.start);
    obstacles.into_iter().fold(0, |start, range| {
        if range.start < start + size {
            range.end.next_multiple_of(align).max(start)
        } else {
            start
        }
    })
}

/// Padding before a block counts as taken, which keeps the list short.
fn occupy(taken: &mut Vec<Range<u64>>, range: Range<u64>, align: u64) {
    let index = taken.partition_point(|other| other.start < range.start);
    match taken[..index].last_mut() {
        Some(before) if range.start - before.end < align => before.end = range.end,
        _ => taken.insert(index, range),
    }
}

/// Groups the variables by the kernels that reach them, and keeps dynamic ones apart.
fn blocks(link: &Link, graph: &Graph) -> Result<Vec<Block>> {
    let named = graph.own.iter().flat_map(|own| &own.lds).chain(&graph.stored_lds);
    // In the order of their first use, which unlike that of the symbol tables survives `-r`.
    let symbols: IndexSet<SymbolRef> = named.copied().collect();
    let uses = graph.own.iter().zip(0..).flat_map(|(own, node)| {
        own.lds
            .iter()
            .filter_map(|symbol| symbols.get_index_of(symbol))
            .map(move |number| (node, number as u32))
    });
    let reach = Reach::new(&graph.calls, &graph.kernel_nodes(|_| true), uses.collect());
    let mut holders = reach.holders(symbols.len());
    for number in graph.stored_lds.iter().filter_map(|symbol| symbols.get_index_of(symbol)) {
        holders[number] = (0..reach.sets.len() as u32).collect();
    }
    let mut kernels_of = vec![Vec::new(); reach.sets.len()];
    reach.set_of.iter().enumerate().for_each(|(kernel, &set)| kernels_of[set].push(kernel));

    let (mut blocks, mut errors) = (IndexMap::<_, Vec<_>>::new(), Errors::default());
    for (symbol, sets) in symbols.into_iter().zip(holders).filter(|(_, sets)| !sets.is_empty()) {
        if let Some(variable) = errors.keep(Variable::of(link, symbol)) {
            blocks.entry((variable.size == 0, sets)).or_default().push(variable);
        }
    }
    let block = |((_, sets), variables): ((bool, Vec<u32>), _)| {
        let kernels = sets.iter().flat_map(|&set| &kernels_of[set as usize]);
        Block { kernels: kernels.copied().collect(), variables }
    };
    errors.check().map(|()| blocks.into_iter().map(block).collect())
}

/// Union-find over kernels: each entry leads towards the leader of its group.
struct Groups(Vec<usize>);

impl Groups {
    fn leader(&mut self, mut kernel: usize) -> usize {
        while self.0[kernel] != kernel {
            self.0[kernel] = self.0[self.0[kernel]];
            kernel = self.0[kernel];
        }
        kernel
    }

    /// Returns the leader of both.
    fn join(&mut self, a: usize, b: usize) -> usize {
        let [a, b] = [a, b].map(|kernel| self.leader(kernel));
        self.0[b] = a;
        a
    }
}
