//! Decides which objects, symbols and sections are part of the output.

pub mod classify;
pub mod exports;
pub mod gc;
pub mod inputs;
pub mod markers;
pub mod unknown;
pub mod unwind;

use super::config::Config;
use crate::base::workers::Workers;
use crate::layout::Rules;
use crate::report::explain;
use crate::resolve::Resolution;
use crate::script::Script;
use crate::{Report, Result};
use exports::Exports;
use gc::Kept;
use gpuld_formats::elf::Section;
use markers::Definitions;
use object::write::elf::FileHeader;

pub struct Selected<'a> {
    pub header: FileHeader,
    pub resolution: Resolution<'a>,
    pub definitions: Definitions<'a>,
    pub exports: Exports<'a>,
    pub rules: Rules<'a>,
    pub kept: Kept,
}

pub fn select<'a>(
    mut resolution: Resolution<'a>,
    defaults: &'a Script,
    config: &'a Config<'a>,
    workers: &Workers,
    report: &mut Report,
) -> Result<Selected<'a>> {
    explain::symbols(&resolution, config.explain, report);
    let header = inputs::merge_headers(&resolution, config)?;
    unknown::check(&resolution, config, workers, report)?;
    let definitions = Definitions::declare(&mut resolution, config);
    let exports = Exports::new(&resolution, config, report)?;
    let rules = Rules::new(config.script, defaults, &resolution.objects, false);
    let kinds = classify::classify(&resolution, config, workers)?;
    let kept = gc::collect(&resolution, kinds, &rules, &exports, &definitions, config, workers);
    let is_content = |section: Section| classify::is_content(section, config);
    explain::liveness(&resolution, &kept.live, is_content, |_| None, config.explain, report);
    Ok(Selected { header, resolution, definitions, exports, rules, kept })
}
