//! All that the executable prints.

use crate::driver::side_files::SideFile;
use crate::sys::{write_file, write_through};
use gpuld_formats::FileKind;
use gpuld_linker::{Diagnostic, Result, Severity};
use std::io::{self, IsTerminal, Write};
use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering};

const ELF_HEADER_SIZE: usize = 64;

/// A missing library can leave thousands of symbols undefined; the first few tell the story.
static ERROR_LIMIT: AtomicUsize = AtomicUsize::new(20);

/// Writes to standard output. A reader that has gone away, as `head` does, is no error.
pub fn print(text: impl AsRef<[u8]>) -> Result<()> {
    print_more(text).map(drop)
}

/// As `print`, for a command that could go on for ever. Returns whether there is still a reader.
pub fn print_more(text: impl AsRef<[u8]>) -> Result<bool> {
    let mut out = io::stdout().lock();
    match out.write_all(text.as_ref()).and_then(|()| out.flush()) {
        Ok(()) => Ok(true),
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(false),
        Err(error) => Err(Diagnostic::io("write to", Path::new("standard output"), error).into()),
    }
}

/// Prints or writes each file.
pub fn deliver(files: &[SideFile]) -> Result<()> {
    files.iter().try_for_each(|SideFile { path, bytes }| write(path, &[bytes]))
}

/// Writes a file, or prints it if its name is `-`. A symbolic link is written through, except with
/// a host object, as assemblers and host linkers have it.
pub fn write(path: &Path, parts: &[&[u8]]) -> Result<()> {
    let is_host_object = || {
        let header = Vec::from_iter(parts.iter().copied().flatten().copied().take(ELF_HEADER_SIZE));
        FileKind::of(&header) == FileKind::HostElf
    };
    if path == Path::new("-") {
        parts.iter().try_for_each(print)
    } else if is_host_object() {
        write_file(path, parts)
    } else {
        write_through(path, parts)
    }
}

/// Sets how many errors `report` shows; 0 means all.
pub fn limit_errors(limit: usize) {
    ERROR_LIMIT.store(limit, Ordering::Relaxed);
}

/// Writes warnings and errors to standard error.
pub fn report(diagnostics: &[Diagnostic]) {
    let limit = ERROR_LIMIT.load(Ordering::Relaxed);
    if diagnostics.is_empty() {
        return;
    }
    let colour =
        io::stderr().is_terminal() && std::env::var_os("NO_COLOR").is_none_or(|set| set.is_empty());
    let mut text = String::new();
    let mut errors = 0;
    for diagnostic in diagnostics {
        let is_error = diagnostic.severity == Severity::Error;
        errors += usize::from(is_error);
        if is_error && limit != 0 && errors > limit {
            continue;
        }
        let (label, hue) = if is_error { ("error", 31) } else { ("warning", 33) };
        let label =
            if colour { format!("\x1b[1;{hue}m{label}:\x1b[0m") } else { format!("{label}:") };
        text += &format!("gpuld: {label} {diagnostic}\n");
    }
    if limit != 0 && errors > limit {
        text += &format!("gpuld: {} more errors are not shown\n", errors - limit);
    }
    // If standard error is closed there is nobody left to tell.
    let _ = io::stderr().write_all(text.as_bytes());
}

/// Writes a command to standard error, for `--dry-run` and the like.
pub fn trace(line: &[u8]) {
    let _ = io::stderr().write_all(line);
}
