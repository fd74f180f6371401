//! Puts linked images into the container that each runtime reads.

use super::jobs::Job;
use gpuld_formats::cuda::Arch;
use gpuld_formats::offload_binary::{self, ImageKind, OffloadKind};
use gpuld_formats::{Error, Parts, bundle, fatbin};
use gpuld_linker::{Code, Diagnostic, Errors, Result};

/// The HIP runtime maps code objects from the file by pages.
const BUNDLE_ALIGN: u64 = 4096;
/// Every bundle starts with an empty entry of this name, whatever the host.
const BUNDLE_HOST: &str = "host-x86_64-unknown-linux-gnu-";

/// A job and its result.
pub type Linked<'a> = (&'a Job<'a>, &'a [u8]);

/// Offload binaries that follow each other.
#[derive(Default)]
pub struct Binaries<'a> {
    pub contents: Parts<'a>,
    /// Where each one's image starts and ends.
    pub images: Vec<[u64; 2]>,
}

pub enum Container<'a> {
    OpenMp(Binaries<'a>),
    Cuda(Parts<'a>),
    Hip(Parts<'a>),
}

impl<'a> Container<'a> {
    /// Takes a container that was made elsewhere. `language` is `openmp`, `cuda` or `hip`.
    pub fn ready_made(language: &[u8], bytes: &'a [u8]) -> gpuld_formats::Result<Self> {
        let range = |entry: offload_binary::Entry| {
            let start = entry.image.as_ptr().addr() - bytes.as_ptr().addr();
            [start as u64, (start + entry.image.len()) as u64]
        };
        match OffloadKind::from_name(language) {
            Some(OffloadKind::Cuda) => Ok(Self::Cuda(bytes.into())),
            Some(OffloadKind::Hip) => Ok(Self::Hip(bytes.into())),
            Some(OffloadKind::OpenMp) => {
                let images = offload_binary::parse(bytes)?.into_iter().map(range).collect();
                Ok(Self::OpenMp(Binaries { contents: bytes.into(), images }))
            }
            _ => Err(Error::unsupported("offload language", language.escape_ascii())),
        }
    }

    pub fn contents(&self) -> &Parts<'a> {
        match self {
            Self::OpenMp(Binaries { contents, .. })
            | Self::Cuda(contents)
            | Self::Hip(contents) => contents,
        }
    }

    /// The usual end of such a file's name.
    pub fn extension(&self) -> &'static str {
        match self {
            Self::OpenMp(_) => "offload",
            Self::Cuda(_) => "fatbin",
            Self::Hip(_) => "hipfb",
        }
    }
}

pub fn bundle<'a>(
    images: &[Linked<'a>],
    compression: Option<bundle::Compression>,
) -> Result<Parts<'a>> {
    let id = |job: &Job| format!("hip-{}--{}", job.triple.trim_end_matches('-'), job.arch);
    hip_bundle(images.iter().map(|&(job, image)| (id(job), image)), compression)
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

#[derive(Clone, Copy)]
pub struct FatbinStyle {
    pub is_compressed: bool,
    /// Tells debuggers that the cubins have debug information.
    pub is_debug: bool,
}

/// Takes each cubin's architecture, since its header cannot tell `sm_100f` from `sm_100`.
pub fn fatbin<'a>(
    cubins: impl IntoIterator<Item = (Arch, &'a [u8])>,
    style: FatbinStyle,
) -> Result<Parts<'a>> {
    let entry = |(arch, cubin)| {
        let mut image = fatbin::Image::cubin(arch, cubin)?;
        image.compression = style.is_compressed.then(|| image.usual_compression());
        image.flags |= if style.is_debug { fatbin::flags::DEBUG } else { 0 };
        Ok(image)
    };
    let entries: gpuld_formats::Result<Vec<_>> = cubins.into_iter().map(entry).collect();
    entries.and_then(fatbin::write).map_err(cannot_pack)
}

/// No input is to blame when a container cannot hold its images.
pub fn cannot_pack(error: Error) -> Errors {
    Diagnostic::error(Code::Unsupported, format!("cannot pack the device code: {error}")).into()
}

/// libomptarget needs only the ELF files. The offload binaries around them are for tools.
pub fn offload_binaries<'a>(images: &[Linked<'a>]) -> Binaries<'a> {
    let mut binaries = Binaries::default();
    for &(job, image) in images {
        let entry = offload_binary::Entry {
            image_kind: ImageKind::OBJECT,
            offload_kind: OffloadKind::OpenMp,
            flags: 0,
            strings: vec![(b"triple", job.triple.as_bytes()), (b"arch", job.arch.as_bytes())],
            image,
        };
        let start = binaries.contents.size() + entry.image_offset();
        binaries.images.push([start, start + image.len() as u64]);
        binaries.contents.append(entry.write());
        binaries.contents.align(offload_binary::ALIGN);
    }
    binaries
}
