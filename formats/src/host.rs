//! Which hosts are in scope: those whose objects are ELF files.
//!
//! Windows and macOS programs keep their device code in COFF and Mach-O sections, and register it
//! with code of their own. Taking such a file for plain data would lose that code in silence.

use crate::bitcode::Bitcode;
use crate::{Error, FileKind, Result};

/// Refuses an object, a library or host bitcode that is for Windows or macOS.
pub fn check_file(bytes: &[u8]) -> Result<()> {
    match FileKind::of(bytes) {
        kind @ (FileKind::Coff | FileKind::MachO) => Err(refusal(kind.describe())),
        FileKind::Bitcode => Bitcode::parse(bytes).map_or(Ok(()), |file| check_triple(file.triple)),
        _ => Ok(()),
    }
}

/// Refuses a target triple whose objects are COFF or Mach-O files.
pub fn check_triple(triple: &str) -> Result<()> {
    #[rustfmt::skip]
    const SYSTEMS: [&str; 11] = [
        "windows", "win32", "mingw", "cygwin", "uefi", "coff", "apple", "darwin", "macos", "ios", "macho",
    ];
    let is_refused = |field: &str| SYSTEMS.iter().any(|system| field.starts_with(system));
    if triple.split('-').any(is_refused) { Err(refusal(triple)) } else { Ok(()) }
}

fn refusal(found: &str) -> Error {
    let reason = "gpuld does not support Windows and macOS hosts; use the vendor's tools for them";
    Error::unsupported("host", format!("{found}: {reason}"))
}
