//! Slims each member of a Python wheel.

use super::run::{self, Failure, Notes, Run, confirm};
use super::{Cause, Savings, is_slimmed, slim_whole};
use gpuld_formats::wheel::Wheel;
use gpuld_formats::{Error, FileKind};
use gpuld_linker::{Diagnostic, Errors, Result};

/// `installed` gets the size of all members, before and after.
pub fn slim(
    name: &str,
    bytes: &[u8],
    run: Run,
    installed: &mut [u64; 2],
    notes: &mut Notes,
) -> Result<Option<Vec<u8>>> {
    let blame = |error: Error| Errors::from(Diagnostic::bad_input(name, error));
    let wheel = Wheel::parse(bytes).map_err(blame)?;
    let (mut replacements, mut replaced) = (Vec::new(), Vec::new());
    let mut passed_over = Vec::new();
    // One member at a time, since each may take gigabytes.
    for member in wheel.members() {
        *installed = installed.map(|size| size.saturating_add(member.size));
        let kind = wheel.kind(member).map_err(blame)?;
        if !is_slimmed(kind) {
            passed_over.push(kind);
            continue;
        }
        let (member_name, mut inner) = (format!("{name}({})", member.name), Notes::default());
        let contents = wheel.read(member).map_err(blame)?;
        if let Some(new) = slim_whole(&member_name, &contents, run, &mut inner)? {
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
    notes.merge(check_passed_over(&passed_over, notes, run).about(name));
    if replacements.is_empty() {
        return Ok(None);
    }
    if wheel.is_signed() {
        notes.warn(format!("{name}: the signature of its RECORD no longer holds"));
    }
    let written = wheel.write(replacements).map_err(blame)?;
    read_back(&written, wheel.members().len(), &replaced).map_err(|failure| failure.blame(name))?;
    Ok(Some(written))
}

/// Warns of the members of a wheel that the user may have meant.
fn check_passed_over(kinds: &[FileKind], found: &Notes, run: Run) -> Notes {
    let count = |wanted: [FileKind; 2]| kinds.iter().filter(|kind| wanted.contains(kind)).count();
    let mut notes = Notes::default();
    let images = count([FileKind::Cubin, FileKind::AmdgpuElf]);
    if images != 0 && !run.options.arch.is_empty() {
        notes.warn(format!("members that are bare cubins or code objects stay; it has {images}"));
    }
    // A wheel for Linux may carry a few launchers for other systems.
    if count([FileKind::Coff, FileKind::MachO]) != 0
        && !found.has_nvidia_code
        && !found.has_amd_code
    {
        notes.warn("its files for Windows or macOS stay as they are");
    }
    notes
}

/// `replaced` has the name and the hash of each new member.
fn read_back(written: &[u8], count: usize, replaced: &[(&String, u64)]) -> run::Result<()> {
    let wheel = Wheel::parse(written)?;
    confirm(wheel.members().len() == count, "the directory")?;
    for (name, hash) in replaced {
        let member = wheel.members().iter().find(|member| member.name == **name);
        let contents = wheel.read(member.ok_or(Failure::Mismatch("the directory"))?)?;
        confirm(twox_hash::XxHash3_64::oneshot(&contents) == *hash, "a member")?;
    }
    Ok(())
}
