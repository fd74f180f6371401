//! Reading inputs without copying them, and replacing outputs only when they are whole.

use crate::interrupt;
use gpuld_linker::{Diagnostic, Files, Output, Result};
use memmap2::{Mmap, MmapMut};
use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use tempfile::NamedTempFile;

/// Below this size, one `write` is cheaper than setting up and tearing down a mapping.
const MAPPING_THRESHOLD: u64 = 256 << 10;

/// Below this size a temporary file is gone in less time than it takes to start watching for signals.
const GUARDING_THRESHOLD: u64 = 2 << 20;

/// A file that is removed unless it is kept, also when a signal ends the process.
struct Temporary {
    file: NamedTempFile,
    _guard: Option<interrupt::Guard>,
}

enum Contents {
    Mapped(Mmap),
    Owned(Vec<u8>),
}

/// The one owner of every input's bytes; all else borrows from it.
#[derive(Default)]
pub struct Disk {
    opened: elsa::sync::FrozenVec<Box<(Option<PathBuf>, Contents)>>,
}

impl Disk {
    /// As [`Files::read`], with an error that names the file.
    pub fn open(&self, path: &Path) -> Result<&[u8]> {
        Ok(self.read(path).map_err(|error| Diagnostic::io("open", path, error))?)
    }

    /// Keeps bytes that were made in memory for as long as the inputs.
    pub fn keep(&self, bytes: Vec<u8>) -> &[u8] {
        self.hold(None, Contents::Owned(bytes))
    }

    /// Every file that was read, sorted: the link's dependencies.
    pub fn paths(&self) -> Vec<&Path> {
        let mut paths: Vec<_> =
            self.opened.iter().filter_map(|(path, _)| path.as_deref()).collect();
        paths.sort();
        paths.dedup();
        paths
    }

    fn hold(&self, path: Option<PathBuf>, contents: Contents) -> &[u8] {
        match &self.opened.push_get(Box::new((path, contents))).1 {
            Contents::Mapped(bytes) => bytes,
            Contents::Owned(bytes) => bytes,
        }
    }
}

impl Files for Disk {
    fn read(&self, path: &Path) -> io::Result<&[u8]> {
        let mut file = File::open(path)?;
        let metadata = file.metadata()?;
        // SAFETY: as in every linker, inputs must not change during the link. Our own outputs
        // replace a file by renaming, which leaves its mapping intact.
        #[allow(unsafe_code)]
        let mapped =
            (metadata.is_file() && metadata.len() > 0).then(|| unsafe { Mmap::map(&file) });
        // Pipes cannot be mapped, nor can more files than the kernel allows mappings.
        let contents = if let Some(Ok(mapping)) = mapped {
            Contents::Mapped(mapping)
        } else {
            let mut bytes = Vec::new();
            file.read_to_end(&mut bytes)?;
            Contents::Owned(bytes)
        };
        Ok(self.hold(Some(path.to_owned()), contents))
    }

    fn exists(&self, path: &Path) -> bool {
        path.is_file()
    }
}

/// An output that takes the place of `path` on [`commit`](Self::commit), and leaves no trace if
/// it is dropped before.
pub struct OutputFile<'a> {
    path: &'a Path,
    mode: u32,
    buffer: Vec<u8>,
    mapped: Option<(Temporary, MmapMut)>,
}

impl<'a> OutputFile<'a> {
    pub fn new(path: &'a Path) -> Self {
        Self { path, mode: 0o666, buffer: Vec::new(), mapped: None }
    }

    /// Gives the file the execute permission, as linkers do.
    pub fn executable(self) -> Self {
        Self { mode: 0o777, ..self }
    }

    pub fn commit(mut self) -> Result<()> {
        let written = match self.mapped.take() {
            Some((file, _)) => self.replace(file),
            None => self.write_parts(&[&self.buffer]),
        };
        Ok(written.map_err(|error| Diagnostic::io("write", self.path, error))?)
    }

    /// Devices and pipes, such as `/dev/null`, are written to and never replaced.
    fn is_stream(&self) -> bool {
        self.path == Path::new("-")
            || ["/dev/stdout", "/dev/stderr", "/dev/fd", "/proc/self/fd"]
                .iter()
                .any(|at| self.path.starts_with(at))
            || fs::metadata(self.path).is_ok_and(|metadata| !metadata.is_file())
    }

    fn write_parts(&self, parts: &[&[u8]]) -> io::Result<()> {
        let write = |to: &mut dyn Write| {
            parts.iter().try_for_each(|part| to.write_all(part)).and_then(|()| to.flush())
        };
        if self.path == Path::new("-") {
            write(&mut io::stdout().lock())
        } else if self.is_stream() {
            write(&mut File::create(self.path)?)
        } else {
            let mut temporary = self.temporary(parts.iter().map(|part| part.len() as u64).sum())?;
            write(temporary.file.as_file_mut())?;
            self.replace(temporary)
        }
    }

    fn temporary(&self, size: u64) -> io::Result<Temporary> {
        if size < GUARDING_THRESHOLD {
            return Ok(Temporary { file: self.create()?, _guard: None });
        }
        let (file, guard) = interrupt::guard(|| {
            let file = self.create()?;
            let path = file.path().to_owned();
            Ok((file, move || drop(fs::remove_file(path))))
        })?;
        Ok(Temporary { file, _guard: Some(guard) })
    }

    fn create(&self) -> io::Result<NamedTempFile> {
        let folder = self.path.parent().unwrap_or(Path::new("."));
        let mut builder = tempfile::Builder::new();
        let created = builder
            .prefix(".gpuld")
            .permissions(fs::Permissions::from_mode(self.mode))
            .tempfile_in(folder);
        // The crate's message names the temporary file, which means nothing to the user.
        created.map_err(|error| error.kind().into())
    }

    fn replace(&self, temporary: Temporary) -> io::Result<()> {
        temporary.file.persist(self.path).map(drop).map_err(|failure| failure.error)
    }

    fn map(&self, size: u64) -> io::Result<(Temporary, MmapMut)> {
        let temporary = self.temporary(size)?;
        let file = temporary.file.as_file();
        // With its blocks reserved, a full disk is an error here and not a signal later.
        rustix::fs::fallocate(file, rustix::fs::FallocateFlags::empty(), 0, size)?;
        // SAFETY: the file is new and under a random name, so nobody else writes to it.
        #[allow(unsafe_code)]
        let mapping = unsafe { MmapMut::map_mut(file)? };
        Ok((temporary, mapping))
    }
}

impl Output for OutputFile<'_> {
    fn allocate(&mut self, size: usize) -> io::Result<&mut [u8]> {
        if size as u64 >= MAPPING_THRESHOLD && !self.is_stream() {
            self.mapped = self.map(size as u64).ok();
        }
        match &mut self.mapped {
            Some((_, mapping)) => Ok(mapping),
            None => self.buffer.allocate(size),
        }
    }
}

/// Replaces `path` with the concatenation of `parts`, or leaves it as it was.
pub fn write_file(path: &Path, parts: &[&[u8]]) -> Result<()> {
    Ok(OutputFile::new(path)
        .write_parts(parts)
        .map_err(|error| Diagnostic::io("write", path, error))?)
}
