//! Gives each kernel what its callees need, and the image one metadata note.
//!
//! The hardware allocates a kernel's registers, stack and LDS from its descriptor, once, at launch.
//! The compiler fills that in from the one file that it sees, so a kernel that calls into another
//! object gets too little. Here the needs of every function are taken from its `.amdgpu.info`
//! record or read from its code, and carried up the call graph. Nothing is ever lowered.
//!
//! This runs after garbage collection and before layout, since it changes the size of the note.

mod aliases;
mod explain;
mod frame_sizes;
mod functions;
mod grant;
mod graph;
mod info;
mod kernel_set;
mod kernels;
mod lds;
mod needs;
mod note;
mod problems;
mod reader;

pub use info::relocatable_info;
pub use note::{Entries, MergedNote};

use crate::base::workers::Workers;
use crate::graph::gc::Live;
use crate::input::extract::GlobalId;
use crate::input::object::{SectionId, SymbolRef};
use crate::report::map;
use crate::resolve::Resolution;
use crate::script::Script;
use crate::{Diagnostic, Errors, Result};
use explain::Explainer;
use functions::Functions;
use gpuld_formats::amdgpu::descriptor::Descriptor;
use gpuld_formats::amdgpu::hardware::Hardware;
use gpuld_formats::amdgpu::target_id::TargetId;
use grant::Grant;
use graph::Graph;
use needs::Needs;
use note::Notes;

pub struct Link<'r, 'a> {
    pub resolution: &'r Resolution<'a>,
    pub live: &'r Live,
    pub script: &'r Script,
    pub target: TargetId,
    /// Of the ELF header: 3 is code object version 5.
    pub abi_version: u8,
    /// Whether a symbol stays global in the output, where the loader can find it.
    pub is_exported: &'r (dyn Fn(GlobalId) -> bool + Sync),
    /// Whether [`Repairs::kernels`] is to be filled in.
    pub wants_records: bool,
    pub workers: &'r Workers,
}

#[derive(Default)]
pub struct Repairs<'a> {
    /// Those that changed, by place. They replace the input's bytes before relocation.
    pub descriptors: Vec<(SectionId, u64, Descriptor)>,
    /// By winning symbol. A variable that no kernel reaches is absent, and may have any offset.
    pub lds_offsets: foldhash::HashMap<SymbolRef, u32>,
    pub note: Option<MergedNote<'a>>,
    pub kernels: Vec<map::Kernel>,
    pub warnings: Vec<Diagnostic>,
    /// Kernels that cannot fit. The link has to fail, but its map can still be written.
    pub limit_errors: Errors,
}

impl Link<'_, '_> {
    fn hardware(&self) -> Option<Hardware> {
        Hardware::of(self.target)
    }

    /// The dynamic-stack bit came with code object version 5.
    fn has_dynamic_stack_bit(&self) -> bool {
        self.abi_version >= 3
    }
}

pub fn repair<'a>(link: &Link<'_, 'a>) -> Result<Repairs<'a>> {
    let _span = link.workers.span("repair");
    let find_kernels = || -> Result<_> {
        let _span = link.workers.span("read metadata");
        let notes = Notes::read(link)?;
        Ok((kernels::find(link, &notes)?, notes))
    };
    let (found, functions) = link.workers.join(find_kernels, || Functions::find(link));
    let ((mut kernels, notes), functions) = (found?, functions?);
    let graph = Graph::discover(link, &functions, &kernels, &notes);
    let needs = Needs::fold(&graph);
    let lds = lds::allocate(link, &graph, &kernels)?;
    let grants = link.workers.map_indices(kernels.len(), |index| {
        Grant::decide(link, &kernels[index], needs.of(index), lds.sizes[index])
    });

    let explainer = Explainer::new(link, &functions, &graph, &needs, &lds);
    let mut repairs = Repairs {
        warnings: explainer.warnings(&kernels, &grants),
        limit_errors: explainer.limit_errors(&kernels, &grants),
        ..Repairs::default()
    };
    if link.wants_records {
        repairs.kernels = explainer.records(&kernels, &grants);
    }
    for (kernel, grant) in kernels.iter_mut().zip(&grants) {
        repairs.descriptors.extend(grant.apply(link, kernel));
    }
    drop(explainer);
    // The analysis is many small lists, and freeing them takes about as long as planning the note.
    let (note, ()) = link.workers.join(|| notes.merge(link, &kernels), || drop((graph, functions)));
    (repairs.note, repairs.lds_offsets) = (note?, lds.offsets);
    Ok(repairs)
}

/// The kernels as their objects state them, for a link without repairs.
pub fn declared(link: &Link) -> Result<Vec<map::Kernel>> {
    let kernels = kernels::find(link, &Notes::read(link)?)?;
    Ok(kernels.iter().map(|kernel| explain::record(link, kernel, &kernel.declared)).collect())
}
