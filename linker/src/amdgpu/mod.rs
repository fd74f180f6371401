//! The AMDGPU back end: an ELF linker that agrees with lld address for address.
//!
//! A code object is an ordinary position-independent ELF file with one address space, and with no
//! PLT, thread-local storage or shared libraries. Code reaches what may be defined elsewhere through
//! a GOT, and the loader applies two kinds of dynamic relocation. What is special lies in the
//! kernels' descriptors and metadata, which lld never looks into and `repair` does, and in what
//! AMD's loader cannot cope with, which `loader` knows.

mod arrange;
mod classify;
mod collect;
mod config;
mod dynamic;
mod eh_frame;
mod exported;
mod exports;
mod file;
mod icf;
mod image;
mod inputs;
mod loader;
mod map;
mod markers;
mod merge;
mod options;
mod ordering;
mod orphans;
mod relocatable;
mod relocate;
mod repair;
mod scan;
mod sections;
mod segments;
mod symtab;
mod tables;
mod write;

pub use options::*;

use crate::base::workers::Workers;
use crate::input::Loaded;
use crate::layout::Rules;
use crate::report::explain;
use crate::script::Script;
use crate::{Output, Report, Result};
use config::Config;
use image::Image;

/// What `gpuld script` prints, and what names the output sections of a link without `SECTIONS`.
pub const DEFAULT_SCRIPT: &str = include_str!("default.ld");

pub(crate) fn link(
    loaded: Loaded,
    options: &crate::Options,
    workers: &Workers,
    output: &mut dyn Output,
    report: &mut Report,
) -> Result<()> {
    let Loaded { files, script, missing_libraries, .. } = loaded;
    let defaults = Script::built_in(DEFAULT_SCRIPT)?;
    let config = &Config::new(options, &script)?;

    // Which symbols and sections there are.
    let objects = inputs::parse(files, &missing_libraries, workers, report)?;
    let mut resolution = inputs::resolve(objects, config, workers, report)?;
    explain::symbols(&resolution, &options.explain, report);
    let header = inputs::merge_headers(&resolution)?;
    let definitions = markers::Definitions::declare(&mut resolution, config);
    let exports = exports::Exports::new(&resolution, config, report)?;
    let rules = Rules::new(&script, &defaults, &resolution.objects, false);
    let kinds = classify::classify(&resolution, config, workers)?;
    let mut collected =
        collect::collect(&resolution, &kinds, &rules, &exports, &definitions, config, workers);
    explain::liveness(
        &resolution,
        &collected.live,
        |it| classify::is_content(it, config),
        &options.explain,
        report,
    );

    // What each output section holds.
    let sections =
        sections::place(&resolution, &kinds, &mut collected, &rules, config, workers, report)?;
    let mut image = Image::new(config, header, resolution, sections, definitions, exports, workers);
    let kernels = image.repair(&collected.live)?;
    merge::merge(&mut image, &kinds, &collected)?;
    icf::fold(&mut image, report);
    eh_frame::combine(&mut image, &kinds)?;
    image.sections.layout.summarize()?;
    ordering::sort_inputs(&mut image, report);
    image.bind_symbols(&collected, &kernels.records);
    let needs = scan::scan(&image, report)?;
    kernels.warnings.into_iter().for_each(|warning| report.warn(warning));
    let tables = tables::Tables::plan(&mut image, needs)?;

    // Where it all goes.
    let segments = segments::lay_out(&mut image, &tables, &kernels.records);
    if options.explain.map {
        report.map = Some(map::map(&image, kernels.records));
    }
    kernels.limit_errors.check()?;
    let segments = segments?;
    loader::check(&image, &segments, report)?;

    tables.fill(&mut image)?;
    write::compress_debug_sections(&mut image, &tables)?;
    let file = file::File::plan(&image, &tables, &segments, report)?;
    write::write(&image, &tables, &file, output)
}
