//! Gives out the bytes of images, with few of them expanded at any time.

use super::image::Image;
use super::payload::Payload;
use super::search::Search;
use gpuld_linker::Result;
use gpuld_linker::base::workers::Workers;
use std::borrow::Cow;
use std::sync::Arc;

/// How many bytes may be expanded at once, however many threads there are. A larger container or
/// image is expanded alone.
const MAX_EXPANDED: u64 = 128 << 20;

/// An image, and where its bytes are. Within a pack that has been opened, that is no longer the
/// image's own payload.
type Item<'i> = (&'i Image<'i>, &'i Payload<'i>);

type Work<'w, R> = &'w (dyn Fn(&Image, &[u8]) -> Result<R> + Sync);

/// Runs `work` on each image and its bytes. Neighbours that were compressed together are expanded
/// once. The results are in the order of the images, and the error is the first in that order.
pub fn map<'i, R: Send>(
    images: impl IntoIterator<Item = &'i Image<'i>>,
    workers: &Workers,
    work: impl Fn(&Image, &[u8]) -> Result<R> + Sync,
) -> Result<Vec<R>> {
    let items = Vec::from_iter(images.into_iter().map(|image| (image, &image.payload)));
    workers.expect(items.iter().map(|(image, _)| image.stored_size as usize).sum());
    in_batches(&items, workers, &work)
}

/// The bytes of one image. For many, [`map`] is faster.
pub fn bytes<'a>(image: &Image<'a>) -> Result<Cow<'a, [u8]>> {
    contents(image, &image.payload)
}

fn contents<'p>(image: &Image, payload: &Payload<'p>) -> Result<Cow<'p, [u8]>> {
    match payload {
        Payload::Plain(bytes) => Ok(Cow::Borrowed(bytes)),
        Payload::Fatbin(entry) => entry.contents().map_err(|error| image.blame(error)),
        Payload::Packed { pack, position, .. } => Search::inside(image.file, pack, |inner| {
            Ok(contents(image, &inner.images[*position].payload)?.into_owned().into())
        }),
    }
}

fn in_batches<R: Send>(items: &[Item], workers: &Workers, work: Work<R>) -> Result<Vec<R>> {
    let groups = Vec::from_iter(items.chunk_by(|first, second| share_a_pack(first.1, second.1)));
    let (mut results, mut rest) = (Vec::with_capacity(items.len()), &groups[..]);
    while !rest.is_empty() {
        let mut expanded = 0u64;
        let fits = |group: &&&[Item]| {
            expanded = expanded.saturating_add(expanded_size(group[0].1));
            expanded <= MAX_EXPANDED
        };
        let (batch, later) = rest.split_at(rest.iter().take_while(fits).count().max(1));
        for done in workers.map(batch, |group| in_group(group, workers, work)) {
            results.extend(done?);
        }
        rest = later;
    }
    Ok(results)
}

/// A group is one image, or several of one pack.
fn in_group<R: Send>(group: &[Item], workers: &Workers, work: Work<R>) -> Result<Vec<R>> {
    let (image, payload) = group[0];
    let Payload::Packed { pack, .. } = payload else {
        return Ok(vec![work(image, &contents(image, payload)?)?]);
    };
    Search::inside(image.file, pack, |inner| {
        let opened = group.iter().map(|&(image, payload)| match payload {
            Payload::Packed { position, .. } => (image, &inner.images[*position].payload),
            _ => (image, payload),
        });
        in_batches(&Vec::from_iter(opened), workers, work)
    })
}

fn share_a_pack<'p>(first: &Payload<'p>, second: &Payload<'p>) -> bool {
    matches!((first, second), (Payload::Packed { pack, .. }, Payload::Packed { pack: other, .. })
        if Arc::ptr_eq(pack, other))
}

fn expanded_size(payload: &Payload) -> u64 {
    match payload {
        Payload::Fatbin(entry) if entry.compression().is_some() => {
            entry.shared.map_or(entry.size, |shared| shared.total_size)
        }
        Payload::Packed { total_size, .. } => *total_size,
        _ => 0,
    }
}
