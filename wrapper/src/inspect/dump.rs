//! The canonical text of a file's device code.

use super::facts::{self, Scope, Subject};
use super::images::{self, Image};
use super::report::ImageReport;
use gpuld_linker::Result;
use gpuld_linker::base::workers::Workers;
use std::collections::{BTreeSet, HashMap};

pub fn text(images: &[Image], scope: Scope, workers: &Workers) -> Result<String> {
    let bodies = images::map(images, workers, |image, bytes| {
        Ok(String::from_iter(subjects(image, bytes, scope)?.iter().map(Subject::to_string)))
    })?;
    let mut text = format!("gpuld dump {}\n", facts::VERSION);
    for (title, position) in titled(images, workers)? {
        if !images[position].is_bare() {
            text += &format!("\n{title}\n");
        }
        text += &bodies[position];
    }
    Ok(text)
}

/// The images' positions in canonical order, each under a title that is its own and is the same in
/// any file that is equal. How the images are packed and compressed does not count.
pub(super) fn titled(images: &[Image], workers: &Workers) -> Result<Vec<(String, usize)>> {
    let title = |image: &Image| format!("image {} {}", image.format.name(), image.target);
    let mut titled: Vec<_> =
        images.iter().map(|image| title(image).trim_end().to_owned()).zip(0..).collect();
    titled.sort();
    // The order of a host link's inputs does not count either, so images alike go by their kernels.
    let runs = titled.chunk_by(|a, b| a.0 == b.0).filter(|alike| alike.len() > 1);
    let alike: BTreeSet<usize> = runs.flatten().map(|&(_, position)| position).collect();
    let names =
        images::map(alike.iter().map(|&position| &images[position]), workers, kernel_names)?;
    let names: HashMap<_, _> = alike.into_iter().zip(names).collect();
    for alike in titled.chunk_by_mut(|a, b| a.0 == b.0) {
        alike.sort_by_key(|(_, position)| names.get(position));
        for ((title, _), rank) in alike.iter_mut().zip(1..).skip(1) {
            *title += &format!(" #{rank}");
        }
    }
    Ok(titled)
}

fn kernel_names(image: &Image, bytes: &[u8]) -> Result<BTreeSet<String>> {
    Ok(ImageReport::of(image, bytes)?.kernels.into_iter().map(|kernel| kernel.name).collect())
}

pub(super) fn subjects<'a>(
    image: &Image,
    bytes: &'a [u8],
    scope: Scope,
) -> Result<Vec<Subject<'a>>> {
    if !image.format.is_elf() {
        return Ok(vec![facts::opaque(bytes)]);
    }
    facts::read(bytes, scope).map_err(|error| image.blame(error))
}
