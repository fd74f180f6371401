//! Replacing an output only when it is whole.

use crate::sys::mapped;
use crate::sys::temporary::Temporary;
use gpuld_linker::{Diagnostic, Output, Release, Result};
use memmap2::MmapMut;
use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

/// Below this size, one `write` is cheaper than setting up and tearing down a mapping.
const MAPPING_THRESHOLD: u64 = 256 << 10;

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
        let Some((temporary, _)) = self.mapped.take() else { return self.write(&[&self.buffer]) };
        mapped::check()?;
        Ok(temporary
            .replace(self.path)
            .map_err(|error| Diagnostic::io("write", self.path, error))?)
    }

    /// Commits the concatenation of `parts`.
    pub fn write(&self, parts: &[&[u8]]) -> Result<()> {
        mapped::check()?;
        Ok(self.write_parts(parts).map_err(|error| Diagnostic::io("write", self.path, error))?)
    }

    fn write_parts(&self, parts: &[&[u8]]) -> io::Result<()> {
        let write = |to: &mut dyn Write| {
            parts.iter().try_for_each(|part| to.write_all(part)).and_then(|()| to.flush())
        };
        if self.path == Path::new("-") {
            write(&mut io::stdout().lock())
        } else if is_stream(self.path) {
            write(&mut File::create(self.path)?)
        } else {
            let temporary = Temporary::beside(self.path, self.mode)?;
            write(&mut temporary.file())?;
            temporary.replace(self.path)
        }
    }

    fn map(&self, size: u64) -> io::Result<(Temporary, MmapMut)> {
        let temporary = Temporary::beside(self.path, self.mode)?;
        let file = temporary.file();
        // With its blocks reserved, a full disk is an error here and not a signal later.
        rustix::fs::fallocate(file, rustix::fs::FallocateFlags::empty(), 0, size)?;
        // SAFETY: the file is new and has no name or a random one, so nobody else writes to it.
        #[allow(unsafe_code)]
        let mapping = unsafe { MmapMut::map_mut(file)? };
        Ok((temporary, mapping))
    }
}

impl Output for OutputFile<'_> {
    fn allocate(&mut self, size: usize) -> io::Result<&mut [u8]> {
        if size as u64 >= MAPPING_THRESHOLD && !is_stream(self.path) {
            use io::ErrorKind::{FileTooLarge, QuotaExceeded, StorageFull};
            match self.map(size as u64) {
                Err(error)
                    if matches!(error.kind(), StorageFull | QuotaExceeded | FileTooLarge) =>
                {
                    let message = format!("{}: {error}", self.path.display());
                    return Err(io::Error::new(error.kind(), message));
                }
                // Not every file system can reserve or map. A real obstacle shows again on commit.
                mapped => self.mapped = mapped.ok(),
            }
        }
        match &mut self.mapped {
            Some((_, mapping)) => Ok(mapping),
            None => self.buffer.allocate(size),
        }
    }

    fn allocate_releasing(&mut self, size: usize) -> io::Result<(&mut [u8], Release)> {
        self.allocate(size)?;
        Ok(match &mut self.mapped {
            Some((_, mapping)) => (mapping, release),
            None => (&mut self.buffer, |_| {}),
        })
    }
}

/// Unmaps the whole pages within a part of the output's mapping.
fn release(part: &mut [u8]) {
    let page = rustix::param::page_size();
    let Some(rest) = part.get_mut(part.as_ptr().addr().wrapping_neg() % page..) else { return };
    let size = rest.len() / page * page;
    // SAFETY: the pages are ours alone, and those of a shared mapping come back from the file unchanged.
    #[allow(unsafe_code)]
    let _ = unsafe {
        rustix::mm::madvise(rest.as_mut_ptr().cast(), size, rustix::mm::Advice::LinuxDontNeed)
    };
}

/// Devices and pipes, such as `/dev/null`, are written to and never replaced.
pub(super) fn is_stream(path: &Path) -> bool {
    const DESCRIPTORS: [&str; 4] = ["/dev/stdout", "/dev/stderr", "/dev/fd", "/proc/self/fd"];
    path == Path::new("-")
        || DESCRIPTORS.iter().any(|start| path.starts_with(start))
        || fs::metadata(path).is_ok_and(|metadata| !metadata.is_file())
}

/// Replaces `path` with the concatenation of `parts`, or leaves it as it was. A symbolic link is
/// itself replaced.
pub fn write_file(path: &Path, parts: &[&[u8]]) -> Result<()> {
    OutputFile::new(path).write(parts)
}

/// As [`write_file`], but a symbolic link stays, and the file that it leads to is replaced.
pub fn write_through(path: &Path, parts: &[&[u8]]) -> Result<()> {
    write_file(&behind_links(path)?, parts)
}

/// As [`write_through`], with the permissions of `model` as far as the umask allows them.
pub fn write_like(path: &Path, parts: &[&[u8]], model: &Path) -> Result<()> {
    let model = fs::metadata(model).ok().filter(fs::Metadata::is_file);
    let mode = model.map_or(0o666, |model| model.permissions().mode() & 0o777);
    OutputFile { mode, ..OutputFile::new(&behind_links(path)?) }.write(parts)
}

/// Where `path` leads. There need be no file there yet.
fn behind_links(path: &Path) -> Result<PathBuf> {
    let mut place = path.to_owned();
    while let Ok(target) = fs::read_link(&place)
        && !is_stream(&place)
    {
        // The kernel refuses links in a circle, and those of other users in folders like /tmp.
        if let Err(error) = fs::metadata(&place)
            && error.kind() != io::ErrorKind::NotFound
        {
            return Err(Diagnostic::io("write", path, error).into());
        }
        place = place.parent().unwrap_or(Path::new("")).join(".").join(target);
    }
    Ok(place)
}

/// The bytes that an ordinary user may still write to the disk that holds `path`.
pub fn free_space(path: &Path) -> io::Result<u64> {
    let disk = rustix::fs::statvfs(path)?;
    Ok(disk.f_bavail.saturating_mul(disk.f_frsize))
}

pub fn symlink(target: &Path, link: &Path) -> std::io::Result<()> {
    std::os::unix::fs::symlink(target, link)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn released_parts_stay_written() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("out");
        for size in [MAPPING_THRESHOLD as usize / 2, MAPPING_THRESHOLD as usize * 2] {
            let mut output = OutputFile::new(&path);
            let (bytes, release) = output.allocate_releasing(size).unwrap();
            for part in bytes.chunks_mut(50_001) {
                part.fill(7);
                release(part);
            }
            output.commit().unwrap();
            assert!(fs::read(&path).unwrap() == vec![7; size]);
        }
    }
}
