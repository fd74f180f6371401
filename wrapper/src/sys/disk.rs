//! The files that a command has read.

use super::contents::{Arena, Contents};
use gpuld_linker::{Files, Result};
use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

/// The one owner of every input's bytes; all else borrows from it.
#[derive(Default)]
pub struct Disk {
    opened: elsa::sync::FrozenVec<Box<(Option<PathBuf>, Contents)>>,
    arena: Arena,
}

impl Disk {
    /// As [`Files::open`], without the need to import the trait.
    pub fn open(&self, path: &Path) -> Result<&[u8]> {
        Files::open(self, path)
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

    /// The fuzzer's inputs may name any path, so in its build these are all the files that there are.
    #[cfg(fuzzing)]
    pub fn holding(files: &[(&Path, &[u8])]) -> Self {
        let disk = Self::default();
        for &(path, bytes) in files {
            disk.hold(Some(path.into()), Contents::Owned(bytes.into()));
        }
        disk
    }

    fn held(&self, path: &Path) -> Option<&[u8]> {
        let plain = path.strip_prefix(".").unwrap_or(path);
        let (_, contents) = self.opened.iter().find(|(name, _)| name.as_deref() == Some(plain))?;
        Some(contents.bytes())
    }

    fn hold(&self, path: Option<PathBuf>, contents: Contents) -> &[u8] {
        self.opened.push_get(Box::new((path, contents))).1.bytes()
    }
}

impl Files for Disk {
    fn read(&self, path: &Path) -> io::Result<&[u8]> {
        if cfg!(fuzzing) {
            return self.held(path).ok_or(io::ErrorKind::NotFound.into());
        }
        let mut file = File::open(path)?;
        let metadata = file.metadata()?;
        let size = if metadata.is_file() { metadata.len() as usize } else { 0 };
        let Some(room) = self.arena.allocate(size) else {
            return Ok(self.hold(Some(path.to_owned()), Contents::read(path, file, &metadata)?));
        };
        self.hold(Some(path.to_owned()), Contents::Owned(Vec::new()));
        file.read_exact(room).map(|()| &*room).map_err(|error| match error.kind() {
            io::ErrorKind::UnexpectedEof => io::Error::other("it shrank while it was being read"),
            _ => error,
        })
    }

    fn real_path(&self, path: &Path) -> Option<PathBuf> {
        path.canonicalize().ok()
    }

    fn exists(&self, path: &Path) -> bool {
        if cfg!(fuzzing) { self.held(path).is_some() } else { path.is_file() }
    }
}
