//! What each kernel needs once its callees are known: registers, stack, barriers and features.

use super::calls::{Calls, is_function};
use super::live::Alive;
use crate::base::workers::Workers;
use crate::cuda::program::roles::View;
use crate::cuda::program::{FunctionId, Program};
use crate::graph::callgraph::{CallGraph, Fold, Node};
use crate::graph::reach::Reach;
use crate::input::object::{FileId, SymbolRef};
use crate::resolve::Location;
use crate::{Code, Diagnostic, Errors};
use gpuld_formats::cuda::nvinfo::{self, FORMAT_BYTE, FORMAT_FLAG, FORMAT_HALF, FORMAT_SIZED};
use gpuld_formats::names::demangle;
use indexmap::{IndexMap, IndexSet};

/// The stack size of a kernel that can recurse.
pub const UNKNOWN: u32 = u32::MAX;

/// How an attribute of the callees reaches a kernel.
#[derive(Clone, Copy, PartialEq)]
enum Rule {
    /// The kernel gets the record if a callee has it.
    Flag,
    Maximum,
    /// The largest sum along a chain of calls.
    Deepest,
    /// The sum over all functions.
    Sum,
    /// As `Maximum`, and a kernel gets the record even if the value is 0.
    MaximumOrZero,
    /// The union of the bits.
    Mask,
}

/// Found by giving a callee each attribute in turn. The order is that of nvlink's additions.
const INHERITED: [(u8, u8, Rule); 13] = [
    (nvinfo::CRS_STACK_SIZE, FORMAT_SIZED, Rule::Deepest),
    (nvinfo::SPARSE_MMA_MASK, FORMAT_HALF, Rule::Mask),
    (nvinfo::CTAIDZ_USED, FORMAT_FLAG, Rule::Flag),
    (nvinfo::RESERVED_SMEM_USED, FORMAT_FLAG, Rule::Flag),
    (nvinfo::VRC_CTA_INIT_COUNT, FORMAT_BYTE, Rule::MaximumOrZero),
    (nvinfo::TCGEN05_1CTA_USED, FORMAT_FLAG, Rule::Flag),
    (nvinfo::TCGEN05_2CTA_USED, FORMAT_FLAG, Rule::Flag),
    (nvinfo::NUM_BARRIERS, FORMAT_BYTE, Rule::Maximum),
    (nvinfo::REG_RECONFIG, FORMAT_FLAG, Rule::Flag),
    (nvinfo::NUM_MBARRIERS, FORMAT_HALF, Rule::Sum),
    (nvinfo::CLUSTER_LAUNCH_CONTROL_USED, FORMAT_FLAG, Rule::Flag),
    (nvinfo::GRID_ATTRIBUTES, FORMAT_HALF, Rule::Mask),
    (nvinfo::PREEXIT_USED, FORMAT_BYTE, Rule::Maximum),
];

/// A record that replaces the kernel's own, or is added to them.
#[derive(Clone, Copy)]
pub struct Inherited {
    pub attribute: u8,
    pub format: u8,
    pub value: u32,
}

#[derive(Default)]
pub struct Needs {
    pub registers: u32,
    pub stack: u32,
    pub inherited: Vec<Inherited>,
    /// The driver's functions that the kernel can reach.
    pub externs: Vec<SymbolRef>,
    /// The pieces of start-up code that the driver has to add for it.
    pub entry_fragments: Vec<u32>,
    /// The source languages of all that it can call.
    pub languages: Vec<u32>,
}

pub struct Resources {
    /// By position among the kernels.
    pub kernels: Vec<Needs>,
    pub registers: Fold,
    pub stack: Fold,
    pub barriers: Fold,
    /// 1 for a function that can recurse.
    pub recursion: Fold,
    register_limits: Vec<(FunctionId, u32)>,
}

