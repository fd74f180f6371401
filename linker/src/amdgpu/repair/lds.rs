//! Gives each LDS variable its offset, and each kernel its size.
//!
//! An offset is a constant in code that kernels share, so a variable has one offset for all of
//! them. Variables that no kernel reaches together may overlap. Those that the same kernels reach
//! form a block, and each block goes to the lowest place that is free in all its kernels, the most
//! widely shared first. Dynamic LDS, which has size 0 here, starts where a kernel's size ends.

use super::Link;
use super::graph::Graph;
use super::kernel_set::{Groups, KernelSet};
use super::kernels::Kernel;
use crate::graph::callgraph::Node;
use crate::input::object::SymbolRef;
use crate::resolve::Location;
use crate::{Code, Diagnostic, Errors, Result};
use gpuld_formats::names::demangle;
use indexmap::IndexMap;
use std::cmp::Reverse;
use std::ops::Range;

const NAMED_BARRIER_PREFIX: &[u8] = b"__amdgpu_named_barrier";

#[derive(Default)]
pub struct Lds {
    pub offsets: foldhash::HashMap<SymbolRef, u32>,
    /// By kernel.
    pub sizes: Vec<u64>,
    /// By kernel: the variable that ends its LDS.
    pub last: Vec<Option<Variable>>,
    pub blocks: Vec<Block>,
}

#[derive(Clone, Copy)]
pub struct Variable {
    pub symbol: SymbolRef,
    pub size: u64,
    align: u64,
}

pub struct Block {
    pub kernels: KernelSet,
    pub variables: Vec<Variable>,
}

pub fn allocate(link: &Link, graph: &Graph, kernels: &[Kernel]) -> Result<Lds> {
    let mut blocks: IndexMap<(bool, KernelSet), Vec<Variable>> = IndexMap::new();
    let mut errors = Errors::default();
    for (symbol, users) in users(graph) {
        if let Some(variable) = errors.keep(Variable::of(link, symbol)) {
            blocks.entry((variable.size == 0, users)).or_default().push(variable);
        }
    }
    errors.check()?;
    let (dynamic, fixed): (Vec<_>, Vec<_>) =
        blocks.into_iter().partition(|((dynamic, _), _)| *dynamic);
    let [dynamic, mut fixed] = [dynamic, fixed].map(|blocks| {
        blocks
            .into_iter()
            .map(|((_, kernels), variables)| Block { kernels, variables })
            .collect::<Vec<_>>()
    });
    fixed.iter_mut().for_each(|block| block.variables.sort_by_key(|it| Reverse(it.align)));
    fixed.sort_by_cached_key(|block| Reverse((block.kernels.len(), block.variables[0].align)));

    let sizes: Vec<u64> = kernels.iter().map(|kernel| kernel.declared.lds).collect();
    // What an object without records has laid out for its kernel stays where it is.
    let mut taken: Vec<Vec<Range<u64>>> = sizes
        .iter()
        .map(|&size| (size > 0 && !fixed.is_empty()).then_some(0..size).into_iter().collect())
        .collect();
    let mut lds = Lds { last: vec![None; sizes.len()], sizes, ..Lds::default() };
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
        let extent = |start: u64, it: &Variable| start.next_multiple_of(it.align) + it.size;
        let size = block.variables.iter().fold(0, extent);
        let start = first_fit(block, taken, size, align);
        block.variables.iter().fold(start, |next, variable| {
            self.offsets.insert(variable.symbol, next.next_multiple_of(variable.align) as u32);
            extent(next, variable)
        });
        for kernel in block.kernels.iter() {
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
        let mut groups = Groups::new(self.sizes.len());
        for block in blocks {
            block.kernels.iter().reduce(|first, other| groups.join(first, other));
        }
        let mut extents = vec![(0, 1); self.sizes.len()];
        for block in blocks {
            let align = block.variables.iter().map(|it| it.align).fold(1, u64::max);
            for kernel in block.kernels.iter() {
                let extent = &mut extents[groups.leader(kernel)];
                *extent = (self.sizes[kernel].max(extent.0), align.max(extent.1));
            }
        }
        for block in blocks {
            let mut start = 0;
            for kernel in block.kernels.iter() {
                let (end, align) = extents[groups.leader(kernel)];
                start = end.next_multiple_of(align);
                if start > self.sizes[kernel] {
                    (self.sizes[kernel], self.last[kernel]) = (start, Some(block.variables[0]));
                }
            }
            self.offsets.extend(block.variables.iter().map(|it| (it.symbol, start as u32)));
        }
    }
}

fn first_fit(block: &Block, taken: &[Vec<Range<u64>>], size: u64, align: u64) -> u64 {
    let mut obstacles: Vec<_> = block.kernels.iter().flat_map(|kernel| &taken[kernel]).collect();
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

/// For each variable that any kernel reaches, those kernels. They flow from callers to callees.
fn users(graph: &Graph) -> IndexMap<SymbolRef, KernelSet> {
    let mut users: IndexMap<SymbolRef, KernelSet> = IndexMap::new();
    let mut everyone = KernelSet::default();
    let calls = &graph.calls;
    if graph.stored_lds.is_empty() && graph.own.iter().all(|own| own.lds.is_empty()) {
        return users;
    }
    let reaches_lds = calls.maximum(|node| (!graph.own[node as usize].lds.is_empty()).into());
    let mut reached_by = vec![KernelSet::default(); calls.components().len()];
    for (kernel, root) in graph.roots.iter().enumerate() {
        let this = KernelSet::of(kernel);
        root.iter().for_each(|root| reached_by[calls.component_of(root.node)].add(&this));
        everyone.add(&this);
    }
    for (component, members) in calls.components().enumerate().rev() {
        let kernels = std::mem::take(&mut reached_by[component]);
        for &node in members.iter().filter(|_| !kernels.is_empty()) {
            graph.own[node as usize]
                .lds
                .iter()
                .for_each(|&it| users.entry(it).or_default().add(&kernels));
            let leads_on = |&&callee: &&Node| {
                reaches_lds.value(callee) > 0 && calls.component_of(callee) != component
            };
            for &callee in calls.callees(node).iter().filter(leads_on) {
                reached_by[calls.component_of(callee)].add(&kernels);
            }
        }
    }
    users.extend(
        graph.stored_lds.iter().filter(|_| !everyone.is_empty()).map(|&it| (it, everyone.clone())),
    );
    users.sort_keys();
    users
}
