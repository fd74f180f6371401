//! Identical code folding (`--icf`): equal device functions become one.
//!
//! Two functions are equal if all that their objects say of them is, and their relocations lead to
//! the same places or into equal functions. That circle is solved by partition refinement. Folding
//! comes before layout, so a folded function also gives up its room in the kernels' literals.
//!
//! Kernels are never folded, since the host tells them apart. `write::copies` shares their bytes.

mod compare;

use super::calls::Calls;
use super::live::{Alive, Retention};
use crate::base::workers::Workers;
use crate::cuda::program::roles::Role;
use crate::cuda::program::{FunctionId, Program};
use crate::cuda::symbol_kinds::is_dynamic_shared;
use crate::graph::partition;
use crate::input::object::{Object, SymbolRef};
use crate::report::explain;
use crate::resolve::Location;
use crate::{Code, Diagnostic, Icf, Options, Report};
use compare::Comparison;
use foldhash::{HashMap, HashSet};
use gpuld_formats::cuda::callgraph;
use object::elf;

#[derive(Default)]
pub struct Folds {
    /// By folded function: the one that stands for it.
    survivors: HashMap<FunctionId, FunctionId>,
    /// Equal kernels are to share their bytes in the file.
    pub shares_kernels: bool,
    /// The functions that `--keep-unique` names.
    kept_unique: HashSet<FunctionId>,
}

impl Folds {
    /// The symbol that stands in the output for a resolved one.
    #[inline]
    pub fn survivor(&self, program: &Program, symbol: SymbolRef) -> SymbolRef {
        if self.survivors.is_empty() {
            return symbol;
        }
        let survivor = program.function_at(symbol).and_then(|id| self.survivors.get(&id));
        survivor.map_or(symbol, |&id| program.symbol_of(id))
    }

    pub fn is_kept_unique(&self, function: FunctionId) -> bool {
        self.kept_unique.contains(&function)
    }
}

/// Takes the folded functions out of `alive`, and their callers over to the survivors.
pub fn fold(
    program: &Program,
    calls: &mut Calls,
    alive: &mut Alive,
    retention: &[Retention],
    options: &Options,
    workers: &Workers,
    report: &mut Report,
) -> Folds {
    if options.icf == Icf::None {
        return Folds::default();
    }
    if options.relocatable {
        let warning = Diagnostic::warning(Code::Usage, "--icf has no effect with -r");
        report.warn(warning.help("give it to the final link"));
        return Folds::default();
    }
    let _span = workers.span("fold");
    let kept_unique = program.functions_named(&options.keep_unique).collect();
    let mut folds = Folds { shares_kernels: true, kept_unique, ..Folds::default() };
    let fixed = fixed_functions(program, calls, alive, options, workers);
    let may_fold = |&id: &FunctionId| {
        !program.function(id).is_kernel
            && retention[id as usize] != Retention::Keep
            && !fixed.contains(&id)
            && !folds.is_kept_unique(id)
    };
    let candidates = Vec::from_iter(alive.ids().filter(may_fold));
    let comparison = Comparison::new(program, calls, &candidates);
    let (facts, edges): (Vec<_>, Vec<_>) =
        workers.map(&candidates, |&id| comparison.describe(id)).into_iter().unzip();
    for (&id, first) in candidates.iter().zip(partition::refine(facts, &edges)) {
        let survivor = candidates[first];
        if survivor == id {
            continue;
        }
        alive.reached[survivor as usize] |= std::mem::take(&mut alive.reached[id as usize]);
        alive.functions[id as usize] = false;
        folds.survivors.insert(id, survivor);
        if options.explain.icf_sections {
            let line =
                explain::folded(&program.resolution, program.code(id), program.code(survivor));
            report.explanations.push(line);
        }
    }
    if !folds.survivors.is_empty() {
        calls.redirect(program, |symbol| folds.survivor(program, symbol));
    }
    folds
}

/// The functions that have to stay as they are.
fn fixed_functions(
    program: &Program,
    calls: &Calls,
    alive: &Alive,
    options: &Options,
    workers: &Workers,
) -> HashSet<FunctionId> {
    let keeps_addresses = options.icf == Icf::Safe;
    let of_object = |object: &Object| {
        let mut fixed = Vec::new();
        for section in 0..object.elf.section_count() {
            let user = match program.role(object.id, section) {
                Role::Own(user, _) if alive.contains(program.chosen_copy(user)) => Some(user),
                Role::Merged(space) if space.is_data() => None,
                _ => continue,
            };
            for relocation in program.all_relocations(object.id, section) {
                let target =
                    program.winner(SymbolRef { file: object.id, index: relocation.symbol });
                let Some(Role::Own(owner, _)) = program.home(target) else { continue };
                // Only a function's start has a counterpart in the survivor that others can name.
                let is_inner = user != Some(owner) && !is_entry(program, target);
                fixed.extend((is_inner || (keeps_addresses && user.is_none())).then_some(owner));
            }
        }
        fixed
    };
    let mut fixed =
        HashSet::from_iter(workers.map(&program.resolution.objects, of_object).concat());
    // Kernels that share code which uses dynamic shared memory have to start it at one offset, so
    // folding such code could cost a kernel its room.
    let dynamic =
        program.uses(&alive.functions).filter(|&(_, used)| is_dynamic_shared(program.symbol(used)));
    fixed.extend(dynamic.map(|(user, _)| user));
    fixed.extend(program.functions_named(&options.undefined));
    if keeps_addresses {
        let references =
            calls.entries.iter().filter(|entry| entry.part == callgraph::Part::Reference);
        fixed.extend(references.filter_map(|entry| program.function_at(entry.to.function()?)));
        fixed.extend(calls.address_taken(program));
    }
    fixed
}

/// Whether a resolved symbol is the start of a function, under any of its names.
fn is_entry(program: &Program, symbol: SymbolRef) -> bool {
    let entry = program.symbol(symbol);
    entry.kind() == elf::STT_FUNC
        && entry.value() == 0
        && matches!(program.locate(symbol), Location::Section { .. })
}
