//! Which functions stay. Every link collects them, as nvlink does.

use super::calls::Calls;
use crate::Options;
use crate::cuda::program::roles::Role;
use crate::cuda::program::{FunctionId, Program};
use crate::cuda::select::names::Names;
use crate::graph::gc::Live;
use crate::input::object::SectionId;

pub struct Alive {
    /// By function.
    pub functions: Vec<bool>,
    /// By function: it can run. The others that stay do so only because their address is taken.
    pub reached: Vec<bool>,
    /// Nothing is removed, so `reached` is true of every function that stays.
    pub keeps_all: bool,
    /// In the order of first mention.
    pub kernels: Vec<FunctionId>,
    /// By function: its position in `kernels`.
    positions: Vec<Option<u32>>,
}

impl Alive {
    pub fn contains(&self, function: FunctionId) -> bool {
        self.functions[function as usize]
    }

    /// The functions that stay, in ascending order.
    pub fn ids(&self) -> impl Iterator<Item = FunctionId> {
        (0..).zip(&self.functions).filter_map(|(id, &stays)| stays.then_some(id))
    }

    pub fn position(&self, kernel: FunctionId) -> Option<usize> {
        self.positions[kernel as usize].map(|position| position as usize)
    }
}

/// What a script says of a function.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Retention {
    #[default]
    IfReachable,
    Keep,
    Discard,
}

/// What a script says is to stay.
#[derive(Default)]
pub struct Retained<'a> {
    /// By function.
    pub functions: Vec<Retention>,
    /// The sections of data that keep all their variables, where they are.
    pub sections: foldhash::HashSet<SectionId>,
    /// The names that it reads.
    pub symbols: Vec<&'a [u8]>,
}

/// Finds the functions that stay, and what keeps the code of each. `retention` has an entry for each function.
pub fn collect(
    program: &Program,
    calls: &Calls,
    launches: Option<&Names>,
    retention: &[Retention],
    options: &Options,
) -> (Alive, Live) {
    let stays = |live: &Live| {
        program.function_ids().map(|id| live.contains(program.code(id))).collect::<Vec<_>>()
    };
    let launched = calls.address_taken(program).filter(|&id| program.function(id).is_kernel);
    let roots = roots(program, launches, retention, options)
        .chain(launched.map(|id| (id, "is a kernel whose address is taken")));
    let mut live = mark(program, calls, retention, roots);
    let reached = stays(&live);
    // No kernel calls these, so nvlink keeps the address valid and removes what they would call.
    for id in calls.address_taken(program) {
        if !reached[id as usize] && retention[id as usize] != Retention::Discard {
            live.keep(program.code(id), "has its address taken");
        }
    }
    let functions = stays(&live);
    let is_live_kernel =
        |&id: &FunctionId| functions[id as usize] && program.function(id).is_kernel;
    let mut kernels: Vec<_> = program.function_ids().filter(is_live_kernel).collect();
    kernels.sort_by_cached_key(|&id| program.first_mention(program.symbol_of(id)));
    let mut positions = vec![None; functions.len()];
    (0..).zip(&kernels).for_each(|(position, &kernel)| positions[kernel as usize] = Some(position));
    (Alive { functions, reached, kernels, positions, keeps_all: keeps_all(options) }, live)
}

fn keeps_all(options: &Options) -> bool {
    options.relocatable || options.cuda.debug || options.cuda.preserve_relocs
}

fn mark(
    program: &Program,
    calls: &Calls,
    retention: &[Retention],
    roots: impl Iterator<Item = (FunctionId, &'static str)>,
) -> Live {
    let mut live = Live::new(program.resolution.section_count());
    let may_stay = |id: FunctionId| {
        program.chosen_copy(id) == id && retention[id as usize] != Retention::Discard
    };
    for (id, reason) in roots.filter(|&(id, _)| may_stay(id)) {
        live.root(program.code(id), reason);
    }
    let mut is_called = vec![false; calls.prototypes.len()];
    live.propagate(|code, live| {
        let object = program.object(program.resolution.owner(code));
        let Role::Own(caller, _) = program.role(object.id, object.section_index(code)) else {
            return;
        };
        for &node in calls.graph.callees(caller) {
            let callees = match (node as usize).checked_sub(program.functions.len()) {
                None => std::slice::from_ref(&node),
                Some(prototype) if !std::mem::replace(&mut is_called[prototype], true) => {
                    calls.graph.callees(node)
                }
                Some(_) => &[],
            };
            for &callee in callees.iter().filter(|&&callee| may_stay(callee)) {
                live.reach(code, program.code(callee));
            }
        }
    });
    live
}

/// The functions that stay even if no device code names them, each with the reason.
pub fn roots<'p>(
    program: &'p Program,
    launches: Option<&'p Names>,
    retention: &'p [Retention],
    options: &'p Options,
) -> impl Iterator<Item = (FunctionId, &'static str)> {
    let own_reason = move |id: FunctionId| match launches {
        _ if retention[id as usize] == Retention::Keep => Some("the script keeps"),
        _ if options.relocatable => Some("a later link may need"),
        _ if keeps_all(options) => Some("stays under -g and --preserve-relocs"),
        _ if !program.function(id).is_kernel => None,
        Some(launches) => {
            launches.include(program.name(id)).then_some("is a kernel that the host uses")
        }
        None => Some("is a kernel"),
    };
    let required = program.functions_named(&options.undefined);
    (program.function_ids().filter_map(move |id| Some((id, own_reason(id)?))))
        .chain(required.map(|id| (id, "is named by -u")))
}
