//! The cubin back end: what nvlink does.
//!
//! A cubin has no addresses. Each function is a section of its own, which the driver places and
//! relocates when it loads the file. What a link does decide is which functions stay, the offsets
//! of variables within each address space, and each kernel's needs over all that it can call.
//!
//! The driver is closed, so every choice that could matter to it is nvlink's, down to the order of
//! the tables. The rules were found by comparing nvlink's inputs and outputs.

mod analysis;
mod banks;
mod calls;
mod check;
mod compat;
mod constructors;
mod debug;
mod dynamic_arrays;
mod encounter;
mod fixups;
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
mod relocate;
mod resources;
mod runtime;
mod scan;
mod script_limits;
mod shared;
mod slot;
mod sort;
mod symbols;
mod tables;
mod target;
mod unknown;
mod write;

pub use options::Options;
pub use place::DEFAULT_SCRIPT;

use crate::base::workers::Workers;
use crate::input::object::Object;
use crate::input::{InputFile, Loaded, Vendor};
use crate::report::{CubinReport, explain};
use crate::resolve::bitcode::{Compilation, Openness};
use crate::resolve::{self, Resolution, Rules};
use crate::script::Script;
use crate::{Code, Codegen, Diagnostic, Errors, Output, Result};
use analysis::Analysis;
use fixups::{AllFixups, Fixups};
use gpuld_formats::cuda::Arch;
use gpuld_formats::elf::Symbol;
use memory::{Definitions, Memory};
use place::{Placement, Sources};
use program::Program;
use scan::View;
use std::cell::OnceCell;

pub(crate) fn link(
    loaded: Loaded,
    options: &crate::Options,
    codegen: &dyn Codegen,
    workers: &Workers,
    output: &mut dyn Output,
    report: &mut crate::Report,
) -> Result<()> {
    let (script, defaults) = (&loaded.script, &Script::built_in(DEFAULT_SCRIPT)?);
    let made = &elsa::FrozenVec::new();

    // Which symbols and functions there are.
    let selection = inputs::select(loaded.files, options, codegen, made, workers, report)?;
    let openness = if options.relocatable { Openness::Relocatable } else { Openness::Exporting };
    let compilation = Compilation { vendor: Vendor::Cuda, openness, codegen, arena: made };
    let (mut resolution, arch) =
        resolve(selection.cubins, selection.arch, script, options, &compilation, workers, report)?;
    explain::symbols(&resolution, &options.explain, report);
    report.cuda =
        CubinReport { arch: Some(arch), modules: linked_modules(&selection.modules, &resolution) };
    let symbols = script.declare(&mut resolution);
    let mut program = Program::scan(resolution, workers, report)?;

    // What each address space holds, and what each kernel needs.
    let repairs = !options.no_repair && !options.relocatable;
    let arrays = if repairs { constructors::arrays(&mut program)? } else { Vec::new() };
    let sources = Sources { script, defaults, arrays: &arrays, names: made, options };
    let mut placement = Placement::new(&program, &sources, workers)?;
    let bounds =
        constructors::bounds(&mut program.resolution, |name| repairs && placement.holds_data(name));
    let analysis = Analysis::new(
        program,
        arch,
        &selection.hints,
        &placement.verdicts,
        options,
        workers,
        report,
    )?;

    // Where it all goes.
    let mut definitions = Definitions { script, symbols, arrays, bounds };
    let pruned = &debug::prune(&analysis.program, &analysis.alive, workers);
    let (memory, mut errors) =
        Memory::lay_out(&analysis, &mut placement, &mut definitions, pruned, workers);
    report.map = options.explain.map.then(|| map::build(&analysis, &memory, &placement));
    errors.0.extend(limits::check(&analysis, &memory, &placement, !script.is_empty()));
    analysis.check_kernels(&mut errors, report);
    errors.check()?;

    let native = relocate::plan(&analysis, &memory, pruned, View::Native, workers)?;
    let mercury = plan_mercury(&analysis, &memory, pruned, workers, report);
    let (has_mercury, fixups) =
        (mercury.is_some(), AllFixups([native, mercury.unwrap_or_default()]));
    let linked = slot::Linked { analysis: &analysis, memory: &memory, pruned, fixups, has_mercury };
    write::write(&linked, workers, output)
}

fn resolve<'a>(
    cubins: Vec<InputFile<'a>>,
    requested: Option<Arch>,
    script: &'a Script,
    options: &'a crate::Options,
    compilation: &Compilation<'a, '_>,
    workers: &Workers,
    report: &mut crate::Report,
) -> Result<(Resolution<'a>, Arch)> {
    let mut rules = Rules { required: &options.undefined, ..Rules::default() };
    script.require(&mut rules);
    let explain = |resolution: &Resolution| explain::symbols(resolution, &options.explain, report);
    let objects = resolve::parse(compilation.run(cubins, &mut rules, workers, explain)?, workers)?;
    let arch = target::choose_arch(&objects, requested)?;
    let register_counts = vec![OnceCell::new(); objects.len()];
    let is_cuda_13 = objects.iter().any(target::is_from_cuda_13);
    let registers = |object: &Object, symbol: Symbol| {
        register_counts[object.id.index()].get_or_init(|| scan::register_counts(object, is_cuda_13))
            [symbol.index() as usize]
    };
    let rules = Rules { weak_cost: Some(&registers), ..rules };
    Ok((resolve::resolve(objects, &rules, workers)?, arch))
}

fn linked_modules(modules: &[(&[u8], Option<&[u8]>)], resolution: &Resolution) -> Vec<String> {
    if modules.is_empty() {
        return Vec::new();
    }
    let cubins: foldhash::HashSet<_> =
        resolution.objects.iter().map(|it| it.file.bytes.as_ptr()).collect();
    let linked =
        modules.iter().filter(|(_, cubin)| cubin.is_none_or(|it| cubins.contains(&it.as_ptr())));
    linked.map(|(id, _)| String::from_utf8_lossy(id).into_owned()).collect()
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
