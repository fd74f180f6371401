//! What AMD's loader and the hardware demand of a layout, beyond ELF. `--no-repair` skips it all.
//!
//! The loader takes one block of memory, aligned to 256 bytes, and copies each segment to its
//! address minus that of the first.

use super::placed::Placed;
use super::segments::Segments;
use crate::input::extract::GlobalId;
use crate::script::shown;
use crate::{Code, Diagnostic, Errors, Report, Result};
use gpuld_formats::names::demangle;
use object::elf;

const KERNEL_ALIGN: u64 = 256;
const DESCRIPTOR_ALIGN: u64 = 64;

pub fn check(image: &Placed, segments: &Segments, report: &mut Report) -> Result<()> {
    if !image.config.repair || image.config.relocatable {
        return Ok(());
    }
    let layout = image.layout();
    let mut is_loaded = vec![false; layout.sections.len()];
    segments
        .loads()
        .flat_map(|segment| &segment.sections)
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
fn misaligned_kernel(image: &Placed, index: usize) -> Option<Box<Diagnostic>> {
    let descriptor = image.values[index]?.number;
    let kernel = image.resolution.name(GlobalId(index as u32)).strip_suffix(b".kd")?;
    let entry = image.resolution.find(kernel).and_then(|id| image.values[id.index()]);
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
