//! Runs the repair, and puts its changes into the pieces that they belong to.

use super::contents::Contents;
use crate::Result;
use crate::amdgpu::repair::{self, Link, Repairs};
use crate::amdgpu::units::Units;

pub fn repair<'a>(image: &mut Contents<'a>) -> Result<Repairs<'a>> {
    let mut repairs = repair::repair(&Link {
        config: image.config,
        resolution: &image.resolution,
        exports: &image.exports,
        live: &image.kept.live,
        target: image.target(),
        abi_version: image.header.abi_version,
        units: image.workers.map(&image.resolution.objects, Units::read),
        workers: image.workers,
    })?;
    let sections = &mut image.sections;
    for (section, offset, descriptor) in &repairs.descriptors {
        if let Some((piece, offset)) = sections.places.find(*section, *offset) {
            let bytes = sections.contents[piece.0 as usize].to_mut().iter_mut();
            bytes.skip(offset as usize).zip(descriptor.0).for_each(|(old, new)| *old = new);
        }
    }
    let notes = repairs.note.iter().flat_map(|note| &note.sections).map(|&id| (id, Vec::new()));
    for (section, bytes) in notes.chain(repairs.replaced.drain(..)) {
        if let Some((piece, _)) = sections.places.find(section, 0) {
            sections.set(piece, bytes);
        }
    }
    // The merged note is large, so it is only sized here and is written straight into the output.
    if let Some(note) = &repairs.note
        && let Some((piece, _)) = sections.places.find(note.sections[0], 0)
    {
        sections.layout[piece].size = note.size as u64;
    }
    Ok(repairs)
}
