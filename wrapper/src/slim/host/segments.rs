//! Cuts the space that a linked file's device code no longer needs out of the file.
//!
//! No address outside the device code changes. The segment that holds the space becomes two, with
//! unmapped addresses between them, and whole pages of the file go.

use super::references::Host;
use super::room::{ALIGN, Room};
use crate::slim::run::{Notes, Result};
use gpuld_formats::Parts;
use gpuld_formats::elf::loaded::Loaded;
use gpuld_formats::elf::shrink::{
    FILE_HEADER_SIZE, SEGMENT_HEADER_SIZE, Shrinker, overlap, segment_range,
};
use gpuld_linker::base::text::size;
use gpuld_linker::{Code, Diagnostic};
use object::elf;
use object::write::elf::ProgramHeader;
use std::ops::Range;

/// Free space in a segment.
struct Hole {
    /// In the file. It starts where the device code now ends, and ends where the next thing starts.
    range: Range<u64>,
    /// The address of its start.
    address: u64,
    /// What is cut must be a multiple of this.
    page: u64,
    /// Whether the segment goes on after it.
    splits: bool,
}

impl Hole {
    fn can_spare(&self, size: u64) -> bool {
        self.range.start.is_multiple_of(ALIGN)
            && self.range.end - self.range.start >= size + self.page
    }
}

/// `freed` has the unused end of each region, in the order of the file.
pub fn cut<'a>(
    host: &Host<'a>,
    loaded: &Loaded,
    freed: &[Range<u64>],
    shrinker: &mut Shrinker<'a>,
    notes: &mut Notes,
) -> Result<()> {
    let (mut holes, mut stuck) = (Vec::new(), 0);
    for range in freed {
        match hole(host, &shrinker.segments, range) {
            Some(hole) if hole.range.end - hole.range.start >= hole.page => holes.push(hole),
            Some(_) => zero(shrinker, range.clone()),
            None => {
                stuck += range.end - range.start;
                zero(shrinker, range.clone());
            }
        }
    }
    // A cut before the table would change its offset, but not its address.
    let old_table = shrinker.segments_offset;
    let moves_table = |hole: &Hole| hole.splits || hole.range.start < old_table;
    while holes.iter().any(moves_table) && !place_table(host, loaded, &mut holes, shrinker)? {
        let hole = holes.remove(0);
        // The first hole is too small to hold anything, or else the file is laid out strangely.
        stuck += Some(hole.range.end - hole.range.start)
            .filter(|&size| size > 16 * hole.page)
            .unwrap_or(0);
        zero(shrinker, hole.range);
    }
    if stuck != 0 {
        let stuck = size(stuck);
        notes
            .warn(format!("{stuck} stay in the file as zeros, since its segments cannot be split"));
    }
    let is_stripped = host.file.sections().all(|section| section.kind() != elf::SHT_SYMTAB);
    if old_table == FILE_HEADER_SIZE && shrinker.segments_offset != old_table && !is_stripped {
        let message = "its program headers have moved to a place where eu-strip would lose them";
        let help = "strip it before slim; afterwards, use GNU strip or llvm-strip";
        notes.warnings.push(Diagnostic::warning(Code::Unsupported, message).help(help));
    }
    for hole in &holes {
        split(hole, &mut shrinker.segments);
        let kept = (hole.range.end - hole.range.start) % hole.page;
        shrinker.splice.replace(hole.range.clone(), vec![0; kept as usize]);
    }
    let table_size = shrinker.segments.len() as u64 * SEGMENT_HEADER_SIZE;
    for segment in shrinker.segments.iter_mut().filter(|segment| segment.p_type == elf::PT_PHDR) {
        (segment.p_filesz, segment.p_memsz) = (table_size, table_size);
    }
    Ok(())
}

/// For free space that stays in the file.
fn zero(shrinker: &mut Shrinker, range: Range<u64>) {
    // GNU strip would close a gap before the program headers, and leave their address behind.
    if range.end == shrinker.segments_offset {
        let mut sections = shrinker.sections.iter_mut().filter(|section| section.sh_size != 0);
        if let Some(section) =
            sections.find(|it| range.start.checked_sub(it.sh_offset) == Some(it.sh_size))
        {
            section.sh_size += range.end - range.start;
        }
    }
    shrinker.splice.overwrite(range.start, vec![0; (range.end - range.start) as usize]);
}

