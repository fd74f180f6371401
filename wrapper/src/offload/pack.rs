//! Puts linked images into the container that each runtime reads.

use super::jobs::Job;
use super::target::{Language, Target};
use gpuld_formats::cuda::Arch;
use gpuld_formats::offload_binary::{self, ImageKind, OffloadKind};
use gpuld_formats::{Error, Parts, bundle, fatbin};
use gpuld_linker::base::workers::Workers;
use gpuld_linker::{Code, Diagnostic, Errors, Result};
use std::num::NonZeroUsize;

/// The HIP runtime maps code objects from the file by pages.
const BUNDLE_ALIGN: u64 = 4096;
/// Every bundle starts with an empty entry of this name, whatever the host.
const BUNDLE_HOST: &str = "host-x86_64-unknown-linux-gnu-";

/// The linked images that one runtime gets.
pub struct Container<'a> {
    pub language: Language,
    pub contents: Parts<'a>,
    /// For OpenMP, where each image starts and ends. The offload binaries around them are for tools.
    pub images: Vec<[u64; 2]>,
}

impl<'a> Container<'a> {
    /// Takes each job with its result.
    pub fn pack(
        language: Language,
        linked: impl Iterator<Item = (&'a Job<'a>, &'a [u8])>,
        compression: Option<bundle::Compression>,
    ) -> Result<Self> {
        let mut images = Vec::new();
        let contents = match language {
            Language::OpenMp => offload_binaries(linked, &mut images),
            Language::Cuda => {
                let cubins = linked.filter_map(|(job, cubin)| match job.target {
                    Target::Nvptx(arch) => Some((arch?, cubin)),
                    _ => None,
                });
                // By now the jobserver has its tokens back.
                let (is_compressed, threads) = (compression.is_some(), Some(NonZeroUsize::MIN));
                fatbin(cubins, FatbinStyle { is_compressed, threads, ..Default::default() })?
            }
            Language::Hip => {
                let id = |job: &Job| {
                    let id = format!("hip-{}--{}", job.triple.trim_end_matches('-'), job.arch);
                    bundle::EntryId::parse(&id).to_string()
                };
                hip_bundle(linked.map(|(job, image)| (id(job), image)), compression)?
            }
        };
        Ok(Self { language, contents, images })
    }

    /// Takes a container that was made elsewhere. `language` is `openmp`, `cuda` or `hip`.
    pub fn ready_made(language: &[u8], bytes: &'a [u8]) -> gpuld_formats::Result<Self> {
        let unknown = || Error::unsupported("offload language", language.escape_ascii());
        let language = Language::of(OffloadKind::from_name(language).ok_or_else(unknown)?)?;
        let binaries = if language == Language::OpenMp { bytes } else { &[] };
        let images = offload_binary::parse(binaries)?.into_iter().map(|entry| {
            let start = entry.image.as_ptr().addr() - bytes.as_ptr().addr();
            [start as u64, (start + entry.image.len()) as u64]
        });
        Ok(Self { language, contents: bytes.into(), images: images.collect() })
    }

    /// The usual end of such a file's name.
    pub fn extension(&self) -> &'static str {
        ["offload", "fatbin", "hipfb"][self.language as usize]
    }
}

/// Takes each image with its entry's ID.
pub fn hip_bundle<'a>(
    images: impl Iterator<Item = (String, &'a [u8])>,
    compression: Option<bundle::Compression>,
) -> Result<Parts<'a>> {
    let mut entries = vec![(BUNDLE_HOST.to_owned(), &[][..])];
    entries.extend(images);
    let plain = bundle::write(&entries, BUNDLE_ALIGN);
    match compression {
        Some(how) => bundle::compress(&plain, how).map_err(cannot_pack),
        None => Ok(plain),
    }
}

/// How to compress HIP's bundle. With any value, CUDA's cubins are compressed too.
#[derive(Clone, Copy)]
pub struct Compression {
    /// Without one, it is the newest that the objects' own runtime reads.
    pub version: Option<u16>,
    pub level: i32,
}

#[derive(Clone, Copy, Default)]
pub struct FatbinStyle {
    pub is_compressed: bool,
    /// In place of the usual one for each cubin.
    pub method: Option<fatbin::Compression>,
    /// Like cubins are compressed together.
    pub is_concatenated: bool,
    /// Tells debuggers that the cubins have debug information.
    pub is_debug: bool,
    /// For the compression; `None` means one for each core.
    pub threads: Option<NonZeroUsize>,
}

/// Takes each cubin's architecture, since its header cannot tell `sm_100f` from `sm_100`.
pub fn fatbin<'a>(
    cubins: impl IntoIterator<Item = (Arch, &'a [u8])>,
    style: FatbinStyle,
) -> Result<Parts<'a>> {
    let method = |usual| style.method.unwrap_or(usual);
    let entry = |(arch, cubin)| {
        let mut image = fatbin::Image::cubin(arch, cubin)?;
        image.compression = style.is_compressed.then(|| method(image.usual_compression()));
        image.flags |= if style.is_debug { fatbin::flags::DEBUG } else { 0 };
        Ok(image)
    };
    let entries: gpuld_formats::Result<Vec<_>> = cubins.into_iter().map(entry).collect();
    let mut entries = entries.map_err(cannot_pack)?;
    if style.is_concatenated {
        entries = fatbin::concatenate(entries, method).map_err(cannot_pack)?;
    }
    write_fatbin(entries, style.threads)
}

/// Compresses the images side by side. Threads that are left over share the work on large images.
pub fn write_fatbin(images: Vec<fatbin::Image>, threads: Option<NonZeroUsize>) -> Result<Parts> {
    let compressed = images.iter().filter(|image| image.compression.is_some());
    let total_size: usize = compressed.map(fatbin::Image::size).sum();
    let workers = Workers::new(threads);
    workers.expect(total_size);
    let entries = workers.map_owned(images, |image| {
        let share = (workers.count() * image.size()).div_ceil(total_size.max(1));
        image.write(share)
    });
    let entries: gpuld_formats::Result<Vec<_>> = entries.into_iter().collect();
    entries.map(fatbin::join).map_err(cannot_pack)
}

/// No input is to blame when a container cannot hold its images.
pub fn cannot_pack(error: Error) -> Errors {
    Diagnostic::error(Code::Unsupported, format!("cannot pack the device code: {error}")).into()
}

fn offload_binaries<'a>(
    linked: impl Iterator<Item = (&'a Job<'a>, &'a [u8])>,
    ranges: &mut Vec<[u64; 2]>,
) -> Parts<'a> {
    let mut binaries = Parts::default();
    for (job, image) in linked {
        let entry = offload_binary::Entry {
            image_kind: ImageKind::OBJECT,
            offload_kind: OffloadKind::OpenMp,
            flags: 0,
            strings: vec![(b"triple", job.triple.as_bytes()), (b"arch", job.arch.as_bytes())],
            image,
        };
        let start = binaries.size() + entry.image_offset();
        ranges.push([start, start + image.len() as u64]);
        binaries.append(entry.write());
    }
    binaries
}
