//! An input of the container commands, with the name that messages call it by.

use crate::files::Disk;
use gpuld_formats::{Error, FileKind, archive};
use gpuld_linker::{Diagnostic, Errors, Result};
use std::ffi::OsStr;
use std::fmt;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

#[derive(Clone, Copy)]
pub struct InputFile<'a> {
    /// As the user wrote it, or as the archive has it.
    pub path: &'a Path,
    pub bytes: &'a [u8],
    archive: Option<&'a Path>,
}

impl<'a> InputFile<'a> {
    /// As in all of LLVM's tools, `-` is the standard input.
    pub fn open(path: &'a Path, disk: &'a Disk) -> Result<Self> {
        let bytes =
            disk.open(if path == Path::new("-") { Path::new("/dev/stdin") } else { path })?;
        Ok(Self { path, bytes, archive: None })
    }

    pub fn kind(&self) -> FileKind {
        FileKind::of(self.bytes)
    }

    /// The members of this archive, thin or not.
    pub fn members(&self, disk: &'a Disk) -> Result<Vec<Self>> {
        let open = |member: archive::Member<'a>| {
            let path = Path::new(OsStr::from_bytes(member.name));
            let bytes =
                member.bytes.map_or_else(|| disk.open(&self.path.with_file_name(path)), Ok)?;
            Ok(Self { path, bytes, archive: Some(self.path) })
        };
        archive::members(self.bytes).map_err(self.blame())?.into_iter().map(open).collect()
    }

    /// The members if this is an archive, and else the file itself.
    pub fn objects(&self, disk: &'a Disk) -> Result<Vec<Self>> {
        if self.kind() == FileKind::Archive { self.members(disk) } else { Ok(vec![*self]) }
    }

    /// For `map_err`: gives a reader's error this file's name.
    pub fn blame(self) -> impl Fn(Error) -> Errors {
        move |error| Diagnostic::bad_input(self, error).into()
    }
}

impl fmt::Display for InputFile<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.archive {
            Some(archive) => write!(f, "{}({})", archive.display(), self.path.display()),
            None => self.path.display().fmt(f),
        }
    }
}
