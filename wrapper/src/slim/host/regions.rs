//! Where a host file keeps its device code.

use super::addresses::{self, How, PointerTypes};
use super::code::Evidence;
use crate::slim::run::{Notes, Result};
use gpuld_formats::elf::loaded::Loaded;
use gpuld_formats::elf::shrink::Shrinker;
use gpuld_formats::elf::{Elf, Place, Section};
use gpuld_formats::embedded::{self, Holds};
use gpuld_formats::fatbin::{self, Entry, Kind};
use gpuld_formats::{Error, FileKind};
use object::elf;
use std::collections::BTreeSet;
use std::ops::Range;

/// A device link of no code gives a cubin below this size.
const LARGEST_BLANK_CUBIN: u64 = 8 << 10;

/// A stretch of the file that holds nothing but containers and zeros: a section, if there are any.
pub struct Region<'a> {
    /// Empty for a whole file.
    pub name: String,
    pub section: Option<u32>,
    pub holds: Holds,
    pub range: Range<u64>,
    /// Set if a segment holds it.
    pub address: Option<u64>,
    /// At least one.
    pub containers: Vec<Container<'a>>,
    pub labels: Vec<Label>,
}

pub struct Container<'a> {
    pub bytes: &'a [u8],
    pub offset: u64,
    /// Those that we understand, and so can move with it.
    pub pointers: Vec<Pointer>,
    /// Whether the program hands it to a runtime in a way that we know.
    pub is_registered: bool,
    /// Whether it is the result of a device link by nvcc's protocol.
    pub is_link: bool,
    /// Whether it is blank, and no wrapper points to it.
    pub is_unused: bool,
    /// Why it has to keep its address and its bytes.
    pub pin: Option<String>,
}

/// A 64-bit address of something in a container. Every number but `site` is a file offset.
#[derive(Clone)]
pub struct Pointer {
    /// Its address, or in an object its offset in its section.
    pub site: u64,
    pub place: u64,
    pub target: u64,
    /// The words that have to change with the target: an addend, the pointer itself, or both.
    pub fields: Vec<u64>,
    /// Where its symbol is, if that is not the section's. The symbol moves too.
    pub symbol: Option<u64>,
    pub mark: Mark,
    pub evidence: Evidence,
}

/// What in its container a pointer points to.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Mark {
    Start,
    ImageStart,
    ImageEnd,
}

/// A symbol in a region, by file offsets.
pub struct Label {
    pub entry: u64,
    pub target: u64,
}

/// What a runtime is handed: a magic number, a version, and the address of a container.
#[derive(PartialEq, Eq)]
pub enum Wrapper {
    Plain,
    Link,
}

impl Wrapper {
    /// `head` starts eight bytes before a pointer.
    pub fn of(head: &[u8]) -> Option<Self> {
        match head.get(..8)? {
            b"\xb1\x43\x62\x46\x01\0\0\0" | b"FPIH\x01\0\0\0" => Some(Self::Plain),
            b"\xb1\x43\x62\x46\x02\0\0\0" => Some(Self::Link),
            _ => None,
        }
    }
}

/// Where a part of the file starts.
pub fn offset_in(file: &[u8], part: &[u8]) -> u64 {
    (part.as_ptr().addr() - file.as_ptr().addr()) as u64
}

impl<'a> Container<'a> {
    fn new(file: &[u8], bytes: &'a [u8]) -> Self {
        let offset = offset_in(file, bytes);
        Self {
            bytes,
            offset,
            pointers: Vec::new(),
            is_registered: false,
            is_link: false,
            is_unused: false,
            pin: None,
        }
    }

    pub fn end(&self) -> u64 {
        self.offset + self.bytes.len() as u64
    }

    /// None unless it is a fatbin.
    pub fn entries(&self) -> Result<Vec<Entry<'a>>> {
        if FileKind::of(self.bytes) != FileKind::Fatbin {
            return Ok(Vec::new());
        }
        Ok(fatbin::stored(self.bytes)?.into_iter().flat_map(|part| part.entries).collect())
    }

    /// Whether it is a fatbin with no function and no variable. nvcc ends each host link with a device
    /// link, which gives one if there was nothing to link.
    pub fn is_blank(&self) -> Result<bool> {
        for entry in self.entries()? {
            if entry.kind != Kind::CUBIN || entry.size > LARGEST_BLANK_CUBIN {
                return Ok(false);
            }
            let cubin = entry.contents()?;
            let mut symbols = Elf::parse(&cubin)?.symbols(elf::SHT_SYMTAB)?.iter();
            if symbols.any(|symbol| {
                symbol.kind() != elf::STT_SECTION
                    && matches!(symbol.place(), Place::Section(_))
                    && !symbol.name().starts_with(b".nv.")
                    && !symbol.name().starts_with(b"__nv_")
            }) {
                return Ok(false);
            }
        }
        Ok(FileKind::of(self.bytes) == FileKind::Fatbin)
    }
}

impl<'a> Region<'a> {
    fn new(name: String, holds: Holds, range: Range<u64>, containers: Vec<Container<'a>>) -> Self {
        Self { name, section: None, holds, range, address: None, containers, labels: Vec::new() }
    }

    /// A file that is nothing but containers.
    pub fn of_file(bytes: &'a [u8]) -> Result<Self> {
        let containers =
            embedded::split(bytes)?.into_iter().map(|part| Container::new(bytes, part));
        let is_unlinked = FileKind::of(bytes) == FileKind::OffloadBinary;
        let holds = if is_unlinked { Holds::UnlinkedImages } else { Holds::FatBinaries };
        Ok(Self::new(String::new(), holds, 0..bytes.len() as u64, containers.collect()))
    }

