//! Makes a finished file shorter by rewriting its device code.
//!
//! A wheel holds files, an archive holds objects, a host file holds containers. Each level hands
//! back new bytes, or `None` if nothing changes, and reads its own result back first.

mod clang;
mod containers;
mod estimate;
mod fatbins;
mod gpus;
mod host;
mod run;
mod savings;
mod wheel;

pub use estimate::estimate;
pub use run::Observer;
pub use savings::{Cause, Savings, Summary};

use crate::flags::compress_mode::Mode;
use crate::flags::slim::Options;
use containers::Roles;
use gpuld_formats::elf::Elf;
use gpuld_formats::embedded::Node;
use gpuld_formats::fatbin::Compression;
use gpuld_formats::{FileKind, archive};
use gpuld_linker::base::text;
use gpuld_linker::base::workers::Workers;
use gpuld_linker::{Code, Diagnostic, Errors, Result};
use host::Region;
use run::{Failure, Notes, Run, Shared, confirm};
use std::sync::atomic::{AtomicU64, Ordering};

pub struct Slimmed {
    /// `None` if the file stays as it is.
    pub bytes: Option<Vec<u8>>,
    pub summary: Summary,
    pub warnings: Vec<Diagnostic>,
}

pub fn slim_input(
    name: &str,
    bytes: &[u8],
    options: &Options,
    workers: &Workers,
    observer: &dyn Observer,
) -> Result<Slimmed> {
    let shared = Shared::default();
    let run = Run { observer, ..Run::new(bytes, options, workers, &shared) };
    let (mut notes, mut installed) = (Notes::default(), None);
    let new = if run.is_in_wheel {
        let sizes = installed.insert([0; 2]);
        wheel::slim(name, bytes, run, sizes, &mut notes)?
    } else {
        check_kind(name, bytes)?;
        slim_whole(name, bytes, run, &mut notes)?
    };
    notes.merge(check_options(&notes, run).about(name));
    let (before, after) = (bytes.len() as u64, new.as_deref().unwrap_or(bytes).len() as u64);
    let summary = Summary { file: name.into(), before, after, savings: notes.savings, installed };
    let warnings = notes.warnings.into_iter().map(|warning| warning.file(name));
    Ok(Slimmed { bytes: new, summary, warnings: warnings.collect() })
}

fn is_container(kind: FileKind) -> bool {
    use FileKind::{Bundle, CompressedBundle, Fatbin, OffloadBinary};
    matches!(kind, Fatbin | Bundle | CompressedBundle | OffloadBinary)
}

fn is_slimmed(kind: FileKind) -> bool {
    matches!(kind, FileKind::HostElf | FileKind::Archive) || is_container(kind)
}

/// No GPU's host has 32-bit or big-endian files, but a wheel or an archive may hold some.
fn is_elf64(bytes: &[u8]) -> bool {
    !matches!(bytes.get(4..6), Some([1, _] | [_, 2]))
}

fn check_kind(name: &str, bytes: &[u8]) -> Result<()> {
    gpuld_formats::host::check_file(bytes).map_err(|error| Diagnostic::bad_input(name, error))?;
    let kind = FileKind::of(bytes);
    if is_slimmed(kind) || kind == FileKind::Bitcode {
        return Ok(());
    }
    let error =
        Diagnostic::error(Code::BadInput, format!("{name} is {}", kind.describe())).file(name);
    Err(error
        .help("slim takes a host object, archive, program or library, a wheel, or a container")
        .into())
}

/// Warns where the options have not done what they say.
fn check_options(found: &Notes, run: Run) -> Notes {
    let mut notes = Notes::default();
    let mode = run.options.compress_mode.and_then(Mode::method);
    if found.is_zstd_withheld && matches!(mode, Some(Compression::Zstd(_))) {
        let message = "--compress-mode does not apply to code whose runtime may not read zstd";
        let warning = Diagnostic::warning(Code::Unsupported, message);
        notes.warnings.push(warning.help("--force-zstd applies it to all code"));
    }
    // A list that names no GPU of a vendor more likely means the wrong file than no use for its code.
    let vendors = [
        ("NVIDIA", found.has_nvidia_code && run.nvidia_gpus().next().is_none()),
        ("AMD", found.has_amd_code && run.amd_gpus().next().is_none()),
    ];
    for (vendor, _) in
        vendors.iter().filter(|(_, is_unlisted)| *is_unlisted && !run.options.arch.is_empty())
    {
        notes.warn(format!("--arch lists no {vendor} GPU, so the code for all of those stays"));
    }
    notes
}

