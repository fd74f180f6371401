//! The inputs of the container commands.

use crate::sys::Disk;
use gpuld_formats::{FileKind, host};
use gpuld_linker::input::{self, InputFile};
use gpuld_linker::{Diagnostic, Extraction, Result};
use std::path::Path;

/// The file as it is, even an archive. As in all of LLVM's tools, `-` is the standard input.
pub fn open<'a>(path: &'a Path, disk: &'a Disk) -> Result<InputFile<'a>> {
    let bytes = disk.open(if path == Path::new("-") { Path::new("/dev/stdin") } else { path })?;
    let kind = FileKind::of(bytes);
    // Bitcode is packed alike for every host, but an object would have to be read or edited.
    if kind != FileKind::Bitcode {
        host::check_file(bytes).map_err(|error| Diagnostic::bad_input(path.display(), error))?;
    }
    Ok(InputFile {
        path: path.into(),
        member: None,
        bytes,
        kind,
        on_demand: false,
        from_library_search: false,
    })
}

/// The members if this is an archive, thin or not, and else the file itself.
pub fn objects<'a>(file: &InputFile<'a>, disk: &'a Disk) -> Result<Vec<InputFile<'a>>> {
    input::open(file.path.clone(), file.bytes, Extraction::Always, disk)
}
