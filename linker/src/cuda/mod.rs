//! The cubin back end: what nvlink does.
//!
//! A cubin has no addresses. Each function is a section of its own, which the driver places and
//! relocates when it loads the file. What a link does decide is which functions stay, the offsets
//! of variables within each address space, and each kernel's needs over all that it can call.
//!
//! The driver is closed, so every choice that could matter to it is nvlink's, down to the order of
//! the tables. The rules were found by comparing nvlink's inputs and outputs.

mod banks;
mod calls;
mod check;
mod constructors;
mod debug;
mod encounter;
mod headers;
mod host;
mod inputs;
mod limits;
mod live;
mod map;
mod memory;
mod mercury;
mod merged;
mod options;
mod outline;
mod place;
mod program;
mod reach;
mod relocate;
mod resources;
mod scan;
mod script_limits;
mod shared;
mod slot;
mod sort;
mod symbols;
mod tables;
mod target;
mod write;

pub use options::{Assembler, Options, Ptx};
pub use place::DEFAULT_SCRIPT;

use crate::input::{InputFile, Loaded};
use crate::object::{Object, SymbolRef};
use crate::resolve::{self, Resolution, Rules};
use crate::script::Script;
use crate::workers::Workers;
use crate::{Code, Diagnostic, Errors, Output, Result, explain};
use gpuld_formats::cuda::Arch;
use gpuld_formats::elf::Symbol;
use memory::{Definitions, Memory};
use place::{Placement, Sources};
use program::Program;
use relocate::{AllFixups, Fixups};
use scan::View;
use std::cell::OnceCell;

/// What the registration code needs to know of a cubin link.
#[derive(Debug, Default)]
pub struct Report {
    /// The architecture that was linked for.
    pub arch: Option<Arch>,
    /// The ids of the host objects' modules that took part, in link order.
    pub modules: Vec<String>,
}

/// All that is known of the program before anything has an offset.
struct Analysis<'a> {
    program: Program<'a>,
    target: target::Target<'a>,
    calls: calls::Calls<'a>,
    alive: live::Alive,
    resources: resources::Resources,
    /// By `GlobalId`: it stays undefined in the output.
    imported: Vec<bool>,
    options: &'a Options,
}

impl Analysis<'_> {
    /// Under `-g`, nvlink 12 gives an object that calls a later one a nameless function symbol.
    fn has_stray_symbols(&self) -> bool {
        self.options.debug && !self.target.is_cuda_13() && !self.target.relocatable
    }

    fn imports(&self, symbol: SymbolRef) -> bool {
        self.program
            .object(symbol.file)
            .global(symbol.index)
            .is_some_and(|id| self.imported[id.index()])
    }
}

pub(crate) fn link(
    loaded: Loaded,
    options: &crate::Options,
    workers: &Workers,
    output: &mut dyn Output,
    report: &mut crate::Report,
) -> Result<()> {
    let (script, defaults, made) =
        (&loaded.script, &Script::built_in(DEFAULT_SCRIPT)?, &elsa::FrozenVec::new());
    let selection = inputs::select(loaded.files, options, made, workers, report)?;
    let (mut resolution, arch) =
        resolve(selection.cubins, selection.arch, script, options, workers)?;
    explain::symbols(&resolution, &options.explain, report);
    report.cuda =
        Report { arch: Some(arch), modules: linked_modules(&selection.modules, &resolution) };

    let symbols = script.declare(&mut resolution);
    let mut program = Program::scan(resolution, workers)?;
    let repairs = !options.no_repair && !options.relocatable;
    let arrays = if repairs { constructors::arrays(&mut program)? } else { Vec::new() };
    let mut placement = Placement::new(
        &program,
        &Sources { script, defaults, arrays: &arrays, names: made, options },
        workers,
    )?;
    let bounds =
        constructors::bounds(&mut program.resolution, |name| repairs && placement.holds_data(name));
    let mut definitions = Definitions { script, symbols, arrays, bounds };

    let span = workers.span("analyse");
    let target = target::Target::new(&program, arch, options)?;
    let calls = calls::Calls::unite(&program, target.is_cuda_13(), !options.no_repair);
    check::agreement(&program, &calls)?;
    let alive = live::collect(
        &program,
        &calls,
        selection.launches.as_ref(),
        &placement.verdicts,
        options,
        report,
    );
    target.check_retargeting(&program, &alive)?;
    let imported = check::undefined(&program, &calls, &alive, options.relocatable)?;
    let resources = resources::Resources::fold(&program, &calls, &alive);
    let analysis =
        &Analysis { program, target, calls, alive, resources, imported, options: &options.cuda };
    drop(span);

    let span = workers.span("lay out");
    let pruned = &debug::prune(&analysis.program, &analysis.alive, workers);
    let (memory, mut errors) = Memory::lay_out(analysis, &mut placement, &mut definitions, pruned);
    report.map = options.explain.map.then(|| map::build(analysis, &memory, &placement));
    errors.0.extend(limits::check(analysis, &memory, &placement, !script.is_empty()));
    check_kernels(analysis, &mut errors, report);
    errors.check()?;
    drop(span);

    let native = relocate::plan(analysis, &memory, pruned, View::Native, workers)?;
    let mercury = plan_mercury(analysis, &memory, pruned, workers, report);
    let (has_mercury, fixups) =
        (mercury.is_some(), AllFixups([native, mercury.unwrap_or_default()]));
    write::write(
        &slot::Linked { analysis, memory: &memory, pruned, fixups, has_mercury },
        workers,
        output,
    )
}