/// The input, or a member of a wheel.
fn slim_whole(name: &str, bytes: &[u8], run: Run, notes: &mut Notes) -> Result<Option<Vec<u8>>> {
    let (done, total) = (AtomicU64::new(0), bytes.len() as u64);
    let advance = &|size| {
        let done = done.fetch_add(size, Ordering::Relaxed) + size;
        run.observer.progress(name, done.min(total), total);
        run.has_read(size);
    };
    let run = Run { advance, ..run };
    let new = match FileKind::of(bytes) {
        FileKind::Archive => slim_archive(name, bytes, run, notes)?,
        _ => slim_named(name, bytes, run, notes)?,
    };
    if let size @ 1.. = std::mem::take(&mut notes.size_in_data) {
        let size = text::size(size);
        notes.warn(format!("{name}: {size} of device code in ordinary data are left in place"));
    }
    Ok(new)
}

fn slim_archive(name: &str, bytes: &[u8], run: Run, notes: &mut Notes) -> Result<Option<Vec<u8>>> {
    let members = archive::members(bytes).map_err(|error| Diagnostic::bad_input(name, error))?;
    let Some(old) = members.iter().map(|member| member.bytes).collect::<Option<Vec<_>>>() else {
        let error = Diagnostic::error(Code::Unsupported, format!("{name} is a thin archive"));
        return Err(error.file(name).help("slim the files that it names").into());
    };
    let results = run.workers.map_indices(members.len(), |index| {
        let name = format!("{name}({})", String::from_utf8_lossy(members[index].name));
        let mut notes = Notes::default();
        slim_named(&name, old[index], run, &mut notes).map(|new| (new, notes))
    });
    let mut contents = Vec::new();
    for (new, inner) in Errors::gather(results)? {
        contents.push(new);
        notes.merge(inner);
    }
    if contents.iter().all(Option::is_none) {
        return Ok(None);
    }
    let write = || {
        let hash = |bytes: Option<&[u8]>| run.hash(bytes.as_slice());
        let meant = members.iter().zip(&contents);
        let meant =
            Vec::from_iter(meant.map(|(old, new)| (old.name, hash(new.as_deref().or(old.bytes)))));
        let written = run.join(archive::replace(bytes, contents)?);
        let read_back = archive::members(&written)?.into_iter();
        confirm(read_back.map(|member| (member.name, hash(member.bytes))).eq(meant), "a member")?;
        Ok(written)
    };
    write().map(Some).map_err(|failure: Failure| failure.blame(name))
}

/// As [`slim_file`], with the file's name in each message.
fn slim_named(name: &str, bytes: &[u8], run: Run, notes: &mut Notes) -> Result<Option<Vec<u8>>> {
    let mut inner = Notes::default();
    let new = slim_file(bytes, run, &mut inner).map_err(|failure| failure.blame(name))?;
    notes.merge(inner.about(name));
    Ok(new)
}

fn slim_file(bytes: &[u8], run: Run, notes: &mut Notes) -> run::Result<Option<Vec<u8>>> {
    match FileKind::of(bytes) {
        FileKind::HostElf if is_elf64(bytes) => {
            let unbundled = clang::bundled_object(&Elf::parse(bytes)?, run, notes)?;
            Ok(slim_host(unbundled.as_deref().unwrap_or(bytes), run, notes)?.or(unbundled))
        }
        kind if is_container(kind) => {
            let region = Region::of_file(bytes)?;
            let replacements = containers::slim(&region, &Roles::default(), run, notes)?;
            if replacements.iter().all(Option::is_none) {
                return Ok(None);
            }
            let written = run.join(host::pack(&region, replacements)?.contents);
            confirm(Region::of_file(&written).is_ok(), "a container")?;
            Ok(Some(written))
        }
        FileKind::Bitcode => {
            // The contents are not needed, only whether there are any.
            let sections = Node::file(bytes).children(&|_| &[]).unwrap_or_default();
            if !sections.is_empty() {
                notes.warn("its device code stays as it is, since its host code is bitcode");
            }
            Ok(None)
        }
        _ => Ok(None),
    }
}

fn slim_host(bytes: &[u8], run: Run, notes: &mut Notes) -> run::Result<Option<Vec<u8>>> {
    let Some(host) = host::read(Elf::parse(bytes)?, notes)? else { return Ok(None) };
    notes.size_in_data += host::size_in_data(&host);
    (run.advance)((bytes.len() as u64).saturating_sub(host.device_size()));
    let roles = Roles::of(&host, run)?;
    let mut replacements = Vec::new();
    for region in &host.regions {
        replacements.push(containers::slim(region, &roles, run, notes)?);
    }
    let has_changed = replacements.iter().flatten().any(Option::is_some);
    has_changed.then(|| host::write(&host, replacements, run, notes)).transpose()
}