/// The symbols of an `EXTERNS` record, without those that the link has found.
/// Kernels stay, since a launch from the device needs the driver.
pub fn externs<'p>(
    program: &'p Program,
    file: FileId,
    record: nvinfo::Record<'p>,
) -> impl Iterator<Item = SymbolRef> {
    let is_kernel =
        |symbol| program.function_at(symbol).is_some_and(|id| program.function(id).is_kernel);
    let symbols = record.words().map(move |index| program.winner(SymbolRef { file, index }));
    symbols
        .filter(move |&symbol| program.locate(symbol) == Location::Undefined || is_kernel(symbol))
}

/// What the live functions state, as pairs of a function and a value, by attribute.
struct Stated {
    values: Vec<Vec<(Node, u32)>>,
    /// The symbols for which the values of `EXTERNS` stand.
    externs: IndexSet<SymbolRef, foldhash::fast::FixedState>,
}

impl Stated {
    fn gather(program: &Program, alive: &Alive, workers: &Workers) -> Self {
        const BATCH: usize = 256;
        let mut stated = Self { values: vec![Vec::new(); 256], externs: IndexSet::default() };
        let mut is_wanted = [false; 256];
        let others =
            [nvinfo::MAXREG_COUNT, nvinfo::EXTERNS, nvinfo::AT_ENTRY_FRAGMENTS, nvinfo::LANGUAGE];
        for attribute in INHERITED.map(|(attribute, ..)| attribute).into_iter().chain(others) {
            is_wanted[usize::from(attribute)] = true;
        }
        let live: Vec<_> = alive.ids().collect();
        let records = workers.map_owned(live.chunks(BATCH).collect(), |batch| {
            let own = |&id| program.attributes(View::Native, id).map(move |record| (id, record));
            let all = batch.iter().flat_map(own);
            all.filter(|(_, record)| is_wanted[usize::from(record.attribute)]).collect::<Vec<_>>()
        });
        for (id, record) in records.into_iter().flatten() {
            let values = &mut stated.values[usize::from(record.attribute)];
            match record.attribute {
                nvinfo::EXTERNS => {
                    for symbol in externs(program, program.function(id).file, record) {
                        values.push((id, stated.externs.insert_full(symbol).0 as u32));
                    }
                }
                nvinfo::AT_ENTRY_FRAGMENTS | nvinfo::LANGUAGE => {
                    values.extend(record.words().map(|word| (id, word & 0xffff)))
                }
                _ => values.push((id, record.number())),
            }
        }
        // nvlink gives a lone kernel the attributes of every function, whether it can call it or not.
        if let [kernel] = alive.kernels[..] {
            for (attribute, values) in (0..=u8::MAX).zip(&mut stated.values) {
                let moves = !matches!(attribute, nvinfo::CRS_STACK_SIZE | nvinfo::MAXREG_COUNT);
                for (owner, _) in values {
                    if moves && (alive.keeps_all || !alive.reached[*owner as usize]) {
                        *owner = kernel;
                    }
                }
            }
        }
        let old_barriers = live.iter().map(|&id| (id, program.function(id).old_barriers.into()));
        let barriers = &mut stated.values[usize::from(nvinfo::NUM_BARRIERS)];
        barriers.extend(old_barriers.filter(|&(_, count)| count != 0));
        stated
    }

    fn of(&self, attribute: u8) -> &[(Node, u32)] {
        &self.values[usize::from(attribute)]
    }

    /// By node: the value plus one, or 0 where the attribute is absent.
    fn by_node(&self, attribute: u8, graph: &CallGraph) -> Vec<u64> {
        let mut values = vec![0; graph.node_count()];
        for &(node, value) in self.of(attribute) {
            values[node as usize] = values[node as usize].max(u64::from(value) + 1);
        }
        values
    }
}

