//! Which part of which file lies at each mapping's addresses.
//!
//! The dynamic loader places a file's segments by their addresses, plus one bias. A file that a
//! program has mapped for itself lies there as it is on disk.

use super::maps::Mapping;
use foldhash::HashSet;
use gpuld_formats::elf::Section;
use object::elf;
use object::write::elf::ProgramHeader;
use std::ops::Range;
use std::path::Path;

pub struct Region<'a> {
    pub mapping: &'a Mapping,
    /// The file whose contents are here. For `.bss`, that of the mapping before.
    pub file: Option<&'a Path>,
    /// What the loader added to the file's addresses; `None` if the file is mapped as data.
    pub bias: Option<u64>,
}

impl Region<'_> {
    pub fn file_offset(&self, address: u64) -> u64 {
        self.mapping.offset.saturating_add(address - self.mapping.range.start)
    }

    /// The addresses in this region that hold the section, and the offset in it of the first.
    pub fn part_of(&self, section: &Section) -> Option<(Range<u64>, u64)> {
        let Mapping { range, offset, .. } = self.mapping;
        match self.bias {
            Some(bias) => window(
                range,
                range.start,
                span(section.address().wrapping_add(bias), section.size()),
            ),
            None => {
                window(range, *offset, span(section.file_offset(), section.data().len() as u64))
            }
        }
    }
}

/// One region for each mapping. A file with an executable mapping is taken to be the loader's.
pub fn of(
    mappings: &[Mapping],
    segments: impl Fn(&Path) -> Option<Vec<ProgramHeader>>,
) -> Vec<Region<'_>> {
    let code = mappings.iter().filter(|mapping| mapping.is_executable());
    let loaded: HashSet<_> = code.filter_map(Mapping::file).collect();
    let mut regions: Vec<Region> = Vec::new();
    for mapping in mappings {
        let (file, before) = (mapping.file(), regions.last());
        regions.push(match before.filter(|before| is_bss_of(mapping, before)) {
            Some(before) => Region { mapping, ..*before },
            None => {
                let expected =
                    before.filter(|before| before.file == file).and_then(|before| before.bias);
                let segments = file.filter(|file| loaded.contains(file)).and_then(&segments);
                Region {
                    mapping,
                    file,
                    bias: segments.and_then(|segments| bias(mapping, segments, expected)),
                }
            }
        });
    }
    regions
}

/// The loader maps the zeroed end of a file's data as anonymous memory right after the rest.
fn is_bss_of(mapping: &Mapping, before: &Region) -> bool {
    let is_anonymous = mapping.name.as_os_str().is_empty() || mapping.name == Path::new("[heap]");
    is_anonymous && before.bias.is_some() && before.mapping.range.end == mapping.range.start
}

/// Segments can share a page of the file, so a mapping's offset may fit several. The right one
/// gives the bias of the file's mapping before, or else has the mapping's kind of access.
fn bias(mapping: &Mapping, mut segments: Vec<ProgramHeader>, expected: Option<u64>) -> Option<u64> {
    let Mapping { range, offset, permissions, .. } = mapping;
    let is_mapped = |segment: &ProgramHeader| {
        window(range, *offset, span(segment.p_offset, segment.p_filesz)).is_some()
    };
    segments.retain(|segment| segment.p_type == elf::PT_LOAD && is_mapped(segment));
    segments.sort_by_key(|segment| segment.p_flags.contains(elf::PF_X) != mapping.is_executable());
    let start_of_file = range.start.wrapping_sub(*offset);
    let bias = |segment: &ProgramHeader| {
        start_of_file.wrapping_add(segment.p_offset).wrapping_sub(segment.p_vaddr)
    };
    // The loader keeps the holes between segments mapped, with no access.
    let is_hole = permissions.starts_with("---");
    let fits =
        |&expected: &u64| is_hole || segments.iter().any(|segment| bias(segment) == expected);
    expected.filter(fits).or_else(|| segments.first().map(bias))
}

/// `addresses` show the positions from `first` on. This gives those that show some of `wanted`, and
/// how much of `wanted` lies before them.
pub fn window(addresses: &Range<u64>, first: u64, wanted: Range<u64>) -> Option<(Range<u64>, u64)> {
    let shown = span(first, addresses.end - addresses.start);
    let (start, end) = (shown.start.max(wanted.start), shown.end.min(wanted.end));
    let address = |position: u64| addresses.start + (position - first);
    (start < end).then(|| (address(start)..address(end), start - wanted.start))
}

fn span(start: u64, size: u64) -> Range<u64> {
    start..start.saturating_add(size)
}