/// `None` if the space cannot be unmapped.
fn hole(host: &Host, segments: &[ProgramHeader], freed: &Range<u64>) -> Option<Hole> {
    let mut holders = segments.iter().filter(|segment| overlap(&segment_range(segment), freed));
    let segment = holders.next().filter(|_| holders.next().is_none())?;
    let whole = segment_range(segment);
    // GNU strip wants a segment to start with a section.
    let starts = host
        .file
        .sections()
        .filter(|section| section.has_bytes())
        .map(|section| section.file_offset());
    let next = starts.filter(|start| (freed.end..whole.end).contains(start)).min();
    let end = next.unwrap_or(freed.end);
    let has_only_zeros_after = end == whole.end && segment.p_memsz != segment.p_filesz;
    // A kernel for AArch64 may have pages of 64 KiB, if the file's own alignment allows them.
    let largest_page =
        if host.file.header().e_machine == elf::EM_AARCH64 { 64 << 10 } else { 4096 };
    (segment.p_type == elf::PT_LOAD && whole.start <= freed.start && !has_only_zeros_after).then(
        || Hole {
            range: freed.start..end,
            address: segment.p_vaddr + (freed.start - whole.start),
            page: segment.p_align.clamp(4096, largest_page),
            splits: end < whole.end,
        },
    )
}

/// Gives the new table of program headers a place. Returns whether there is one.
fn place_table<'a>(
    host: &Host<'a>,
    loaded: &Loaded,
    holes: &mut [Hole],
    shrinker: &mut Shrinker<'a>,
) -> Result<bool> {
    let count = shrinker.segments.len() + holes.iter().filter(|hole| hole.splits).count();
    let room = Room::find(&host.file, loaded, count).filter(|_| !host.refers_to_notes);
    let address = if let Some(room) = room
        && let Some(hole) = holes.iter_mut().find(|hole| hole.can_spare(room.size()))
    {
        let (tables, address) =
            room.clear(&host.file, loaded, (hole.range.start, hole.address), shrinker)?;
        shrinker.splice.overwrite(hole.range.start, Parts::from(tables));
        hole.range.start += room.size();
        hole.address += room.size();
        address
    } else {
        let Some(address) = give_table_a_segment(loaded, &mut holes[0], count + 1, shrinker) else {
            return Ok(false);
        };
        address
    };
    for segment in shrinker.segments.iter_mut().filter(|segment| segment.p_type == elf::PT_PHDR) {
        (segment.p_offset, segment.p_vaddr, segment.p_paddr) =
            (shrinker.segments_offset, address, address);
    }
    Ok(true)
}

/// Puts the table right after the device code, and returns its address. GNU strip keeps a table that
/// is not at the start of the file only if a segment starts with it.
fn give_table_a_segment(
    loaded: &Loaded,
    hole: &mut Hole,
    count: usize,
    shrinker: &mut Shrinker,
) -> Option<u64> {
    let (offset, address, size) =
        (hole.range.start, hole.address, count as u64 * SEGMENT_HEADER_SIZE);
    // Older kernels take a program's table to lie as far from its first byte in memory as in the file.
    let is_program = shrinker.segments.iter().any(|segment| segment.p_type == elf::PT_INTERP)
        || loaded.dynamic.is_empty();
    let first = loaded.segments.first()?;
    let is_as_far = address.wrapping_sub(offset) == first.p_vaddr.wrapping_sub(first.p_offset);
    if !hole.can_spare(size) || is_program && !is_as_far {
        return None;
    }
    let table = Hole { range: offset..offset, address, page: hole.page, splits: true };
    split(&table, &mut shrinker.segments);
    shrinker.segments_offset = offset;
    hole.range.start += size;
    hole.address += size;
    Some(address)
}

/// Ends the segment at the hole's start, and starts another at its end.
fn split(hole: &Hole, segments: &mut Vec<ProgramHeader>) {
    let holds_it = |segment: &ProgramHeader| {
        segment.p_type == elf::PT_LOAD && segment_range(segment).contains(&hole.range.start)
    };
    let Some(index) = segments.iter().position(holds_it) else { return };
    let before = &mut segments[index];
    let skipped = hole.range.end - before.p_offset;
    let after = ProgramHeader {
        p_offset: hole.range.end,
        p_vaddr: before.p_vaddr + skipped,
        p_paddr: before.p_paddr + skipped,
        p_filesz: before.p_filesz - skipped,
        p_memsz: before.p_memsz - skipped,
        ..before.clone()
    };
    before.p_filesz = hole.range.start - before.p_offset;
    before.p_memsz = before.p_filesz;
    if hole.splits {
        segments.insert(index + 1, after);
    }
}
