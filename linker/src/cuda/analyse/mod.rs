//! All that is known of the program before anything has an offset.

pub mod calls;
pub mod check;
pub mod data;
pub mod dynamic_arrays;
mod explain;
pub mod fold;
pub mod live;
pub mod replaced;
pub mod resources;
pub mod target;

use crate::base::workers::Workers;
use crate::cuda::options::Options;
use crate::cuda::program::Program;
use crate::cuda::program::roles::{Part, Role};
use crate::cuda::select::hints::Hints;
use crate::input::object::SymbolRef;
use crate::resolve::Location;
use crate::{Errors, Report, Result};
use calls::Calls;
use data::{Cuts, DataGraph};
use dynamic_arrays::Alignments;
use fold::Folds;
use gpuld_formats::cuda::Arch;
use live::{Alive, Retained};
use resources::Resources;
use target::Target;

pub struct Analysis<'a> {
    pub program: Program<'a>,
    pub target: Target<'a>,
    pub calls: Calls<'a>,
    pub alive: Alive,
    pub folds: Folds,
    pub cuts: Cuts,
    pub resources: Resources,
    /// Empty under `--no-repair`.
    pub dynamic_alignments: Alignments,
    pub options: &'a Options,
    /// By `GlobalId`: it stays undefined in the output.
    imported: Vec<bool>,
    /// Few links need it.
    replaced: std::sync::OnceLock<replaced::Replaced>,
}

impl<'a> Analysis<'a> {
    pub fn new(
        program: Program<'a>,
        arch: Arch,
        hints: &Hints,
        retained: &Retained,
        options: &'a crate::Options,
        workers: &Workers,
        report: &mut Report,
    ) -> Result<Self> {
        let _span = workers.span("analyse");
        let target = Target::new(&program, arch, options)?;
        let mut calls = Calls::unite(&program, target.is_cuda_13(), !options.no_repair);
        let data = options
            .gc_sections
            .then(|| DataGraph::new(&program, &calls, hints, retained, options, workers));
        let (launches, retention) = (hints.launches.as_ref(), &retained.functions);
        if let Some(data) = &data {
            data.forget_unheld_addresses(
                &mut calls,
                live::roots(&program, launches, retention, options),
            );
        }
        let (agreement, collected) = workers.join(
            || check::agreement(&program, &calls),
            || live::collect(&program, &calls, launches, retention, options),
        );
        agreement?;
        let (mut alive, live_code) = collected;
        let live_data = data.map(|data| data.collect(&alive));
        explain::liveness(&program, live_code, live_data.as_ref(), &options.explain, report);
        let cuts = live_data.map_or_else(Cuts::default, |data| data.cuts());
        let folds =
            fold::fold(&program, &mut calls, &mut alive, retention, options, workers, report);
        target.check_retargeting(&program, &alive)?;
        let (imported, resources) = workers.join(
            || check::undefined(&program, &calls, &alive, options.relocatable),
            || Resources::fold(&program, &calls, &alive, workers),
        );
        let dynamic_alignments = match options.no_repair {
            true => Alignments::default(),
            false => Alignments::gather(&program, &hints.dynamic_arrays),
        };
        Ok(Self {
            dynamic_alignments,
            program,
            target,
            calls,
            alive,
            folds,
            cuts,
            resources,
            imported: imported?,
            replaced: Default::default(),
            options: &options.cuda,
        })
    }

    /// Under `-g`, nvlink 12 gives an object that calls a later one a nameless function symbol.
    pub fn has_stray_symbols(&self) -> bool {
        self.options.debug && !self.target.is_cuda_13() && !self.target.relocatable
    }

    pub fn imports(&self, symbol: SymbolRef) -> bool {
        let global = self.program.object(symbol.file).global(symbol.index);
        global.is_some_and(|id| self.imported[id.index()])
    }

    pub fn check_kernels(&self, errors: &mut Errors, report: &mut Report) {
        let Self { program, calls, alive, resources, target, options, .. } = self;
        if options.list_calls {
            let functions = program.function_ids().filter(|&id| alive.contains(id));
            report.explanations.extend(functions.map(|id| calls.list(program, id)));
        }
        if !target.relocatable {
            errors.0.extend(resources.check_registers(program, calls));
            if !options.suppress_stack_size_warning {
                report.diagnostics.extend(resources.warn_of_recursion(program, calls, alive));
            }
        }
    }
}

/// False for the symbols that have no one place: a callee's literals, and dynamic shared memory.
pub fn outlives_layout(analysis: &Analysis, symbol: SymbolRef) -> bool {
    match analysis.program.home(symbol) {
        Some(Role::Own(owner, Part::Literals)) => analysis.program.function(owner).is_kernel,
        None => analysis.program.locate(symbol) != Location::Undefined || analysis.imports(symbol),
        _ => true,
    }
}