impl Resources {
    pub fn fold(program: &Program, calls: &Calls, alive: &Alive, workers: &Workers) -> Self {
        let (graph, stated) = (&calls.graph, Stated::gather(program, alive, workers));
        let function = |node: Node| program.functions.get(node as usize);
        let barriers = stated.by_node(nvinfo::NUM_BARRIERS, graph);
        let mut resources = Self {
            kernels: Vec::new(),
            registers: graph
                .maximum(|node| function(node).map_or(0, |function| function.registers.into())),
            stack: graph.deepest(|node| function(node).map_or(0, |function| function.frame.into())),
            barriers: graph.maximum(|node| barriers[node as usize].saturating_sub(1)),
            recursion: graph.maximum(|node| graph.is_recursive(node).into()),
            register_limits: stated.of(nvinfo::MAXREG_COUNT).to_vec(),
        };
        let reach = |attribute| Reach::new(graph, &alive.kernels, stated.of(attribute).to_vec());
        let (externs, fragments) = (reach(nvinfo::EXTERNS), reach(nvinfo::AT_ENTRY_FRAGMENTS));
        let languages = reach(nvinfo::LANGUAGE);
        let needs = |(position, &kernel): (usize, &FunctionId)| Needs {
            registers: resources.registers.value(kernel) as u32,
            stack: match resources.recursion.value(kernel) {
                0 => resources.stack.value(kernel).try_into().unwrap_or(UNKNOWN),
                _ => UNKNOWN,
            },
            inherited: Vec::new(),
            externs: externs
                .of(position)
                .iter()
                .map(|&number| stated.externs[number as usize])
                .collect(),
            entry_fragments: fragments.of(position).to_vec(),
            languages: languages.of(position).to_vec(),
        };
        resources.kernels = alive.kernels.iter().enumerate().map(needs).collect();
        for (attribute, format, rule) in INHERITED {
            let mut values = inherit(rule, attribute, &stated, graph, &alive.kernels).into_iter();
            for needs in &mut resources.kernels {
                let is_unbounded = rule == Rule::Deepest && needs.stack == UNKNOWN;
                let value = is_unbounded.then_some(UNKNOWN).or(values.next().flatten());
                needs.inherited.extend(value.map(|value| Inherited { attribute, format, value }));
            }
        }
        resources
    }

    /// An error for each kernel that can reach a function with more registers than it may use.
    pub fn check_registers(&self, program: &Program, calls: &Calls) -> Errors {
        let exceeded = self.register_limits.iter().filter(|&&(id, limit)| {
            program.function(id).is_kernel
                && self.registers.path(id).next().is_some()
                && self.registers.value(id) > limit.into()
        });
        let describe = |&(kernel, limit): &(FunctionId, u32)| {
            let needed = self.registers.value(kernel);
            let problem = format!("with max regcount of {limit} needs {needed} registers");
            let path = [kernel].into_iter().chain(self.registers.path(kernel));
            limit_error(program, kernel, problem)
.note(format!("{}, which uses {needed}", calls.describe_path(program, path)))
.help(format!("compile the callee with -maxrregcount={limit}, or relax the kernel's __launch_bounds__ or __maxnreg__"))
        };
        Errors(exceeded.map(describe).collect())
    }

    /// One warning for each cycle of calls, however many kernels reach it.
    pub fn warn_of_recursion(
        &self,
        program: &Program,
        calls: &Calls,
        alive: &Alive,
    ) -> Vec<Diagnostic> {
        let graph = &calls.graph;
        // By component: the first cycle on the way down, found once for all the kernels above it.
        let mut first_cycle: Vec<Option<Node>> = Vec::with_capacity(graph.components().len());
        for members in graph.components() {
            let first = members[0];
            let below = || first_cycle[graph.component_of(self.recursion.path(first).next()?)];
            first_cycle.push(if graph.is_recursive(first) { Some(first) } else { below() });
        }
        let mut kernels_by_cycle: IndexMap<Node, Vec<FunctionId>> = IndexMap::new();
        for &kernel in &alive.kernels {
            if let Some(cycle) = first_cycle[graph.component_of(kernel)] {
                kernels_by_cycle.entry(cycle).or_default().push(kernel);
            }
        }
        let cycles = kernels_by_cycle.iter();
        cycles
            .map(|(&member, kernels)| recursion_warning(program, calls, member, kernels))
            .collect()
    }
}

