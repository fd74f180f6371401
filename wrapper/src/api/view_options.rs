use super::options::MemoryFiles;
use super::{Input, require_any};
use crate::flags::args;
use crate::inspect::images::{File, Reader};
use gpuld_linker::{Errors, Result};
use std::ffi::{OsStr, OsString};
use std::path::Path;

/// The options of [`inspect`](crate::inspect()), [`check`](crate::check) or [`locate`](crate::locate).
///
/// ```
/// let options = gpuld::ViewOptions::new()
///     .file("budgets.ld", r#"ASSERT(KERNEL_REGISTERS(*) <= 64, "too many registers")"#)
///     .flags(["-T", "budgets.ld", "--arch=sm_90"]);
/// ```
#[derive(Debug, Clone, Default)]
#[must_use]
pub struct ViewOptions {
    words: Vec<OsString>,
    pub(super) files: MemoryFiles,
}

impl ViewOptions {
    /// No flags and no files.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds options of the function's command, one word each. The call fails if one is unknown there,
    /// or only chooses the form or the place of the output.
    pub fn flags(mut self, flags: impl IntoIterator<Item: AsRef<OsStr>>) -> Self {
        self.words.extend(flags.into_iter().map(|flag| flag.as_ref().to_owned()));
        self
    }

    /// Makes `contents` the file called `name`, for `-T`, `INCLUDE` and the members of a thin archive.
    pub fn file(mut self, name: impl AsRef<Path>, contents: impl Into<Vec<u8>>) -> Self {
        self.files.insert(name.as_ref(), contents.into());
        self
    }

    pub(super) fn parse<T: args::InMemory>(&self) -> Result<T> {
        T::parse_in_memory(self.words.clone(), &self.files)
    }
}

pub(super) fn search_all<'a>(inputs: &[Input<'a>], reader: &'a Reader) -> Result<Vec<File<'a>>> {
    require_any(inputs)?;
    Errors::gather(inputs.iter().map(|input| reader.search(Path::new(input.name), input.bytes)))
}
