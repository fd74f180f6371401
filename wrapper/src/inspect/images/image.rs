//! One device image, as a search has found it.

use super::payload::Payload;
use crate::offload::with_producer;
use gpuld_formats::Error;
use gpuld_linker::{Code, Diagnostic, Errors};
use serde::Serialize;
use std::ops::Range;
use std::path::Path;

/// The kind of code in an image.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(into = "&str")]
#[non_exhaustive]
pub enum Format {
    /// An AMDGPU code object, or a relocatable object.
    Amdgpu,
    /// NVIDIA's machine code.
    Cubin,
    /// ELF for a CPU that serves as the device.
    Elf,
    /// LLVM bitcode.
    Bitcode,
    /// NVIDIA's virtual instructions, as text.
    Ptx,
    /// NVIDIA's private form for link-time optimisation.
    LtoIr,
    /// The bytecode of CUDA Tile.
    TileIr,
    /// SPIR-V.
    Spirv,
    /// An entry of a container that is none of these.
    Unknown,
}

impl Format {
    /// As the text and the JSON spell it, such as `lto-ir`.
    pub fn name(self) -> &'static str {
        ["amdgpu", "cubin", "elf", "bitcode", "ptx", "lto-ir", "tile-ir", "spirv", "unknown"]
            [self as usize]
    }

    pub(crate) fn extension(self) -> &'static str {
        ["hsaco", "cubin", "elf", "bc", "ptx", "ltoir", "tilebc", "spv", "bin"][self as usize]
    }

    pub(crate) fn is_elf(self) -> bool {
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
    /// The members and sections that lead to the image, outermost first.
    pub path: Vec<String>,
    /// What its container calls it, such as a bundle entry's ID; empty if there is no container.
    pub(super) label: String,
    /// Where the file holds it, or the compressed data that it is a part of.
    pub stored: Option<Range<u64>>,
    /// The bytes that it takes in the file. Images that are compressed together share theirs by size.
    pub stored_size: u64,
    /// What its container says that it expands to.
    pub(super) size: u64,
    /// Whether the bytes at `stored` are other than the image's.
    pub is_compressed: bool,
    pub file: &'a Path,
    /// The archive member or the file that holds it.
    pub(super) object: &'a [u8],
    pub(super) payload: Payload<'a>,
}

impl Image<'_> {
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
    pub(super) fn warning(&self) -> Option<Diagnostic> {
        let kind = match self.payload {
            _ if self.format != Format::Unknown => return None,
            Payload::Fatbin(entry) => {
                format!("is a fatbin entry of the unknown kind {:#x}", entry.kind.0)
            }
            _ => "has an unknown format".into(),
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

pub fn blame(file: &Path, path: &[String], object: &[u8], error: Error) -> Errors {
    let name = path.iter().fold(file.display().to_string(), |name, step| format!("{name}({step})"));
    with_producer(Diagnostic::bad_input(name, error), object).into()
}
