//! The inputs of a link: as they are named, and as the files that they turn out to be.

use crate::{Diagnostic, Result};
use gpuld_formats::{FileKind, bitcode::Bitcode};
use std::borrow::Cow;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::{fmt, io};

/// The linker's only way to a file system. What it returns stays valid for the whole link.
pub trait Files: Sync {
    fn read(&self, path: &Path) -> io::Result<&[u8]>;
    fn exists(&self, path: &Path) -> bool;

    /// The absolute path that symbolic links lead to, where there is such a thing.
    fn real_path(&self, _path: &Path) -> Option<PathBuf> {
        None
    }

    /// As `read`, with an error that names the file.
    fn open(&self, path: &Path) -> Result<&[u8]> {
        Ok(self.read(path).map_err(|error| Diagnostic::io("open", path, error))?)
    }
}

#[derive(Debug, Clone)]
pub struct Input<'a> {
    pub source: Source<'a>,
    pub extraction: Extraction,
}

#[derive(Debug, Clone)]
pub enum Source<'a> {
    Bytes {
        name: String,
        bytes: &'a [u8],
    },
    Path(PathBuf),
    /// `-lNAME` or `-l:FILE`.
    Library(OsString),
    /// `-T`: a script, which is also looked for among the library paths.
    Script(PathBuf),
}

/// Whether an input's objects are linked always or on demand.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Extraction {
    /// Objects always, archive members on demand.
    #[default]
    Usual,
    /// `--whole-archive`
    Always,
    /// `--start-lib`
    OnDemand,
}

impl<'a> From<Source<'a>> for Input<'a> {
    fn from(source: Source<'a>) -> Self {
        Self { source, extraction: Extraction::Usual }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Vendor {
    Amdgpu,
    Cuda,
}

/// A plain file, or one member of an archive. It displays as `path` or `path(member)`.
#[derive(Clone)]
pub struct InputFile<'a> {
    pub path: Cow<'a, Path>,
    pub member: Option<&'a [u8]>,
    pub bytes: &'a [u8],
    pub kind: FileKind,
    /// Linked only if it defines a symbol that is needed.
    pub on_demand: bool,
    /// It was found by a search for `-l`, and not named by its path.
    pub from_library_search: bool,
}

impl fmt::Display for InputFile<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.path.display())?;
        self.member.iter().try_for_each(|member| write!(f, "({})", String::from_utf8_lossy(member)))
    }
}

impl InputFile<'_> {
    pub fn is_nvptx_bitcode(&self) -> bool {
        self.kind == FileKind::Bitcode
            && Bitcode::parse(self.bytes).is_ok_and(|bitcode| bitcode.triple.starts_with("nvptx"))
    }

    /// Names this file in an error of one of the format readers.
    pub fn blame<T>(&self, result: gpuld_formats::Result<T>) -> Result<T> {
        result.map_err(|error| Diagnostic::bad_input(self, error).into())
    }
}
