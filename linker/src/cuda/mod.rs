//! The cubin back end: what nvlink does.
//!
//! A cubin has no addresses. Each function is a section of its own, which the driver places and
//! relocates when it loads the file. What a link does decide is which functions stay, the offsets
//! of variables within each address space, and each kernel's needs over all that it can call.
//!
//! The driver is closed, so every choice that could matter to it is nvlink's, down to the order of
//! the tables. The rules were found by comparing nvlink's inputs and outputs.
//!
//! Each folder is a phase, and uses only those before it: `select`, `program`, `analyse`, `place`,
//! `relocate` and `write`.

mod analyse;
mod attributes;
mod options;
mod place;
mod program;
mod relocate;
mod select;
mod symbol_kinds;
mod unknown;
mod write;

pub use options::Options;
pub use place::pieces::DEFAULT_SCRIPT;
pub use select::modules::is_device_runtime;

use crate::base::workers::Workers;
use crate::input::{Loaded, Vendor};
use crate::report::{CubinReport, explain};
use crate::resolve::bitcode::{Compilation, Openness};
use crate::script::Script;
use crate::{Codegen, Output, Result};
use analyse::Analysis;
use place::pieces::{Placement, Sources};
use place::{Definitions, Memory, constructors, debug, limits, map, script_limits};
use program::Program;
use select::resolve::{linked_modules, resolve};
use write::sections::Linked;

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
    let selection = select::select(loaded.files, options, codegen, made, workers, report)?;
    let openness = if options.relocatable { Openness::Relocatable } else { Openness::Exporting };
    let compilation = Compilation {
        vendor: Vendor::Cuda,
        openness,
        codegen,
        arena: made,
        explain: &options.explain,
    };
    let Some((mut resolution, arch)) =
        resolve(selection.cubins, selection.arch, script, options, &compilation, workers, report)?
    else {
        return Ok(());
    };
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
    script_limits::check(script, &placement, &program)?;
    let bounds =
        constructors::bounds(&mut program.resolution, |name| repairs && placement.holds_data(name));
    placement.retain_for(script.roots(&symbols), &bounds);
    let (hints, retained) = (&selection.hints, &placement.retained);
    let analysis = Analysis::new(program, arch, hints, retained, options, workers, report)?;

    // Where it all goes.
    let mut definitions = Definitions { script, symbols, arrays, bounds };
    let pruned = &debug::prune(&analysis.program, &analysis.alive, workers);
    let (memory, mut errors) =
        Memory::lay_out(&analysis, &mut placement, &mut definitions, pruned, workers);
    report.map = options.explain.map.then(|| map::build(&analysis, &memory, &placement));
    errors.0.extend(limits::check(&analysis, &memory, &placement, !script.is_empty()));
    analysis.check_kernels(&mut errors, report);
    errors.check()?;

    // The file.
    let fixups = relocate::plan(&analysis, &memory, pruned, workers, report)?;
    let has_mercury = fixups.mercury.is_some();
    let linked = Linked { analysis: &analysis, memory: &memory, pruned, fixups, has_mercury };
    write::write(&linked, workers, output)
}
