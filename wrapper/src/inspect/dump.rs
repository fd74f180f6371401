//! The canonical text of a file's device code.

use super::facts::{self, Scope, Subject};
use super::images::Image;
use super::report::ImageReport;
use gpuld_linker::Result;
use std::collections::{BTreeSet, HashMap};

pub fn text(images: &[Image], scope: Scope) -> Result<String> {
    let mut text = format!("gpuld dump {}\n", facts::VERSION);
    for (title, image) in titled(images)? {
        if !image.is_bare() {
            text += &format!("\n{title}\n");
        }
        text.extend(subjects(image, &image.bytes()?, scope)?.iter().map(Subject::to_string));
    }
    Ok(text)
}

/// The images in canonical order, each under a title that is its own and is the same in any file
/// that is equal. How the images are packed and compressed does not count.
pub(super) fn titled<'i, 'a>(images: &'i [Image<'a>]) -> Result<Vec<(String, &'i Image<'a>)>> {
    let title = |image: &Image| format!("image {} {}", image.format.name(), image.target);
    let mut titled: Vec<_> =
        images.iter().map(|image| (title(image).trim_end().to_owned(), image)).collect();
    titled.sort_by(|a, b| a.0.cmp(&b.0));
    for alike in titled.chunk_by_mut(|a, b| a.0 == b.0).filter(|alike| alike.len() > 1) {
        // The order of a host link's inputs does not count either.
        let names = alike.iter().map(|(_, image)| Ok((image.index, kernel_names(image)?)));
        let names = names.collect::<Result<HashMap<_, _>>>()?;
        alike.sort_by_key(|(_, image)| &names[&image.index]);
        for ((title, _), rank) in alike.iter_mut().zip(1..).skip(1) {
            *title += &format!(" #{rank}");
        }
    }
    Ok(titled)
}

fn kernel_names(image: &Image) -> Result<BTreeSet<String>> {
    Ok(ImageReport::of(image)?.kernels.into_iter().map(|kernel| kernel.name).collect())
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
