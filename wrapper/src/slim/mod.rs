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

pub use estimate::estimate;
pub use savings::{Cause, Savings, Summary};

use crate::flags::slim::Options;
use containers::Roles;
use gpuld_formats::elf::Elf;
use gpuld_formats::embedded::Node;
use gpuld_formats::wheel::{self, Wheel};
use gpuld_formats::{Error, FileKind, archive};
use gpuld_linker::base::text;
use gpuld_linker::base::workers::Workers;
use gpuld_linker::{Code, Diagnostic, Errors, Result};
use host::Region;
use run::{Failure, Notes, Run, confirm};
use std::sync::atomic::{AtomicU64, Ordering};

/// Is told the name of the file in work, how many of its bytes are done, and how many it has.
pub type Progress<'p> = &'p (dyn Fn(&str, u64, u64) + Sync);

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
    progress: Progress,
) -> Result<Slimmed> {
    let run = Run {
        options,
        workers,
        advance: &|_| {},
        large_image: &Default::default(),
        is_in_wheel: false,
    };
    let (mut notes, mut installed) = (Notes::default(), None);
    let new = if wheel::is_wheel(bytes) {
        let sizes = installed.insert([0; 2]);
        slim_wheel(name, bytes, Run { is_in_wheel: true, ..run }, progress, sizes, &mut notes)?
    } else {
        check_kind(name, bytes)?;
        with_progress(name, bytes, run, progress, &mut notes)?
    };
    notes.merge(check_vendors(&notes, run).about(name));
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
    if is_slimmed(kind) {
        return Ok(());
    }
    let error =
        Diagnostic::error(Code::BadInput, format!("{name} is {}", kind.describe())).file(name);
    Err(error
        .help("slim takes a host object, archive, program or library, a wheel, or a container")
        .into())
}

/// A list that names no GPU of a vendor more likely means the wrong file than no use for its code.
fn check_vendors(found: &Notes, run: Run) -> Notes {
    let mut notes = Notes::default();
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

/// `installed` gets the size of all members, before and after.
fn slim_wheel(
    name: &str,
    bytes: &[u8],
    run: Run,
    progress: Progress,
    installed: &mut [u64; 2],
    notes: &mut Notes,
) -> Result<Option<Vec<u8>>> {
    let blame = |error: Error| Errors::from(Diagnostic::bad_input(name, error));
    let wheel = Wheel::parse(bytes).map_err(blame)?;
    let (mut replacements, mut replaced) = (Vec::new(), Vec::new());
    // One member at a time, since each may take gigabytes.
    for member in wheel.members() {
        *installed = installed.map(|size| size.saturating_add(member.size));
        if !is_slimmed(wheel.kind(member).map_err(blame)?) {
            continue;
        }
        let (member_name, mut inner) = (format!("{name}({})", member.name), Notes::default());
        let contents = wheel.read(member).map_err(blame)?;
        if let Some(new) = with_progress(&member_name, &contents, run, progress, &mut inner)? {
            drop(contents);
            let replacement = wheel.replacement(member, &new).map_err(blame)?;
            // The wheel's own compression may have done as well as ours.
            let drops_code = inner.savings.rows().any(|(cause, _)| cause != Cause::Compression);
            if drops_code || replacement.stored_size() < member.stored.end - member.stored.start {
                installed[1] = installed[1].saturating_sub(member.size) + new.len() as u64;
                replacements.push(replacement);
                replaced.push((&member.name, twox_hash::XxHash3_64::oneshot(&new)));
            } else {
                inner.savings = Savings::default();
            }
        }
        notes.merge(inner);
    }
    if replacements.is_empty() {
        return Ok(None);
    }
    if wheel.is_signed() {
        notes.warn(format!("{name}: the signature of its RECORD no longer holds"));
    }
    let written = wheel.write(replacements).map_err(blame)?;
    check_wheel(&written, wheel.members().len(), &replaced)
        .map_err(|failure| failure.blame(name))?;
    Ok(Some(written))
}

/// `replaced` has the name and the hash of each new member.
fn check_wheel(written: &[u8], count: usize, replaced: &[(&String, u64)]) -> run::Result<()> {
    let wheel = Wheel::parse(written)?;
    confirm(wheel.members().len() == count, "the directory")?;
    for (name, hash) in replaced {
        let member = wheel.members().iter().find(|member| member.name == **name);
        let contents = wheel.read(member.ok_or(Failure::Mismatch("the directory"))?)?;
        confirm(twox_hash::XxHash3_64::oneshot(&contents) == *hash, "a member")?;
    }
    Ok(())
}

fn with_progress(
    name: &str,
    bytes: &[u8],
    run: Run,
    progress: Progress,
    notes: &mut Notes,
) -> Result<Option<Vec<u8>>> {
    let (done, total) = (AtomicU64::new(0), bytes.len() as u64);
    let advance =
        &|size| progress(name, (done.fetch_add(size, Ordering::Relaxed) + size).min(total), total);
    let run = Run { advance, ..run };
    match FileKind::of(bytes) {
        FileKind::Archive => slim_archive(name, bytes, run, notes),
        _ => slim_named(name, bytes, run, notes),
    }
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
        let written = archive::replace(bytes, &contents)?.join().into_owned();
        let meant = members
            .iter()
            .zip(&contents)
            .map(|(old, new)| (old.name, new.as_deref().or(old.bytes)));
        let read_back = archive::members(&written)?;
        confirm(read_back.iter().map(|member| (member.name, member.bytes)).eq(meant), "a member")?;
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
            let written = host::pack(&region, replacements)?.contents.join().into_owned();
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
    let device_size: u64 =
        host.regions.iter().map(|region| region.range.end - region.range.start).sum();
    (run.advance)((bytes.len() as u64).saturating_sub(device_size));
    if let size @ 1.. = host::size_in_data(&host) {
        let size = text::size(size);
        notes.warn(format!("{size} of device code in ordinary data are left in place"));
    }
    let roles = Roles::of(&host, run)?;
    let mut replacements = Vec::new();
    for region in &host.regions {
        replacements.push(containers::slim(region, &roles, run, notes)?);
    }
    let has_changed = replacements.iter().flatten().any(Option::is_some);
    has_changed.then(|| host::write(&host, replacements, notes)).transpose()
}
