//! Clang's containers: bundles, offload binaries, and the sections of its old driver's objects.

use super::gpus::{AmdDevice, Fit, Target, cubin_fit, source_fit};
use super::run::{Notes, Result, Run, confirm};
use super::savings::{Cause, Savings};
use crate::flags::slim::Gpu;
use gpuld_formats::bundle::{self, EntryId, Packing};
use gpuld_formats::compress::Effort;
use gpuld_formats::elf::Elf;
use gpuld_formats::elf::shrink::without_debug_info;
use gpuld_formats::fatbin::Compression;
use gpuld_formats::{FileKind, Parts, offload_binary, ptx};
use std::borrow::Cow;

/// The HIP runtime maps the code objects of a plain bundle from the file, by pages.
pub const PAGE: u64 = 4096;

/// An image, and what it is for.
#[derive(Clone, Copy)]
pub struct Image<'a> {
    target: Target<'a>,
    bytes: &'a [u8],
}

impl<'a> Image<'a> {
    fn of_bundle(entry: &bundle::Entry<'a>) -> Self {
        Self { target: Target::named(EntryId::parse(entry.id).target_id), bytes: entry.image }
    }

    pub fn of_binary(entry: &offload_binary::Entry<'a>, is_linked: bool) -> Self {
        // OpenMP's runtime compiles bitcode for whichever GPU it finds.
        let is_for_any = is_linked && FileKind::of(entry.image) == FileKind::Bitcode;
        let target = if is_for_any { Target::Other } else { Target::named(entry.arch()) };
        Self { target, bytes: entry.image }
    }

    fn runs_on(&self, gpu: &Gpu) -> bool {
        match (self.target, gpu) {
            (Target::Amd(code), Gpu::Amd(gpu)) => {
                AmdDevice::all(gpu).any(|device| device.rank(code).is_some())
            }
            (Target::Nvidia(code), &Gpu::Nvidia(gpu)) => match FileKind::of(self.bytes) {
                FileKind::Cubin => cubin_fit(code, gpu) != Fit::No,
                _ => cubin_fit(code, gpu).max(source_fit(code, gpu)) != Fit::No,
            },
            _ => false,
        }
    }

    fn shares_vendor(&self, gpu: &Gpu) -> bool {
        matches!(
            (self.target, gpu),
            (Target::Amd(_), Gpu::Amd(_)) | (Target::Nvidia(_), Gpu::Nvidia(_))
        )
    }

    /// Code stays if a listed GPU can run it, or if none of its vendor is listed.
    fn stays(&self, run: Run) -> bool {
        let gpus = || run.options.arch.iter().filter(|gpu| self.shares_vendor(gpu));
        gpus().next().is_none() || gpus().any(|gpu| self.runs_on(gpu))
    }

    /// Only finished images lose their debug information, since lld follows its symbols.
    fn stripped(&self, run: Run) -> Result<Option<Vec<u8>>> {
        let is_elf = matches!(FileKind::of(self.bytes), FileKind::AmdgpuElf | FileKind::Cubin);
        if !run.options.drop_debug || !is_elf {
            return Ok(None);
        }
        let is_linked = Elf::parse(self.bytes)?.header().e_type != object::elf::ET_REL;
        Ok(if is_linked { without_debug_info(self.bytes)? } else { None })
    }
}

/// Warns of the listed GPUs that none of these images serves, though their vendor has some. An
/// empty image is what an earlier run has left of one.
pub fn check_served(images: &[Image], run: Run, notes: &mut Notes) {
    let is_unserved = |gpu: &&Gpu| {
        images.iter().any(|image| image.shares_vendor(gpu))
            && !images.iter().any(|image| !image.bytes.is_empty() && image.runs_on(gpu))
    };
    notes.lacks(run.options.arch.iter().filter(is_unserved).cloned());
    for image in images {
        notes.has_amd_code |= matches!(image.target, Target::Amd(_));
        notes.has_nvidia_code |= matches!(image.target, Target::Nvidia(_));
    }
}

/// For each entry of a bundle, whether it stays. HIP's runtime takes only the best one for a device.
fn choose(entries: &[bundle::Entry], run: Run, notes: &mut Notes) -> Vec<bool> {
    let images = Vec::from_iter(entries.iter().map(Image::of_bundle));
    check_served(&images, run, notes);
    let rank = |entry: &bundle::Entry, device: &AmdDevice| {
        let id = Some(EntryId::parse(entry.id)).filter(EntryId::is_hip)?;
        device.rank(id.target_id)
    };
    let best_ranks = Vec::from_iter(run.amd_gpus().flat_map(AmdDevice::all).filter_map(|device| {
        let best = entries.iter().filter_map(|entry| rank(entry, &device)).min()?;
        Some((device, best))
    }));
    let stays = |(entry, image): (&bundle::Entry, &Image)| {
        let is_ranked = best_ranks.iter().any(|(device, _)| rank(entry, device).is_some());
        let is_best = best_ranks.iter().any(|(device, best)| rank(entry, device) == Some(*best));
        if is_ranked { is_best } else { image.stays(run) }
    };
    entries.iter().zip(&images).map(stays).collect()
}

