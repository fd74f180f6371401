//! Gives each kernel the resources that its callees need, and merges the metadata notes into one.
//!
//! The hardware allocates a kernel's registers, stack and LDS from its descriptor, once, at launch.
//! The compiler fills that in from the one file that it sees, so a kernel that calls into another
//! object gets too little. Here the needs of every function are taken from its `.amdgpu.info`
//! record or read from its code, and carried up the call graph.
//! No size is ever lowered.
//!
//! This runs after garbage collection and before layout, since it changes the size of the note.

pub mod code;
mod explain;
mod fixed_lds;
mod functions;
mod grant;
mod graph;
mod hidden;
mod kernels;
mod lds;
mod link;
mod needs;
mod note;
mod problems;
mod reader;

pub use lds::LdsOffsets;
pub use link::Link;
pub use note::{Entries, MergedNote};

use crate::input::object::SectionId;
use crate::report::map;
use crate::{Diagnostic, Errors, Result};
use explain::Explainer;
use functions::{Functions, info};
use gpuld_formats::amdgpu::descriptor::Descriptor;
use grant::Grant;
use graph::Graph;
use needs::Needs;
use note::Notes;

#[derive(Default)]
pub struct Repairs<'a> {
    /// Those that changed, by place. They replace the input's bytes before relocation.
    pub descriptors: Vec<(SectionId, u64, Descriptor)>,
    /// Input sections that get other contents.
    pub replaced: Vec<(SectionId, Vec<u8>)>,
    pub lds_offsets: LdsOffsets,
    pub note: Option<MergedNote<'a>>,
    /// Empty unless the map or a script's budget needs them.
    pub kernels: Vec<map::Kernel>,
    pub warnings: Vec<Diagnostic>,
    /// Kernels that cannot fit. The link has to fail, but its map can still be written.
    pub limit_errors: Errors,
}

pub fn repair<'a>(link: &Link<'_, 'a>) -> Result<Repairs<'a>> {
    let mut repairs = Repairs::default();
    let wants_records = link.config.explain.map || link.config.script.has_budgets();
    if link.config.relocatable || !link.config.repair {
        if wants_records {
            let kernels = kernels::find(link, &Notes::read(link)?)?;
            let as_declared = |kernel| explain::record(link, kernel, &kernel.declared);
            repairs.kernels = kernels.iter().map(as_declared).collect();
        }
        if link.config.repair {
            repairs.replaced = info::relocatable_info(link.resolution)?;
        }
        return Ok(repairs);
    }

    let _span = link.workers.span("repair");
    let find_kernels = || -> Result<_> {
        let _span = link.workers.span("read metadata");
        let notes = Notes::read(link)?;
        Ok((kernels::find(link, &notes)?, notes))
    };
    let (found, functions) = link.workers.join(find_kernels, || Functions::find(link));
    let ((mut kernels, notes), functions) = (found?, functions?);
    let graph = Graph::discover(link, &functions, &kernels);
    let needs = Needs::fold(&graph, &functions);
    let fixed_lds = fixed_lds::find(&functions, &graph, &needs, &kernels, &notes);
    let lds = lds::allocate(link, &graph, &kernels, &fixed_lds)?;
    let grants = link.workers.map_indices(kernels.len(), |index| {
        Grant::decide(link, &kernels[index], needs.of(index), lds.sizes[index])
    });

    let explainer = Explainer::new(link, &functions, &graph, &needs, &lds, &fixed_lds);
    repairs.warnings = explainer.warnings(&kernels, &grants);
    repairs.limit_errors = explainer.limit_errors(&kernels, &grants);
    if wants_records {
        repairs.kernels = explainer.records(&kernels, &grants);
    }
    drop(explainer);
    let has_formats = notes.has_printf_formats();
    let applied =
        link.workers.map_owned(kernels.iter_mut().enumerate().collect(), |(index, kernel)| {
            grants[index].adjust_arguments(link, kernel, has_formats, lds.has_dynamic[index])?;
            Ok(grants[index].apply(link, kernel))
        });
    repairs.descriptors.extend(Errors::gather(applied)?.into_iter().flatten());
    let merge_notes =
        move || notes.merge(link, kernels.into_iter().filter_map(|kernel| kernel.entry).collect());
    // The analysis is many small lists, and freeing them takes about as long as planning the note.
    let (note, ()) = link.workers.join(merge_notes, || drop((graph, functions)));
    (repairs.note, repairs.lds_offsets) = (note?, lds.offsets);
    Ok(repairs)
}
