//! Another program's output, which takes the old file's place in one step.
//!
//! The program writes into a new folder beside the output, and under the output's own name, since
//! linkers derive things from that name.

use super::output::is_stream;
use super::process::Scratch;
use super::temporary::folder_of;
use super::{interrupt, write_through};
use gpuld_linker::{Diagnostic, Result};
use std::fs;
use std::path::{Path, PathBuf};

pub struct Staged<'a> {
    output: &'a Path,
    folder: Scratch,
    /// Where the program is to write.
    pub path: PathBuf,
}

impl<'a> Staged<'a> {
    /// `None` for a device or a pipe, and in a folder that we may not change.
    pub fn beside(output: &'a Path) -> Option<Self> {
        let name = output.file_name().filter(|_| !is_stream(output))?;
        let folder = Scratch::inside(folder_of(output)).ok()?;
        Some(Self { output, path: folder.path(name), folder })
    }

    /// Puts the output's real path into a report that the program may have written.
    pub fn correct_name_in(&self, report: &Path) -> Result<()> {
        let Some(Ok(text)) = (!is_stream(report)).then(|| fs::read(report)) else { return Ok(()) };
        let [staged, real] =
            [&self.path, self.output].map(|path| path.as_os_str().as_encoded_bytes());
        let (mut parts, mut done) = (Vec::new(), 0);
        for at in memchr::memmem::find_iter(&text, staged) {
            parts.extend([&text[done..at], real]);
            done = at + staged.len();
        }
        parts.push(&text[done..]);
        if done == 0 { Ok(()) } else { write_through(report, &parts) }
    }

    /// Moves out whatever the program has written, such as a profile beside the output, or nothing.
    pub fn commit(self) -> Result<()> {
        let move_out = || {
            for entry in fs::read_dir(self.folder.path(""))? {
                let entry = entry?;
                fs::rename(entry.path(), self.output.with_file_name(entry.file_name()))?;
            }
            Ok(())
        };
        Ok(interrupt::postpone(move_out)
            .map_err(|error| Diagnostic::io("write", self.output, error))?)
    }
}
