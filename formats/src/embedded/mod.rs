//! The one reader of device code in host files.
//!
//! A file is a tree. An archive has members, an object has sections, a section has containers that
//! follow each other, and a container has entries, each with one device image. An image may itself
//! be a container. Every [`Node`] says what its parent calls it and which bytes it takes up, which is
//! what a tool needs to write the file back with some of them changed.
//!
//! A node's children are read on request, so nobody pays for compressed data that they do not need,
//! or fails on damage in it.

pub mod nvcc;
mod producer;
mod scan;

pub use producer::producer;
pub use scan::{candidates, measure};

use crate::elf::{Elf, Section};
use crate::record::split_run;
use crate::{Error, FileKind, Result, archive, bitcode, bundle, fatbin, host, offload_binary};
use object::elf;
use std::ops::Range;

/// Real files nest three deep: an archive, an offload binary, a fatbin.
const MAX_DEPTH: usize = 8;
/// How many nodes a walk into the entries may visit. Entries may overlap, so a small damaged file
/// can claim any number of images.
pub const MAX_NODES: usize = 1 << 20;

/// The error for a file beyond either limit.
pub fn too_large() -> Error {
    let problem = format!("it nests over {MAX_DEPTH} deep or has over {MAX_NODES} parts");
    Error::malformed("container", problem)
}

/// The containers and images that follow each other in a section. Host linkers put zeros between
/// them, and sometimes before them.
pub fn split(bytes: &[u8]) -> Result<Vec<&[u8]>> {
    split_run(bytes, measure)
}

/// Stores bytes that had to be decoded, for as long as the file's own.
pub type Keep<'k, 'a> = &'k dyn Fn(Vec<u8>) -> &'a [u8];

/// Tells which sections to look into.
pub type Wanted<'w> = &'w dyn Fn(Holds) -> bool;

/// What a section of a host file holds.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Holds {
    /// Offload binaries from clang's new driver, which wait for a device link.
    UnlinkedImages,
    /// Fatbins from `nvcc -dc`, which wait for a device link.
    NvccModules,
    /// The offload binaries of an earlier device link, for OpenMP's runtime.
    OpenMpImages,
    /// The bundles or fatbins of an earlier device link, or of code that needed none.
    FatBinaries,
    /// Ordinary data, where GCC's images lie, and files that were turned into C arrays.
    Data,
}

/// The sections that hold nothing but containers, by the start of their names.
const SECTIONS: [(&[u8], Holds); 4] = [
    (offload_binary::SECTION_NAME, Holds::UnlinkedImages),
    (b".hip_fatbin", Holds::FatBinaries),
    (b".nv_fatbin", Holds::FatBinaries),
    (b"__nv_relfatbin", Holds::NvccModules),
];

impl Holds {
    /// `None` for a section that cannot hold device code.
    pub fn of(section: &Section) -> Option<Self> {
        let named = SECTIONS.iter().find(|(name, _)| section.name_starts_with(name));
        let is_typed = section.kind() == offload_binary::SECTION_TYPE;
        let is_loaded = section.has(elf::SHF_ALLOC);
        match is_typed.then_some(Self::UnlinkedImages).or(named.map(|&(_, holds)| holds)) {
            Some(Self::UnlinkedImages) if is_loaded => Some(Self::OpenMpImages),
            None if is_loaded && !section.has(elf::SHF_EXECINSTR) => {
                (section.kind() == elf::SHT_PROGBITS).then_some(Self::Data)
            }
            holds => holds,
        }
    }

    /// The contents of each such section of `file`.
    pub fn in_file<'a>(self, file: &Elf<'a>) -> impl Iterator<Item = &'a [u8]> + use<'a> {
        let sections = file.sections().filter(move |section| Self::of(section) == Some(self));
        sections.map(|section| section.data())
    }
}

