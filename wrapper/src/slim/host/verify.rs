//! Reads a rewritten host file back as any other input, and compares it with what was meant.

use super::addresses::PointerTypes;
use super::references::Host;
use super::regions::{Container, Mark, offset_in};
use super::rewrite::Replacements;
use crate::slim::run::{Failure, Notes, Result, Run, confirm};
use gpuld_formats::elf::Elf;
use gpuld_formats::elf::loaded::Loaded;
use gpuld_formats::elf::shrink::segment_range;
use object::elf;
use std::collections::BTreeSet;
use std::ops::Range;

/// What has to hold for one container of the new file.
#[derive(PartialEq, Eq)]
pub struct Expected {
    hash: u64,
    /// The sites of its pointers, and what they point to.
    pointers: BTreeSet<(u64, Mark)>,
}

impl Expected {
    fn new(container: &Container, pieces: &[&[u8]], run: Run) -> Self {
        let pointers = container.pointers.iter().map(|pointer| (pointer.site, pointer.mark));
        Self { hash: run.hash(pieces), pointers: pointers.collect() }
    }
}

/// For each container that is left.
pub fn expect(host: &Host, replacements: &[Replacements], run: Run) -> Vec<Expected> {
    let containers = host.regions.iter().flat_map(|region| &region.containers);
    let expected =
        containers.zip(replacements.iter().flatten()).filter_map(|(old, new)| match new {
            Some(new) => (new.size() != 0).then(|| Expected::new(old, &new.slices(), run)),
            None => Some(Expected::new(old, &[old.bytes], run)),
        });
    expected.collect()
}

/// `edited` are the ranges of the old file that were meant to change.
pub fn check(
    old: &Host,
    written: &[u8],
    types: PointerTypes,
    expected: &[Expected],
    edited: &[Range<u64>],
    run: Run,
) -> Result<()> {
    let read = || Host::read(Elf::parse(written)?, types, &mut Notes::default());
    let new = read().map_err(|_| Failure::Mismatch("the structure"))?;
    let containers = new.regions.iter().flat_map(|region| &region.containers);
    let found = Vec::from_iter(containers.map(|new| Expected::new(new, &[new.bytes], run)));
    confirm(found == expected, "the device code, or a pointer to it,")?;

    let is_kept = |range: Range<u64>, new: &[u8]| {
        let same = |part: Range<u64>| {
            let old = &old.file.bytes()[part.start as usize..part.end as usize];
            new.get((part.start - range.start) as usize..)
                .is_some_and(|new| run.starts_with(new, old))
        };
        between(edited, range.clone()).into_iter().all(same)
    };
    for (before, after) in old.file.sections().zip(new.file.sections()) {
        confirm(!before.has_bytes() || is_kept(before.file_range(), after.data()), "a section")?;
    }
    match (&old.loaded, &new.loaded) {
        (Some(before), Some(after)) => check_memory(old, before, &new.file, after, edited, run),
        _ => Ok(()),
    }
}

/// The loader must see the same bytes at the same addresses, and the sections must agree with it.
fn check_memory(
    old: &Host,
    before: &Loaded,
    file: &Elf,
    after: &Loaded,
    edited: &[Range<u64>],
    run: Run,
) -> Result<()> {
    for segment in &before.segments {
        for part in between(edited, segment_range(segment)) {
            let loaded = after.from(segment.p_vaddr + (part.start - segment.p_offset));
            let old = &old.file.bytes()[part.start as usize..part.end as usize];
            confirm(loaded.is_some_and(|loaded| run.starts_with(loaded, old)), "a segment")?;
        }
    }
    let agrees = |file: &Elf, loaded: &Loaded, index: u32| {
        let section = file.section(index);
        let offset = loaded.from(section.address()).map(|bytes| offset_in(file.bytes(), bytes));
        section.has(elf::SHF_ALLOC)
            && !section.data().is_empty()
            && offset == Some(section.file_offset())
    };
    let mut indices = 0..file.section_count().min(old.file.section_count());
    confirm(
        indices.all(|index| agrees(&old.file, before, index) == agrees(file, after, index)),
        "a section",
    )?;
    let names =
        |loaded: &Loaded| loaded.symbols().map(|(symbols, names)| (symbols.len(), names.to_vec()));
    confirm(names(before) == names(after), "the dynamic symbol table")
}

/// The parts of `range` that lie outside the `edited` ones, which are in order.
fn between(edited: &[Range<u64>], range: Range<u64>) -> Vec<Range<u64>> {
    let following = &edited[edited.partition_point(|edit| edit.end <= range.start)..];
    let (mut parts, mut start) = (Vec::new(), range.start);
    for edit in following.iter().take_while(|edit| edit.start < range.end) {
        parts.push(start..edit.start);
        start = edit.end;
    }
    parts.push(start..range.end);
    parts.retain(|part| !part.is_empty());
    parts
}