    /// Such as `.nv_fatbin+0x40`.
    pub fn describe(&self, container: &Container) -> String {
        match (&*self.name, container.offset - self.range.start) {
            ("", offset) => format!("container at {offset:#x}"),
            (name, offset) => format!("{name}+{offset:#x}"),
        }
    }

    /// The container at a file offset, or else the one before it, or else the first.
    pub fn container_at(&self, offset: u64) -> usize {
        self.containers.partition_point(|container| container.offset <= offset).saturating_sub(1)
    }
}

/// `None` for a section that is not for device code.
fn holds_of(section: &Section) -> Option<Holds> {
    Holds::of(section).filter(|&holds| holds != Holds::Data && !section.data().is_empty())
}

pub fn has_device_sections(file: &Elf) -> bool {
    file.sections().any(|section| holds_of(&section).is_some())
}

/// `None` for an object. The segments of a file with no device code are none of our business either,
/// whatever their state.
pub fn loaded<'a>(file: &Elf<'a>) -> Result<Option<Loaded<'a>>> {
    let may_hold_code = file.section_count() == 0 || has_device_sections(file);
    let is_linked = file.header().e_type != elf::ET_REL;
    Ok((is_linked && may_hold_code).then(|| Loaded::parse(file)).transpose()?)
}

/// The sections of device code, in the order of the file.
pub fn of_sections<'a>(
    file: &Elf<'a>,
    loaded: Option<&Loaded<'a>>,
    notes: &mut Notes,
) -> Result<Vec<Region<'a>>> {
    let (mut regions, headers) = (Vec::new(), Shrinker::new(file)?);
    for section in file.sections() {
        let Some(holds) = holds_of(&section) else { continue };
        let name = String::from_utf8_lossy(section.name()).to_string();
        let containers = match embedded::split(section.data()) {
            Err(error @ Error::Truncated { .. }) => return Err(error.into()),
            Err(error) => {
                notes.warn(format!("{name} stays as it is: {error}"));
                continue;
            }
            Ok(containers) => containers.into_iter().map(|part| Container::new(file.bytes(), part)),
        };
        let mut region = Region::new(name, holds, section.file_range(), containers.collect());
        region.section = Some(section.index());
        let is_misplaced = match loaded.filter(|_| section.has(elf::SHF_ALLOC)) {
            Some(loaded) => {
                region.address = Some(section.address());
                let in_segment = loaded.from(section.address());
                let in_segment = in_segment.and_then(|rest| rest.get(..section.data().len()));
                !in_segment.is_some_and(|bytes| std::ptr::eq(bytes, section.data()))
            }
            None => headers.is_in_segment(section.index()),
        };
        if is_misplaced || headers.overlaps_section(section.index()) {
            let problem =
                format!("{} is not where the other headers leave room for it", region.name);
            return Err(Error::malformed("section header", problem).into());
        }
        regions.extend((!region.containers.is_empty()).then_some(region));
    }
    regions.sort_by_key(|region| region.range.start);
    Ok(regions)
}

/// For a file without section headers: the containers that wrappers point to, joined where only
/// zeros lie between those of one kind.
pub fn of_wrappers<'a>(
    file: &Elf<'a>,
    loaded: &Loaded<'a>,
    types: PointerTypes,
) -> Result<Vec<Region<'a>>> {
    let mut targets = BTreeSet::new();
    addresses::pointers(file, loaded, types, &mut |found| {
        let head = loaded.from(found.site.wrapping_sub(8));
        if matches!(found.how, How::Pointer { .. }) && head.and_then(Wrapper::of).is_some() {
            targets.insert(found.target);
        }
    })?;
    let mut regions: Vec<Region> = Vec::new();
    for address in targets {
        let container = |rest: &'a [u8]| rest.get(..embedded::measure(rest).ok()? as usize);
        let Some(bytes) = loaded.from(address).and_then(container) else { continue };
        let (container, holds) = (Container::new(file.bytes(), bytes), holds_by_contents(bytes)?);
        let range = container.offset..container.end();
        match regions.last_mut() {
            Some(last) if range.start < last.range.end => {
                return Err(Error::malformed("wrapper", "two containers overlap").into());
            }
            Some(last)
                if last.holds == holds && continues(file.bytes(), last, range.start, address) =>
            {
                last.range.end = range.end;
                last.containers.push(container);
            }
            _ => {
                let name = format!("the device code at {address:#x}");
                let region = Region::new(name, holds, range, vec![container]);
                regions.push(Region { address: Some(address), ..region });
            }
        }
    }
    Ok(regions)
}

/// Whether a container at this offset and address follows the region as a linker would put it.
fn continues(file: &[u8], region: &Region, offset: u64, address: u64) -> bool {
    let gap = &file[region.range.end as usize..offset as usize];
    let align = 1 << (address | crate::slim::clang::PAGE).trailing_zeros();
    region.address == address.checked_sub(offset - region.range.start)
        && gap.len() <= align
        && gap.iter().all(|&byte| byte == 0)
}

/// A module is known by its relocatable cubins.
fn holds_by_contents(container: &[u8]) -> Result<Holds> {
    if FileKind::of(container) == FileKind::Fatbin {
        let parts = fatbin::stored(container)?;
        if let Some(cubin) = parts.iter().find(|part| part.outer.kind == Kind::CUBIN) {
            let mut start = [0; 18];
            let is_read = cubin.payload()?.read_exact(&mut start).is_ok();
            if is_read && start.ends_with(&elf::ET_REL.0.to_le_bytes()) {
                return Ok(Holds::NvccModules);
            }
        }
    }
    Ok(Holds::FatBinaries)
}
