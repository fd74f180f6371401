//! From the inputs as they were named to a flat list of files, with archives opened.

use crate::workers::Workers;
use crate::{Code, Diagnostic, Errors, Options, Result};
use gpuld_formats::{FileKind, archive};
use std::borrow::Cow;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::{fmt, io};

/// The linker's only way to a file system. What it returns stays valid for the whole link.
pub trait Files: Sync {
    fn read(&self, path: &Path) -> io::Result<&[u8]>;
    fn exists(&self, path: &Path) -> bool;
}

/// For links that are all in memory.
pub struct NoFiles;

impl Files for NoFiles {
    fn read(&self, _: &Path) -> io::Result<&[u8]> {
        Err(io::Error::new(io::ErrorKind::Unsupported, "this link has no access to files"))
    }

    fn exists(&self, _: &Path) -> bool {
        false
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
}

impl fmt::Display for InputFile<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.path.display())?;
        self.member.iter().try_for_each(|member| write!(f, "({})", String::from_utf8_lossy(member)))
    }
}

impl InputFile<'_> {
    /// Names this file in an error of one of the format readers.
    pub fn blame<T>(&self, result: gpuld_formats::Result<T>) -> Result<T> {
        result.map_err(|error| Diagnostic::bad_input(self, error).into())
    }
}

pub struct Loaded<'a> {
    pub vendor: Vendor,
    pub files: Vec<InputFile<'a>>,
    /// `-l` names that were not found. That is an error for lld, and not for nvlink.
    pub missing_libraries: Vec<OsString>,
}

pub fn load<'a>(
    inputs: &'a [Input<'a>],
    options: &Options,
    files: &'a dyn Files,
    workers: &Workers,
) -> Result<Loaded<'a>> {
    let _span = workers.span("load");
    let mut loaded =
        Loaded { vendor: Vendor::Amdgpu, files: Vec::new(), missing_libraries: Vec::new() };
    let mut errors = Errors::default();
    for input in inputs {
        let path = match &input.source {
            Source::Bytes { name, bytes } => {
                let opened = open(Path::new(name).into(), bytes, input.extraction, files);
                loaded.files.extend(errors.keep(opened).into_iter().flatten());
                continue;
            }
            Source::Path(path) | Source::Script(path) => Cow::from(path),
            Source::Library(name) => match find_library(name, &options.library_paths, files) {
                Some(path) => path.into(),
                None => {
                    loaded.missing_libraries.push(name.clone());
                    continue;
                }
            },
        };
        let opened =
            read(&path, files).and_then(|bytes| open(path, bytes, input.extraction, files));
        loaded.files.extend(errors.keep(opened).into_iter().flatten());
    }
    errors.check()?;
    workers.expect(loaded.files.iter().map(|file| file.bytes.len()).sum());
    loaded.vendor = vendor(&loaded.files, options)?;
    Ok(loaded)
}

fn read<'a>(path: &Path, files: &'a dyn Files) -> Result<&'a [u8]> {
    Ok(files.read(path).map_err(|error| Diagnostic::io("open", path, error))?)
}

/// The file itself, or its members if it is an archive.
pub fn open<'a>(
    path: Cow<'a, Path>,
    bytes: &'a [u8],
    extraction: Extraction,
    files: &'a dyn Files,
) -> Result<Vec<InputFile<'a>>> {
    let kind = FileKind::of(bytes);
    let file = InputFile {
        path,
        member: None,
        bytes,
        kind,
        on_demand: extraction == Extraction::OnDemand,
    };
    if kind != FileKind::Archive {
        return Ok(vec![file]);
    }
    let folder = file.path.parent().unwrap_or(Path::new(""));
    Errors::gather(file.blame(archive::members(bytes))?.into_iter().map(|member| {
        let bytes = member
            .bytes
            .map_or_else(|| read(&folder.join(OsStr::from_bytes(member.name)), files), Ok)?;
        let on_demand = extraction != Extraction::Always;
        Ok(InputFile {
            path: file.path.clone(),
            member: Some(member.name),
            bytes,
            kind: FileKind::of(bytes),
            on_demand,
        })
    }))
}

/// Device code has no shared libraries, so `-lNAME` means `libNAME.a` alone.
fn find_library(name: &OsStr, paths: &[PathBuf], files: &dyn Files) -> Option<PathBuf> {
    let file = match name.as_bytes().strip_prefix(b":") {
        Some(exact) => OsStr::from_bytes(exact).to_owned(),
        None => OsString::from_iter(["lib".as_ref(), name, ".a".as_ref()]),
    };
    paths.iter().map(|folder| folder.join(&file)).find(|path| files.exists(path))
}

fn vendor(files: &[InputFile], options: &Options) -> Result<Vendor> {
    let told_by = |file: &InputFile| match file.kind {
        FileKind::AmdgpuElf => Some(Vendor::Amdgpu),
        FileKind::Cubin | FileKind::Fatbin => Some(Vendor::Cuda),
        _ => None,
    };
    let only_in_host_objects =
        || files.iter().any(|file| file.kind == FileKind::HostElf).then_some(Vendor::Cuda);
    let vendor =
        options.vendor.or_else(|| files.iter().find_map(told_by)).or_else(only_in_host_objects);
    if vendor.is_none() && files.is_empty() {
        return Err(Diagnostic::error(Code::Usage, "no input files").into());
    }
    Ok(vendor.unwrap_or(Vendor::Amdgpu))
}
