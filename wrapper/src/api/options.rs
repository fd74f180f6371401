use super::diagnostic::Error;
use super::stack::on_own_stack;
use super::toolchain::Toolchain;
use crate::flags::dlink;
use crate::flags::link::Request;
use gpuld_linker::Files;
use gpuld_linker::amdgpu::Kind;
use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;
use std::{fmt, io};

/// How to link and to pack. Make it once, and use it for any number of calls on any threads.
///
/// ```
/// let options = gpuld::Options::new()
///     .file("exports.map", "{ global: saxpy*; local: *; };")
///     .flags(["--version-script", "exports.map", "--gc-sections"])?
///     .map(true);
/// # Ok::<(), gpuld::Error>(())
/// ```
#[derive(Debug, Clone, Default)]
#[must_use]
pub struct Options {
    /// What `request` was parsed from.
    words: Vec<OsString>,
    request: Request,
    pub(super) dlink_words: Vec<OsString>,
    pub(super) toolchain: Toolchain,
    pub(super) files: MemoryFiles,
    map: bool,
    pub(super) compress: bool,
}

impl Options {
    /// No flags, no files, no toolchain, no map and no compression.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds options of `gpuld link`, one word each, for [`link`](super::link) and for the device
    /// links of [`wrap`](super::wrap()) and [`dlink`](super::dlink()). A file that they name must have
    /// been given to [`file`](Self::file) before.
    ///
    /// It is an error if one is unknown, lacks its value, or would print, write a file or name a
    /// compiler.
    pub fn flags(mut self, flags: impl IntoIterator<Item: AsRef<OsStr>>) -> Result<Self, Error> {
        self.words.extend(flags.into_iter().map(|flag| flag.as_ref().to_owned()));
        self.request = Request::default();
        on_own_stack(|| self.request.apply_in_memory(&self.words, &self.files))
            .map_err(Error::new)?;
        Ok(self)
    }

    /// Adds options of `gpuld dlink`, one word each, for [`dlink`](super::dlink()): `-arch`, `-gencode`,
    /// `-G`, `-dlto`, `-fatbin` and the like. They are refused as those of [`flags`](Self::flags) are.
    pub fn dlink_flags(
        mut self,
        flags: impl IntoIterator<Item: AsRef<OsStr>>,
    ) -> Result<Self, Error> {
        self.dlink_words.extend(flags.into_iter().map(|flag| flag.as_ref().to_owned()));
        on_own_stack(|| dlink::Options::in_memory(&self.dlink_words).map(drop))
            .map_err(Error::new)?;
        Ok(self)
    }

    /// The compilers for LLVM bitcode, PTX and NVIDIA's LTO IR.
    pub fn toolchain(self, toolchain: Toolchain) -> Self {
        Self { toolchain, ..self }
    }

    /// Makes `contents` the file called `name`, for the flags and scripts that name it: `-T`,
    /// `--version-script`, `-l`, `INCLUDE` and the like. They see no other files.
    pub fn file(mut self, name: impl AsRef<Path>, contents: impl Into<Vec<u8>>) -> Self {
        self.files.insert(name.as_ref(), contents.into());
        self
    }

    /// Whether [`link`](super::link) also makes a [`Map`](super::Map).
    pub fn map(self, map: bool) -> Self {
        Self { map, ..self }
    }

    /// Whether [`bundle`](super::bundle), [`fatbin`](super::fatbin), [`wrap`](super::wrap()) and
    /// [`dlink`](super::dlink()) compress the device code.
    pub fn compress(self, compress: bool) -> Self {
        Self { compress, ..self }
    }

    pub(super) fn request(&self) -> Request {
        let mut request = self.request.clone();
        request.is_in_memory = true;
        let options = &mut request.options;
        options.explain.map = self.map;
        // Callers want something that a runtime can load, and no runtime loads a fixed-address file.
        if options.amdgpu.kind == Kind::Static && !options.relocatable {
            options.amdgpu.kind = Kind::Shared;
        }
        request
    }
}

/// All the file system that a link sees.
#[derive(Clone, Default)]
pub(super) struct MemoryFiles(BTreeMap<PathBuf, Arc<Vec<u8>>>);

impl MemoryFiles {
    pub fn insert(&mut self, name: &Path, contents: Vec<u8>) {
        self.0.insert(plain(name), Arc::new(contents));
    }
}

impl Files for MemoryFiles {
    fn read(&self, path: &Path) -> io::Result<&[u8]> {
        let missing = || io::Error::new(io::ErrorKind::NotFound, "the options hold no such file");
        self.0.get(&plain(path)).map(|bytes| &bytes[..]).ok_or_else(missing)
    }

    fn exists(&self, path: &Path) -> bool {
        self.0.contains_key(&plain(path))
    }
}

impl fmt::Debug for MemoryFiles {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.0.keys()).finish()
    }
}

/// Drops a leading `./`, so that `-L. -lm` finds `libm.a`.
fn plain(path: &Path) -> PathBuf {
    path.components().filter(|part| *part != Component::CurDir).collect()
}
