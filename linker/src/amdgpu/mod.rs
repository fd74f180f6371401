//! The AMDGPU back end: an ELF linker that agrees with lld address for address.
//!
//! A code object is an ordinary position-independent ELF file with one address space, and with no
//! PLT, thread-local storage or shared libraries. Code reaches what may be defined elsewhere through
//! a GOT, and the loader applies two kinds of dynamic relocation. What is special lies in the
//! kernels' descriptors and metadata, which lld never looks into and `repair` does, and in what
//! AMD's loader cannot cope with, which `place::loader` knows.
//!
//! The folders are the phases, in order: `select`, `repair`, `place` and `write`.

mod config;
mod options;
mod place;
mod relocations;
mod repair;
mod select;
mod units;
mod write;

pub use options::*;
pub use repair::code;

use crate::base::workers::Workers;
use crate::input::Loaded;
use crate::input::codegen::Arena;
use crate::script::Script;
use crate::{Codegen, Output, Report, Result};
use config::Config;
use place::bound::Bound;
use place::sections::{eh_frame, gather, icf, merge, ordering, patch};
use place::tables::Tables;
use place::{loader, scan, segments};
use repair::Repairs;
use select::inputs;
use write::file::File;

/// What `gpuld script` prints, and what names the output sections of a link without `SECTIONS`.
pub const DEFAULT_SCRIPT: &str = include_str!("default.ld");

pub(crate) fn link(
    loaded: Loaded,
    options: &crate::Options,
    codegen: &dyn Codegen,
    workers: &Workers,
    output: &mut dyn Output,
    report: &mut Report,
) -> Result<()> {
    let Loaded { files, mut script, missing_libraries, .. } = loaded;
    inputs::read_export_lists(&mut script, &options.amdgpu.exports)?;
    let arena = &Arena::new();
    let defaults = Script::built_in(DEFAULT_SCRIPT)?;
    let config = &Config::new(options, &script)?;

    let files = inputs::accept(files, &missing_libraries, report)?;
    let Some(resolution) = inputs::resolve(files, config, codegen, arena, workers, report)? else {
        return Ok(());
    };
    let selected = select::select(resolution, &defaults, config, workers, report)?;

    let mut contents = gather::gather(selected, config, workers, report)?;
    let Repairs { kernels, lds_offsets, note, warnings, limit_errors, .. } =
        patch::repair(&mut contents)?;
    merge::merge(&mut contents)?;
    icf::fold(&mut contents, report);
    let eh_frame = eh_frame::combine(&mut contents)?;
    contents.sections.layout.summarize()?;
    ordering::sort_inputs(&mut contents, report);

    let mut bound = Bound::new(contents, eh_frame, &kernels);
    let needs = scan::scan(&bound, report)?;
    // These have waited for the scan, since an undefined callee would cause one of them too.
    warnings.into_iter().for_each(|warning| report.warn(warning));
    let tables = Tables::plan(&mut bound, needs)?;

    // A link that is over a limit still gets its map.
    let (mut image, segments) = segments::lay_out(bound, &tables.needs, &kernels, lds_offsets);
    report.map = options.explain.map.then(|| write::map::map(&image, kernels));
    let segments = limit_errors.check().and(segments)?;
    loader::check(&image, &segments, report)?;

    tables.fill(&mut image)?;
    write::compress_debug_sections(&mut image, &tables)?;
    let file = File::plan(&image, &tables, &segments, report)?;
    write::write(&image, &tables, &file, note.as_ref(), output)
}