/// What a node is to its parent.
#[derive(Debug, Clone)]
pub enum Part<'a> {
    /// A whole file, or what a compressed bundle expands to.
    File,
    Member(&'a [u8]),
    /// The name of a file that the caller has to read; see [`Node::with_contents`].
    ThinMember(&'a [u8]),
    Section(&'a [u8], Holds),
    /// A stretch of ordinary data that starts like an image or a container, perhaps by chance.
    Candidate,
    /// One bundle, fatbin or offload binary, with its header.
    Container,
    /// An image under this ID, in a bundle or in a section from clang's old driver.
    BundleEntry(&'a str),
    OffloadEntry(offload_binary::Entry<'a>),
    /// The node's bytes are the payload as it is stored.
    FatbinEntry(fatbin::Entry<'a>),
}

#[derive(Debug, Clone)]
pub struct Node<'a> {
    pub part: Part<'a>,
    pub bytes: &'a [u8],
    /// Where `bytes` lie in the file, or else in the nearest data above this node that was decoded.
    pub range: Range<u64>,
    /// Whether the bytes were expanded, copied out of bitcode or read from another file.
    pub is_decoded: bool,
    /// The number of archives and containers around it.
    depth: usize,
}

impl<'a> Node<'a> {
    pub fn file(bytes: &'a [u8]) -> Self {
        Self { part: Part::File, bytes, range: 0..bytes.len() as u64, is_decoded: false, depth: 0 }
    }

    /// A child whose bytes are not a part of this node's.
    pub fn with_contents(&self, part: Part<'a>, bytes: &'a [u8]) -> Self {
        Self { part, is_decoded: true, depth: self.depth, ..Self::file(bytes) }
    }

    /// The nodes right below this one, in the order of the file. An image has none.
    pub fn children(&self, keep: Keep<'_, 'a>) -> Result<Vec<Self>> {
        self.open(&|_| true, keep)
    }

    /// The entries of the outermost containers, in the sections that hold what is `wanted`.
    pub fn entries(&self, wanted: Wanted, keep: Keep<'_, 'a>) -> Result<Vec<Self>> {
        let mut entries = Vec::new();
        for child in self.open(wanted, keep)? {
            let below = if child.is_entry() { vec![child] } else { child.entries(wanted, keep)? };
            entries.extend(below);
        }
        Ok(entries)
    }

    pub fn is_entry(&self) -> bool {
        matches!(self.part, Part::BundleEntry(_) | Part::OffloadEntry(_) | Part::FatbinEntry(_))
    }

    pub fn into_offload_entry(self) -> Option<offload_binary::Entry<'a>> {
        if let Part::OffloadEntry(entry) = self.part { Some(entry) } else { None }
    }

    fn open(&self, wanted: Wanted, keep: Keep<'_, 'a>) -> Result<Vec<Self>> {
        use FileKind::{Bundle, CompressedBundle, Fatbin, OffloadBinary};
        if self.depth > MAX_DEPTH {
            return Err(too_large());
        }
        match (&self.part, FileKind::of(self.bytes)) {
            (Part::FatbinEntry(_), _) => Ok(Vec::new()),
            (Part::Section(_, Holds::Data), _) => Ok(self.candidates()),
            (Part::Container, kind) => self.contents_of_container(kind, keep),
            (Part::Section(..), _) | (_, Bundle | CompressedBundle | Fatbin | OffloadBinary) => {
                self.containers()
            }
            (_, FileKind::Archive) => self.members(),
            _ if self.is_entry() => Ok(Vec::new()),
            (_, FileKind::HostElf) => self.elf_sections(wanted),
            (_, FileKind::Bitcode) => self.bitcode_sections(wanted, keep),
            (_, FileKind::Other) if wanted(Holds::Data) => Ok(self.candidates()),
            _ => host::check_file(self.bytes).map(|()| Vec::new()),
        }
    }

    /// A child whose bytes are a part of this node's.
    fn child(&self, part: Part<'a>, bytes: &'a [u8]) -> Self {
        // An empty slice need not point into its parent.
        let offset = bytes.as_ptr().addr().wrapping_sub(self.bytes.as_ptr().addr());
        let start = self.range.start + offset.min(self.bytes.len()) as u64;
        let is_level = matches!(part, Part::Container | Part::Member(_) | Part::ThinMember(_));
        let (range, depth) =
            (start..start + bytes.len() as u64, self.depth + usize::from(is_level));
        Self { part, bytes, range, is_decoded: self.is_decoded, depth }
    }

    fn members(&self) -> Result<Vec<Self>> {
        let node = |member: archive::Member<'a>| match member.bytes {
            Some(bytes) => self.child(Part::Member(member.name), bytes),
            None => self.child(Part::ThinMember(member.name), &[]),
        };
        Ok(archive::members(self.bytes)?.into_iter().map(node).collect())
    }

    fn elf_sections(&self, wanted: Wanted) -> Result<Vec<Self>> {
        let file = Elf::parse(self.bytes)?;
        if file.section_count() == 0 && wanted(Holds::Data) {
            return Ok(self.candidates());
        }
        let sections = file.sections().filter_map(|section| {
            let holds = Holds::of(&section).filter(|&holds| wanted(holds))?;
            Some(self.child(Part::Section(section.name(), holds), section.data()))
        });
        Ok(self.bundle_entries(bundle::sections::parse(&file)?).chain(sections).collect())
    }

    fn bitcode_sections(&self, wanted: Wanted, keep: Keep<'_, 'a>) -> Result<Vec<Self>> {
        host::check_file(self.bytes)?;
        let mut sections = Vec::new();
        for (name, holds) in SECTIONS.into_iter().filter(|&(_, holds)| wanted(holds)) {
            for contents in bitcode::section_contents(self.bytes, name)? {
                sections.push(self.with_contents(Part::Section(name, holds), keep(contents)));
            }
        }
        Ok(sections)
    }

    fn candidates(&self) -> Vec<Self> {
        let found = scan::candidates(self.bytes).into_iter();
        found.map(|bytes| self.child(Part::Candidate, bytes)).collect()
    }

    fn containers(&self) -> Result<Vec<Self>> {
        let containers = split(self.bytes)?.into_iter();
        let node = |bytes| match FileKind::of(bytes) {
            FileKind::AmdgpuElf | FileKind::Cubin => self.child(Part::File, bytes),
            _ => self.child(Part::Container, bytes),
        };
        Ok(containers.map(node).collect())
    }

    fn contents_of_container(&self, kind: FileKind, keep: Keep<'_, 'a>) -> Result<Vec<Self>> {
        Ok(match kind {
            FileKind::CompressedBundle => {
                vec![self.with_contents(Part::File, keep(bundle::expand(self.bytes)?.into_owned()))]
            }
            FileKind::Bundle => self.bundle_entries(bundle::parse(self.bytes)?).collect(),
            FileKind::Fatbin => (fatbin::parse(self.bytes)?.into_iter())
                .flat_map(|fatbin| fatbin.entries)
                .map(|entry| self.child(Part::FatbinEntry(entry), entry.stored))
                .collect(),
            _ => (offload_binary::parse(self.bytes)?.into_iter())
                .map(|entry| (entry.image, Part::OffloadEntry(entry)))
                .map(|(image, part)| self.child(part, image))
                .collect(),
        })
    }

    fn bundle_entries(&self, entries: Vec<bundle::Entry<'a>>) -> impl Iterator<Item = Self> {
        entries.into_iter().map(|entry| self.child(Part::BundleEntry(entry.id), entry.image))
    }
}
