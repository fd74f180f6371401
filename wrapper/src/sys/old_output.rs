//! For the few host links that cannot be [staged](super::Staged). Host linkers remove or overwrite
//! their output long before they know that they can finish. So the old one waits under another name,
//! and comes back if no new one takes its place.

use crate::sys::interrupt;
use gpuld_linker::Result;
use gpuld_linker::input::InputFile;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

/// Runs `replace`, and leaves `output` as it was unless that succeeds.
pub fn protect(
    output: &Path,
    inputs: &[InputFile],
    replace: impl FnOnce() -> Result<()>,
) -> Result<()> {
    let old = fs::symlink_metadata(output).ok();
    if old.as_ref().is_some_and(|old| !old.is_file() || is_among(output, old.len(), inputs)) {
        return replace();
    }
    let guarded = interrupt::guard(|| {
        let folder = output.parent().unwrap_or(Path::new("."));
        let move_aside = || {
            tempfile::Builder::new()
                .prefix(".gpuld")
                .make_in(folder, |name| fs::rename(output, name))
        };
        let aside = old.map(|_| move_aside()).transpose()?;
        let (output, backup) =
            (output.to_owned(), aside.as_ref().map(|file| file.path().to_owned()));
        let restore = move || match &backup {
            Some(backup) => drop(fs::rename(backup, &output)),
            None => drop(fs::remove_file(&output)),
        };
        Ok(((aside, restore.clone()), restore))
    });
    // In a folder that we may not change, the host linker may still be able to write the file.
    let Ok(((aside, restore), guard)) = guarded else { return replace() };
    let replaced = replace();
    if replaced.is_err() || !output.exists() {
        restore();
    }
    drop((aside, guard));
    replaced
}

/// The device and the inode of a file, which are the same under all its names.
pub fn file_id(path: &Path) -> Option<(u64, u64)> {
    fs::metadata(path).ok().map(|file| (file.dev(), file.ino()))
}

fn is_among(output: &Path, size: u64, inputs: &[InputFile]) -> bool {
    let may_be_it = |input: &&InputFile| input.member.is_none() && input.bytes.len() as u64 == size;
    inputs.iter().filter(may_be_it).any(|input| file_id(&input.path) == file_id(output))
}
