//! Cuts ranges out of an ELF file, and corrects the file offsets in its headers.
//!
//! No section changes its index or its place among the others, and bytes that belong to no section
//! stay. So it suits files whose layout we do not fully understand.

use super::{Elf, encoder};
use crate::splice::Splice;
use crate::{Error, Parts, Result};
use object::elf::{self, FileHeader64, ProgramHeader64, SectionHeader64};
use object::write::elf::{ProgramHeader, SectionHeader};
use object::{LittleEndian as LE, pod};
use std::ops::Range;

pub const FILE_HEADER_SIZE: u64 = size_of::<FileHeader64<LE>>() as u64;
pub const SEGMENT_HEADER_SIZE: u64 = size_of::<ProgramHeader64<LE>>() as u64;
/// A section's place in the file needs no more alignment than a page, whatever its address needs.
pub(super) const MAX_FILE_ALIGN: u64 = 4096;

/// Until it is written, every offset in it is one in the old file.
pub struct Shrinker<'a> {
    file: Elf<'a>,
    pub splice: Splice<'a>,
    pub sections: Vec<SectionHeader>,
    pub segments: Vec<ProgramHeader>,
    /// Where the program headers go. Whoever adds some has to find room for them.
    pub segments_offset: u64,
}

impl<'a> Shrinker<'a> {
    pub fn new(file: &Elf<'a>) -> Result<Self> {
        let from_raw = |raw: &SectionHeader64<LE>| SectionHeader::from_raw(LE, raw);
        Ok(Self {
            file: *file,
            splice: Splice::new(file.bytes),
            sections: file.sections.iter().map(from_raw).collect(),
            segments: file.segments()?,
            segments_offset: file.header.e_phoff.get(LE),
        })
    }

    /// Gives a section that no segment holds contents that are no longer than its own.
    pub fn shorten(&mut self, index: u32, mut contents: Parts<'a>) {
        let section = &mut self.sections[index as usize];
        let old = section.sh_offset..section.sh_offset + section.sh_size;
        section.sh_size = contents.size();
        let freed = old.end - old.start - contents.size();
        contents.push(vec![0; (freed % self.alignment_after(old.end)) as usize]);
        self.splice.replace(old, contents);
    }

    /// Whether another section has some of this one's bytes.
    pub fn overlaps_section(&self, index: u32) -> bool {
        let range = self.file.section(index).file_range();
        self.file
            .sections()
            .any(|other| other.index() != index && overlap(&other.file_range(), &range))
    }

    pub fn is_in_segment(&self, index: u32) -> bool {
        let range = self.file.section(index).file_range();
        self.segments.iter().any(|segment| overlap(&segment_range(segment), &range))
    }

    /// A cut at `offset` must be a multiple of this, so that all after it stays aligned.
    fn alignment_after(&self, offset: u64) -> u64 {
        let sections = self.file.sections().filter(|section| section.file_offset() >= offset);
        let segments = self.segments.iter().filter(|segment| segment.p_offset >= offset);
        let alignments = sections.map(|section| section.align().min(MAX_FILE_ALIGN));
        alignments.chain(segments.map(|segment| segment.p_align)).fold(8, u64::max)
    }

    /// Returns the new file, and the ranges of the old one that differ in it.
    pub fn write(mut self) -> Result<(Parts<'a>, Vec<Range<u64>>)> {
        let (shifts, encoder) = (self.splice.shifts(), encoder(self.file.header().e_machine));
        let (mut sections, mut segments) = (Vec::new(), Vec::new());
        for mut section in self.sections {
            section.sh_offset = shifts.apply(section.sh_offset);
            encoder.section_header(&mut sections, &section);
        }
        let count = u16::try_from(self.segments.len()).ok().filter(|&count| count != elf::PN_XNUM);
        let count = count.ok_or_else(|| Error::unsupported("ELF file", "too many segments"))?;
        for mut segment in self.segments {
            segment.p_offset = shifts.apply(segment.p_offset);
            // An offset and an address must agree in as many bits as the alignment claims.
            let agreeing_bits = segment.p_offset.wrapping_sub(segment.p_vaddr).trailing_zeros();
            if segment.p_type == elf::PT_LOAD {
                segment.p_align = segment.p_align.min(1 << agreeing_bits.min(63));
            }
            encoder.program_header(&mut segments, &segment);
        }
        let mut header = *self.file.header;
        self.splice.overwrite(header.e_shoff.get(LE), sections);
        self.splice.overwrite(self.segments_offset, segments);
        header.e_shoff.set(LE, shifts.apply(header.e_shoff.get(LE)));
        header.e_phoff.set(LE, shifts.apply(self.segments_offset));
        header.e_phnum.set(LE, count);
        self.splice.overwrite(0, pod::bytes_of(&header).to_vec());
        let edited = self.splice.edited().collect();
        Ok((self.splice.finish()?, edited))
    }
}

/// The part of the file that a segment holds.
pub fn segment_range(segment: &ProgramHeader) -> Range<u64> {
    segment.p_offset..segment.p_offset.saturating_add(segment.p_filesz)
}

pub fn overlap(first: &Range<u64>, second: &Range<u64>) -> bool {
    first.start.max(second.start) < first.end.min(second.end)
}

/// A device image with its debug sections emptied, or `None` if it has none. Call frame information
/// stays: it is small, and a debugger needs it for any backtrace.
pub fn without_debug_info(image: &[u8]) -> Result<Option<Vec<u8>>> {
    let file = Elf::parse(image)?;
    let is_debug = |index: u32| {
        let name = file.try_section(index).map_or(&[][..], |section| section.name());
        // From sm_100, a cubin has a second set of sections under this prefix.
        let name = name.strip_prefix(b".nv.merc").unwrap_or(name);
        (name.starts_with(b".debug_") || name.starts_with(b".nv_debug_")) && name != b".debug_frame"
    };
    let mut shrinker = Shrinker::new(&file)?;
    let mut has_changed = false;
    for section in file.sections().filter(|section| !section.data().is_empty()) {
        let name = section.name().strip_prefix(b".nv.merc").unwrap_or(section.name());
        let relocates_debug = name.starts_with(b".rel") && is_debug(section.info());
        if is_debug(section.index()) || relocates_debug {
            let index = section.index();
            if !shrinker.overlaps_section(index) && !shrinker.is_in_segment(index) {
                shrinker.shorten(index, Parts::default());
            }
            let header = &mut shrinker.sections[index as usize];
            header.sh_size = 0;
            header.sh_flags.0 &= !elf::SHF_COMPRESSED.0;
            has_changed = true;
        }
    }
    let write = || Ok(shrinker.write()?.0.join().into_owned());
    has_changed.then(write).transpose()
}