fn resolve<'a>(
    cubins: Vec<InputFile<'a>>,
    requested: Option<Arch>,
    script: &'a Script,
    options: &'a crate::Options,
    workers: &Workers,
) -> Result<(Resolution<'a>, Arch)> {
    let objects = resolve::parse(cubins, workers)?;
    let arch = target::choose_arch(&objects, requested)?;
    let register_counts = vec![OnceCell::new(); objects.len()];
    let is_cuda_13 = objects.iter().any(target::is_from_cuda_13);
    let registers = |object: &Object, symbol: Symbol| {
        register_counts[object.id.index()].get_or_init(|| scan::register_counts(object, is_cuda_13))
            [symbol.index() as usize]
    };
    let mut rules =
        Rules { required: &options.undefined, weak_cost: Some(&registers), ..Rules::default() };
    script.require(&mut rules);
    Ok((resolve::resolve(objects, &rules, workers)?, arch))
}

fn linked_modules(modules: &[(&[u8], Option<&[u8]>)], resolution: &Resolution) -> Vec<String> {
    let is_linked = |cubin: &[u8]| {
        resolution.objects.iter().any(|object| std::ptr::eq(object.file.bytes, cubin))
    };
    let linked = modules.iter().filter(|(_, cubin)| cubin.is_none_or(is_linked));
    linked.map(|(id, _)| String::from_utf8_lossy(id).into_owned()).collect()
}

fn check_kernels(analysis: &Analysis, errors: &mut Errors, report: &mut crate::Report) {
    let Analysis { program, calls, alive, resources, target, options, .. } = analysis;
    if options.list_calls {
        report.explanations.extend(
            program
                .function_ids()
                .filter(|&id| alive.contains(id))
                .map(|id| calls.list(program, id)),
        );
    }
    if !target.relocatable {
        errors.0.extend(resources.check_registers(program, calls));
        if !options.suppress_stack_size_warning {
            report.diagnostics.extend(resources.warn_of_recursion(program, calls, alive));
        }
    }
}

/// The Mercury image is all or nothing: a stale one would run wrongly on another chip.
fn plan_mercury(
    analysis: &Analysis,
    memory: &Memory,
    pruned: &debug::PrunedSections,
    workers: &Workers,
    report: &mut crate::Report,
) -> Option<Vec<Fixups>> {
    let program = &analysis.program;
    if !analysis.target.has_mercury_layout()
        || (!program.units.is_empty() && program.units.iter().all(|unit| unit.mercury.is_none()))
    {
        return None;
    }
    let is_whole = |(object, unit): (&Object, &scan::Unit)| match &unit.mercury {
        Some(mercury) => object.file.blame(mercury.check_twins(object, unit)),
        None => Err(Diagnostic::error(
            Code::Unsupported,
            format!("{} has no Mercury image", object.file),
        )
        .file(&object.file)
        .into()),
    };
    let planned = program
        .objects()
        .try_for_each(is_whole)
        .and_then(|()| relocate::plan(analysis, memory, pruned, View::Mercury, workers));
    let warn = |errors: Errors| {
        let arch = analysis.target.arch;
        let mut warning = Diagnostic::warning(
            Code::Unsupported,
            "the Mercury image cannot be linked, and is left out",
        );
        for cause in errors.into_iter().take(1) {
            (warning.file, warning.notes) =
                (cause.file, [cause.message].into_iter().chain(cause.notes).collect());
        }
        report.warn(warning.help(format!("the machine code for {arch} is complete; link for each other chip of its family on its own")));
    };
    planned.map_err(warn).ok()
}