/// The new bundle, or `None` if nothing changes. A compressed one keeps its version and method.
pub fn bundle<'a>(bytes: &'a [u8], run: Run, notes: &mut Notes) -> Result<Option<Parts<'a>>> {
    let old = Packing::of(bytes)?;
    let effort =
        if let Some(Compression::Zstd(effort)) = run.compression() { Some(effort) } else { None };
    let forced = Some(old.unwrap_or_default().with_zstd()).filter(|_| run.options.force_zstd);
    let Some(packing) = forced.filter(|_| effort.is_some()).or(old) else {
        notes.is_zstd_withheld = true;
        let mut removed = Savings::default();
        let thinned = thin_out(bytes, run, &mut removed, notes)?;
        let thinned = thinned.filter(|thinned| thinned.size() < bytes.len() as u64);
        if thinned.is_some() {
            notes.savings.merge(&removed);
        }
        return Ok(thinned);
    };

    let size = old.map_or(bytes.len() as u64, |old| old.expanded_size);
    run.compressing(effort.unwrap_or(Effort::Balance), size, |threads| {
        let (expanded, mut removed) = (bundle::expand(bytes)?, Savings::default());
        let thinned = thin_out(&expanded, run, &mut removed, notes)?;
        if thinned.is_none() && effort.is_none() {
            return Ok(None);
        }
        let plain = thinned.unwrap_or(Parts::from(&*expanded));
        let written = packing.compress(&plain, effort.unwrap_or(Effort::Balance), threads)?.join();
        drop(plain);
        drop(expanded);
        if written.len() >= bytes.len() {
            return Ok(None);
        }
        // The header has a hash of the plain bundle, which this checks.
        confirm(bundle::expand(&written).is_ok(), "a compressed bundle")?;
        notes.savings.merge(&removed.as_stored(size, bytes.len() as u64, written.len() as u64));
        Ok(Some(written.into()))
    })
}

/// A plain bundle without the entries and the debug information that go; `None` if it has neither.
fn thin_out<'a>(
    plain: &'a [u8],
    run: Run,
    removed: &mut Savings,
    notes: &mut Notes,
) -> Result<Option<Parts<'a>>> {
    // Text files are compressed in the same way.
    if FileKind::of(plain) != FileKind::Bundle {
        return Ok(None);
    }
    let entries = bundle::parse(plain)?;
    let mut kept = Vec::new();
    for (entry, stays) in entries.iter().zip(choose(&entries, run, notes)) {
        if !stays {
            removed.add(Cause::OtherGpus, entry.image.len() as u64);
            continue;
        }
        let image =
            Image::of_bundle(entry).stripped(run)?.map_or(Cow::from(entry.image), Cow::from);
        removed.add(Cause::DebugInfo, (entry.image.len() - image.len()) as u64);
        kept.push((entry.id, image));
    }
    // The images keep the alignment that they all have.
    let offsets = entries.iter().map(|entry| entry.image.as_ptr().addr() - plain.as_ptr().addr());
    let align = 1 << offsets.fold(PAGE, |bits, offset| bits | offset as u64).trailing_zeros();
    Ok((removed.total() != 0).then(|| bundle::write_owned(kept, align)))
}

/// The new offload binary, or `None` if nothing changes. OpenMP's runtime has a table of a linked
/// file's images, so there an image that goes is left as an empty one, which the runtime passes over.
pub fn binary<'a>(
    bytes: &'a [u8],
    is_linked: bool,
    run: Run,
    notes: &mut Notes,
) -> Result<Option<Parts<'a>>> {
    let entries = offload_binary::parse(bytes)?;
    let [entry] = &entries[..] else {
        let goes = |entry| !Image::of_binary(entry, is_linked).stays(run);
        if run.options.drop_debug || entries.iter().any(goes) {
            notes.warn("the offload binary stays as it is, since it has several images");
        }
        return Ok(None);
    };
    let image = Image::of_binary(entry, is_linked);
    let may_hold_ptx = ptx::is_ptx(entry.image) || FileKind::of(entry.image) == FileKind::Fatbin;
    if run.options.drop_ptx && may_hold_ptx && image.stays(run) {
        notes.warn("--drop-ptx does not apply to the image of an offload binary");
    }
    let with_image =
        |image: &[u8]| offload_binary::Entry { image, ..entry.clone() }.write().join().to_vec();
    let (written, cause) = match (image.stays(run), is_linked) {
        (false, false) => (Vec::new(), Cause::OtherGpus),
        (false, true) => (with_image(&[]), Cause::OtherGpus),
        (true, _) => match image.stripped(run)? {
            Some(stripped) => (with_image(&stripped), Cause::DebugInfo),
            None => return Ok(None),
        },
    };
    let saved = bytes.len().saturating_sub(written.len());
    notes.savings.add(cause, saved as u64);
    Ok((saved != 0).then(|| written.into()))
}

/// An object of the old driver without the sections for other GPUs; `None` if it has none.
pub fn bundled_object(file: &Elf, run: Run, notes: &mut Notes) -> Result<Option<Vec<u8>>> {
    let entries = bundle::sections::parse(file)?;
    let images = Vec::from_iter(entries.iter().map(Image::of_bundle));
    check_served(&images, run, notes);
    let mut kept = Vec::new();
    for (entry, image) in entries.iter().zip(images) {
        match image.stays(run) {
            true => kept.push((entry.id, entry.image)),
            false => notes.savings.add(Cause::OtherGpus, entry.image.len() as u64),
        }
    }
    if kept.len() == entries.len() {
        return Ok(None);
    }
    let written = bundle::sections::write(file, &kept)?.join().into_owned();
    let read_back = bundle::sections::parse(&Elf::parse(&written)?)?;
    confirm(read_back.iter().map(|entry| (entry.id, entry.image)).eq(kept), "a bundled image")?;
    Ok(Some(written))
}
