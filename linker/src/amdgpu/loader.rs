//! What AMD's loader and the hardware demand of a layout, beyond ELF. `--no-repair` skips it all.
//!
//! The loader takes one block of memory, aligned to 256 bytes, and copies each segment to its
//! address minus that of the first.

use super::image::Image;
use super::segments::Segments;
use super::tables::Tables;
use crate::script::shown;
use crate::{Code, Diagnostic, Errors, Report, Result};
use gpuld_formats::names::demangle;
use object::elf;

const BLOCK_ALIGN: u64 = 256;
const KERNEL_ALIGN: u64 = 256;
const DESCRIPTOR_ALIGN: u64 = 64;

/// Whether the first segment has to start at address 0. If it does not, the loader subtracts its
/// address twice from relocated pointers, and shifts everything off its alignment.
pub fn needs_zero_base(image: &Image, segments: &Segments, tables: &Tables) -> bool {
    let lowest = segments
        .list
        .iter()
        .filter(|it| it.is_load())
        .filter_map(|it| it.address(image))
        .min()
        .unwrap_or(0);
    image.config.repair
        && lowest != 0
        && (!tables.needs.deferred.is_empty() || !lowest.is_multiple_of(BLOCK_ALIGN))
}

pub fn check(image: &Image, segments: &Segments, report: &mut Report) -> Result<()> {
    if !image.config.repair || image.config.relocatable {
        return Ok(());
    }
    let layout = image.layout();
    let mut is_loaded = vec![false; layout.sections.len()];
    segments
        .list
        .iter()
        .filter(|it| it.is_load())
        .flat_map(|it| &it.sections)
        .for_each(|id| is_loaded[id.0 as usize] = true);
    let mut occupied =
        layout.order().filter(|&id| layout[id].has(elf::SHF_ALLOC) && layout[id].size > 0);
    for id in occupied.clone().filter(|id| !is_loaded[id.0 as usize]) {
        let message = format!(
            "section {} is in no PT_LOAD segment, so the loader will not load it",
            shown(&layout[id].name)
        );
        report.warn(Diagnostic::warning(Code::Layout, message));
    }
    if let Some(id) = occupied.find(|&id| layout[id].load_address != layout[id].address) {
        let message = format!(
            "section {} has a load address, which AMD's loader ignores",
            shown(&layout[id].name)
        );
        report
            .warn(Diagnostic::warning(Code::Layout, message).note(
                "each segment is copied to its run address; of overlays, the last one stays",
            ));
    }
    let misaligned =
        image.workers.map_indices(image.globals.len(), |index| misaligned_kernel(image, index));
    Errors(misaligned.into_iter().flatten().map(|error| *error).collect()).check()
}

/// Checks the kernel whose descriptor is the global at `index`, if it is one.
fn misaligned_kernel(image: &Image, index: usize) -> Option<Box<Diagnostic>> {
    let descriptor = image.globals[index].value?.number;
    let kernel = image
        .resolution
        .name(crate::input::extract::GlobalId(index as u32))
        .strip_suffix(b".kd")?;
    let entry = image.resolution.find(kernel).and_then(|id| image.globals[id.index()].value);
    let places = [
        ("", entry.unwrap_or_default().number, KERNEL_ALIGN),
        ("the descriptor of ", descriptor, DESCRIPTOR_ALIGN),
    ];
    let (what, address, align) =
        places.into_iter().find(|(_, address, align)| !address.is_multiple_of(*align))?;
    let message = format!(
        "{what}kernel {} is at {address:#x}, but must be aligned to {align} bytes",
        demangle(kernel)
    );
    Some(Box::new(
        Diagnostic::error(Code::Layout, message)
            .symbol(kernel)
            .help("check the script for a SUBALIGN that is too small"),
    ))
}