/// An error for a kernel that exceeds a limit. `problem` follows its name in the message.
pub fn limit_error(program: &Program, kernel: FunctionId, problem: String) -> Diagnostic {
    let (name, file) = (program.name(kernel), &program.object(program.function(kernel).file).file);
    let message = format!("kernel {} {problem}", demangle(name));
    Diagnostic::error(Code::ResourceLimit, message).symbol(name).file(file)
}

fn recursion_warning(
    program: &Program,
    calls: &Calls,
    member: Node,
    kernels: &[FunctionId],
) -> Diagnostic {
    // Functions have lower numbers than prototypes, so a component's first member is a function.
    debug_assert!(is_function(program, member));
    let name = program.name(kernels[0]);
    let others = match kernels.len() - 1 {
        0 => String::new(),
        1 => " and 1 other kernel".into(),
        count => format!(" and {count} other kernels"),
    };
    let message =
        format!("the stack size of {}{others} cannot be statically determined", demangle(name));
    let cycle = calls.describe_path(program, calls.graph.cycle(member).into_iter().chain([member]));
    let note = format!("this cycle of calls is reachable: {cycle}");
    let help =
        "set cudaLimitStackSize before the launch; --suppress-stack-size-warning silences this";
    Diagnostic::warning(Code::UnknownResources, message).symbol(name).note(note).help(help)
}

/// The value that each kernel's record of an attribute gets, if it is to change.
fn inherit(
    rule: Rule,
    attribute: u8,
    stated: &Stated,
    graph: &CallGraph,
    kernels: &[FunctionId],
) -> Vec<Option<u32>> {
    let values = stated.of(attribute);
    if values.is_empty() {
        return Vec::new();
    }
    let own = stated.by_node(attribute, graph);
    let lacks_own = |kernel: FunctionId| own[kernel as usize] == 0;
    let nonzero =
        |value: u64| Some(value.try_into().unwrap_or(UNKNOWN)).filter(|&value| value != 0);
    let from_fold = |fold: Fold, record: &dyn Fn(u64) -> Option<u32>| {
        kernels.iter().map(|&kernel| record(fold.value(kernel))).collect()
    };
    let combined = |combine: fn(u32, u32) -> u32| {
        let numbered = (0..).zip(values).map(|(number, &(node, _))| (node, number));
        let reach = Reach::new(graph, kernels, numbered.collect());
        let value = |&number: &u32| values[number as usize].1;
        let totals =
            Vec::from_iter(reach.sets.iter().map(|set| set.iter().map(value).reduce(combine)));
        reach.set_of.into_iter().map(move |set| totals[set])
    };
    let maximum = || graph.maximum(|node| own[node as usize]);
    let deepest = || graph.deepest(|node| own[node as usize].saturating_sub(1));
    match rule {
        Rule::Flag => from_fold(maximum(), &|value| (value != 0).then_some(0)),
        Rule::Maximum => from_fold(maximum(), &|value| nonzero(value.saturating_sub(1))),
        Rule::MaximumOrZero => from_fold(maximum(), &|value| Some(value.checked_sub(1)? as u32)),
        Rule::Deepest => from_fold(deepest(), &nonzero),
        Rule::Sum => combined(u32::saturating_add).map(|sum| sum.filter(|&sum| sum != 0)).collect(),
        Rule::Mask => {
            // ptxas gives nearly every function an empty mask, and uniting those would change nothing.
            if values.iter().all(|&(_, mask)| mask == 0) && !kernels.iter().copied().any(lacks_own)
            {
                return Vec::new();
            }
            // The top bit of this one says that the kernel had no mask of its own.
            let is_marked = |kernel| attribute == nvinfo::SPARSE_MMA_MASK && lacks_own(kernel);
            let masks = combined(|a, b| a | b).zip(kernels);
            masks.map(|(mask, &kernel)| Some(mask? | u32::from(is_marked(kernel)) << 15)).collect()
        }
    }
}
