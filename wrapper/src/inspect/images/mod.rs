//! The device images of a file, and the user's choice among them.

mod search;

use crate::offload::with_producer;
use crate::sys::Disk;
use gpuld_formats::{Error, FileKind, fatbin};
use gpuld_linker::{Code, Diagnostic, Errors, Result};
use serde::Serialize;
use std::borrow::Cow;
use std::ops::Range;
use std::path::Path;

/// How many images an error lists.
const MAX_LISTED: usize = 16;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(into = "&str")]
pub enum Format {
    Amdgpu,
    Cubin,
    /// ELF for a CPU that serves as the device.
    Elf,
    Bitcode,
    Ptx,
    LtoIr,
    TileIr,
    Spirv,
    Unknown,
}

impl Format {
    pub fn name(self) -> &'static str {
        ["amdgpu", "cubin", "elf", "bitcode", "ptx", "lto-ir", "tile-ir", "spirv", "unknown"]
            [self as usize]
    }

    pub fn extension(self) -> &'static str {
        ["hsaco", "cubin", "elf", "bc", "ptx", "ltoir", "tilebc", "spv", "bin"][self as usize]
    }

    pub fn is_elf(self) -> bool {
        self <= Self::Elf
    }
}

impl From<Format> for &str {
    fn from(format: Format) -> Self {
        format.name()
    }
}

pub struct Image<'a> {
    /// Its place among the file's images, from 0.
    pub index: usize,
    pub format: Format,
    /// Such as `gfx90a:xnack+` or `sm_80`; empty if nothing says.
    pub target: String,
    /// The archive members and sections that lead to the image, outermost first.
    pub path: Vec<String>,
    /// What its container calls it, such as a bundle entry's ID; empty if there is no container.
    label: String,
    /// Where the file holds it, or the compressed data that it is a part of.
    pub stored: Option<Range<u64>>,
    /// Whether the bytes at `stored` are other than the image's.
    pub is_compressed: bool,
    file: &'a Path,
    /// The archive member or the file that holds it.
    object: &'a [u8],
    payload: Payload<'a>,
}

#[derive(Clone, Copy)]
enum Payload<'a> {
    Plain(&'a [u8]),
    /// Expanded on demand, since a library may hold gigabytes of these.
    Fatbin(fatbin::Entry<'a>),
}

impl<'a> Image<'a> {
    pub fn bytes(&self) -> Result<Cow<'a, [u8]>> {
        match self.payload {
            Payload::Plain(bytes) => Ok(bytes.into()),
            Payload::Fatbin(entry) => entry.contents().map_err(|error| self.blame(error)),
        }
    }

    /// Whether the image is the whole file.
    pub fn is_bare(&self) -> bool {
        self.path.is_empty() && self.label.is_empty()
    }

    /// Such as `image 2: cubin sm_80 in a.o: __nv_relfatbin`.
    pub fn describe(&self) -> String {
        let Self { index, format, target, .. } = self;
        let text = format!("image {index}: {} {target}", format.name()).trim_end().to_owned();
        if self.path.is_empty() { text } else { format!("{text} in {}", self.path.join(": ")) }
    }

    /// A warning if its format is unknown, so that it can only be listed, copied and compared as bytes.
    fn warning(&self) -> Option<Diagnostic> {
        let kind = match self.payload {
            _ if self.format != Format::Unknown => return None,
            Payload::Fatbin(entry) => {
                format!("is a fatbin entry of the unknown kind {:#x}", entry.kind.0)
            }
            Payload::Plain(_) => "has an unknown format".into(),
        };
        let message = format!("{}: {} {kind}", self.file.display(), self.describe());
        let warning =
            Diagnostic::warning(Code::Unsupported, message).note("it is taken as plain bytes");
        Some(with_producer(warning, self.object))
    }

    /// An error in the image's contents.
    pub fn blame(&self, error: Error) -> Errors {
        let label = Some(self.label.clone()).filter(|label| !label.is_empty());
        blame(self.file, &[&self.path, label.as_slice()].concat(), self.object, error)
    }
}

fn blame(file: &Path, path: &[String], object: &[u8], error: Error) -> Errors {
    let name = path.iter().fold(file.display().to_string(), |name, step| format!("{name}({step})"));
    with_producer(Diagnostic::bad_input(name, error), object).into()
}

/// The images in the order of the file. A file of an unknown format that holds none is an error.
pub fn find<'a>(file: &'a Path, whole: &'a [u8], disk: &'a Disk) -> Result<Vec<Image<'a>>> {
    let images = search::run(file, whole, disk)?;
    if images.is_empty() && FileKind::of(whole) == FileKind::Other {
        let message =
            format!("{}: the format is unknown, and no device code is in it", file.display());
        return Err(Diagnostic::error(Code::BadInput, message).file(file.display()).into());
    }
    Ok(images)
}

/// As [`find`], for a command that has nothing to do without an image.
pub fn require<'a>(file: &'a Path, disk: &'a Disk) -> Result<Vec<Image<'a>>> {
    let images = find(file, disk.open(file)?, disk)?;
    if images.is_empty() {
        let message = format!("{} holds no device code", file.display());
        return Err(Diagnostic::error(Code::BadInput, message).file(file.display()).into());
    }
    Ok(images)
}

/// A warning for the first image of an unknown format; a library may have thousands.
pub fn warnings(images: &[Image]) -> Vec<Diagnostic> {
    Vec::from_iter(images.iter().find_map(Image::warning))
}

/// Which of a file's images a command works on.
#[derive(Default)]
pub struct Choice {
    /// An [`Image::index`].
    pub image: Option<usize>,
    /// A target, or a processor.
    pub arch: Option<String>,
}

impl Choice {
    pub fn is_made(&self) -> bool {
        self.image.is_some() || self.arch.is_some()
    }

    pub fn apply<'a>(&self, file: &Path, images: Vec<Image<'a>>) -> Result<Vec<Image<'a>>> {
        let (chosen, others): (Vec<_>, Vec<_>) =
            images.into_iter().partition(|image| self.admits(image));
        if chosen.is_empty() && self.is_made() {
            let message = format!("{} has no such image", file.display());
            let listed = others.iter().take(MAX_LISTED).map(Image::describe);
            let error =
                listed.fold(Diagnostic::error(Code::TargetMismatch, message), Diagnostic::note);
            return Err(error.help("gpuld inspect lists the images").into());
        }
        Ok(chosen)
    }

    /// A processor stands for all its target IDs.
    fn admits(&self, image: &Image) -> bool {
        let is_for =
            |arch: &str| image.target == arch || image.target.split(':').next() == Some(arch);
        self.image.is_none_or(|index| index == image.index)
            && self.arch.as_deref().is_none_or(is_for)
    }
}
