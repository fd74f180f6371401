//! A view of a 64-bit little-endian ELF file, the only kind that GPUs and their hosts use.
//!
//! Each table is checked once, when it is opened. After that its accessors cannot fail and copy
//! nothing, so the phases of a link need no error path for a damaged header.

pub mod edit;
pub mod loaded;
mod note;
mod relocation;
mod section;
pub mod shrink;
mod symbol;

pub use note::{Note, notes};
pub use relocation::{Relocation, Relocations};
pub use section::Section;
pub use symbol::{Place, Symbol, SymbolTable};

use crate::{Error, Result};
use object::LittleEndian as LE;
use object::elf::{self, FileHeader64, ProgramHeader64, SectionHeader64, SectionType};
use object::read::elf::{FileHeader as _, SectionHeader as _};
use object::write::elf::{Encoder, FileHeader, ProgramHeader};

/// Writes ELF records of the one class and byte order that we use.
pub fn encoder(machine: elf::Machine) -> Encoder<LE> {
    Encoder::new(LE, true, machine)
}

#[derive(Clone, Copy)]
pub struct Elf<'a> {
    bytes: &'a [u8],
    header: &'a FileHeader64<LE>,
    sections: &'a [SectionHeader64<LE>],
    section_names: &'a [u8],
    /// Kept here, as a look at the header for each section would mostly miss the cache.
    is_cubin: bool,
}

impl<'a> Elf<'a> {
    pub fn parse(bytes: &'a [u8]) -> Result<Self> {
        let malformed = |error: object::Error| Error::malformed("ELF header", error);
        let start = Error::slice(bytes, 0, size_of::<FileHeader64<LE>>() as u64, "the ELF header")?;
        if start.starts_with(&elf::ELFMAG) && start[4..6] != [elf::ELFCLASS64.0, elf::ELFDATA2LSB.0]
        {
            let problem = "only 64-bit little-endian files are read";
            return Err(Error::unsupported("ELF class", problem));
        }
        let header = FileHeader64::<LE>::parse(bytes).map_err(malformed)?;
        let table_size = u64::from(header.e_shnum(LE)) * size_of::<SectionHeader64<LE>>() as u64;
        Error::slice(bytes, header.e_shoff(LE), table_size, "the section header table")?;
        // A cubin ends with its program headers, which few readers look at.
        if let count @ 1.. = u64::from(header.e_phnum(LE)) {
            let size = count * size_of::<ProgramHeader64<LE>>() as u64;
            Error::slice(bytes, header.e_phoff(LE), size, "the program header table")?;
        }
        let sections = header.section_headers(LE, bytes).map_err(malformed)?;
        let is_cubin = header.e_machine(LE) == elf::EM_CUDA;
        let mut file = Self { bytes, header, sections, section_names: &[], is_cubin };
        if !sections.is_empty() {
            file.section_names = file.strings(header.shstrndx(LE, bytes).map_err(malformed)?)?;
        }
        file.sections().try_for_each(|section| section.check())?;
        Ok(file)
    }

    /// The bytes of the first section of this type, without checking the rest of the file.
    pub fn peek(bytes: &'a [u8], kind: SectionType) -> Option<&'a [u8]> {
        let sections = FileHeader64::<LE>::parse(bytes).ok()?.section_headers(LE, bytes).ok()?;
        sections.iter().find(|section| section.sh_type.get(LE) == kind)?.data(LE, bytes).ok()
    }

    pub fn bytes(&self) -> &'a [u8] {
        self.bytes
    }

    pub fn header(&self) -> FileHeader {
        FileHeader::from_raw(LE, self.header)
    }

    /// `e_version`, where old cubins keep the toolkit's version.
    pub fn version(&self) -> u32 {
        self.header.e_version(LE)
    }

    pub fn segments(&self) -> Result<Vec<ProgramHeader>> {
        let table = self.header.program_headers(LE, self.bytes);
        let table: &[ProgramHeader64<LE>] =
            table.map_err(|error| Error::malformed("program headers", error))?;
        Ok(table.iter().map(|raw| ProgramHeader::from_raw(LE, raw)).collect())
    }

    pub fn section_count(&self) -> u32 {
        self.sections.len() as u32
    }

    /// The section at an index that is known to be valid, such as a checked symbol's.
    #[inline]
    pub fn section(&self, index: u32) -> Section<'a> {
        Section::new(self, index)
    }

    /// The section at an index that was read from the file.
    pub fn try_section(&self, index: u32) -> Result<Section<'a>> {
        if index >= self.section_count() {
            return Err(Error::malformed("section index", format!("there is no section {index}")));
        }
        Ok(self.section(index))
    }

    /// All sections, the null section included.
    pub fn sections(
        &self,
    ) -> impl ExactSizeIterator<Item = Section<'a>> + DoubleEndedIterator + use<'a> {
        let file = *self;
        (0..self.section_count()).map(move |index| file.section(index))
    }

    pub fn section_by_name(&self, name: &[u8]) -> Option<Section<'a>> {
        self.sections().find(|section| section.name() == name)
    }

    /// The first symbol table of this type, or an empty one.
    pub fn symbols(&self, kind: SectionType) -> Result<SymbolTable<'a>> {
        let table = self.sections().find(|section| section.kind() == kind);
        table.map_or(Ok(SymbolTable::default()), |table| SymbolTable::parse(self, table))
    }

    /// A string table, cut after its last NUL so that every offset in it starts a whole string.
    fn strings(&self, index: u32) -> Result<&'a [u8]> {
        let table = self.try_section(index)?;
        let bytes = Error::slice(self.bytes, table.file_offset(), table.size(), "a string table")?;
        Ok(&bytes[..memchr::memrchr(0, bytes).map_or(0, |last| last + 1)])
    }
}

/// The NUL-terminated string at `offset`; empty if the offset is outside the table.
#[inline]
pub fn string_at(table: &[u8], offset: u32) -> &[u8] {
    let tail = table.get(offset as usize..).unwrap_or_default();
    &tail[..memchr::memchr(0, tail).unwrap_or(tail.len())]
}

/// A section's bytes as an array of records.
#[inline]
fn records<'a, T: object::Pod>(section: Section<'a>, what: &'static str) -> Result<&'a [T]> {
    object::pod::slice_from_all_bytes(section.data()).map_err(|()| {
        Error::malformed(what, format!("section {} ends within an entry", section.index()))
    })
}
