//! Rewrites an ELF file with some sections renamed, replaced or added.
//!
//! No section changes its index, so symbols, relocations and groups stay as they are.

use super::Elf;
use super::shrink::MAX_FILE_ALIGN;
use crate::{Error, Parts, Result};
use object::elf::{self, FileHeader64, SectionFlags, SectionHeader64};
use object::read::elf::FileHeader as _;
use object::{LittleEndian as LE, pod};
use std::borrow::Cow;

const WHAT: &str = "host object";

pub struct Editor<'a> {
    pub header: FileHeader64<LE>,
    /// Each section's offset and size follow from its contents when the file is written.
    pub sections: Vec<(SectionHeader64<LE>, Cow<'a, [u8]>)>,
    /// The section that holds the sections' names.
    pub names_index: usize,
    /// The start of the file that must not move: its header, and the segments if it is a linked file.
    loaded: &'a [u8],
}

impl<'a> Editor<'a> {
    pub fn new(file: &Elf<'a>) -> Result<Self> {
        let (bytes, malformed) = (file.bytes(), |error| Error::malformed(WHAT, error));
        let header = *FileHeader64::<LE>::parse(bytes).map_err(malformed)?;
        let names_index = header.shstrndx(LE, bytes).map_err(malformed)? as usize;
        let headers = header.section_headers(LE, bytes).map_err(malformed)?;
        let contents = || file.sections().map(|section| section.data());
        if contents().map(<[u8]>::len).sum::<usize>() > bytes.len() {
            return Err(Error::malformed(WHAT, "its sections overlap"));
        }
        if file.try_section(names_index as u32)?.kind() != elf::SHT_STRTAB {
            return Err(Error::malformed(WHAT, "its sections' names are not in a string table"));
        }
        let sections = headers.iter().copied().zip(contents().map(Cow::Borrowed)).collect();
        let mut loaded_size = size_of_val(&header) as u64;
        for segment in file.segments()? {
            loaded_size = loaded_size.max(segment.p_offset.saturating_add(segment.p_filesz));
        }
        let loaded = Error::slice(bytes, 0, loaded_size, "a segment")?;
        Ok(Self { header, sections, names_index, loaded })
    }

    pub fn names(&mut self) -> &mut Vec<u8> {
        self.sections[self.names_index].1.to_mut()
    }

    /// Gives a section a new name and new flags.
    pub fn relabel(&mut self, index: usize, name: &[u8], flags: SectionFlags) {
        let offset = self.names().len() as u32;
        self.names().extend(name.iter().chain(&[0]));
        self.sections[index].0.sh_name.set(LE, offset);
        self.sections[index].0.sh_flags.set(LE, flags);
    }

    /// Makes the section at `index`, which may be the next new one, one that linkers leave out.
    pub fn set_excluded(&mut self, index: usize, name: &[u8], contents: &'a [u8]) {
        let zeros = [0; size_of::<SectionHeader64<LE>>()];
        let mut header = *pod::from_bytes::<SectionHeader64<LE>>(&zeros).expect("sized to fit").0;
        header.sh_type.set(LE, elf::SHT_PROGBITS);
        header.sh_addralign.set(LE, 1);
        self.sections
            .splice(index..self.sections.len().min(index + 1), [(header, contents.into())]);
        self.relabel(index, name, elf::SHF_EXCLUDE);
    }

    /// Gives each section a new file offset, except for those that a segment holds.
    pub fn write(mut self) -> Parts<'a> {
        let (old_header, loaded_rest) = self.loaded.split_at(size_of::<FileHeader64<LE>>());
        let mut body = Parts::from(loaded_rest);
        let align = |body: &mut Parts, align: u64| {
            let end = old_header.len() as u64 + body.size();
            let start = end.next_multiple_of(align.clamp(1, MAX_FILE_ALIGN));
            body.push(vec![0; (start - end) as usize]);
            start
        };
        let mut table = Vec::with_capacity(self.sections.len());
        for (mut header, contents) in self.sections {
            let is_loaded =
                !loaded_rest.is_empty() && header.sh_flags.get(LE).contains(elf::SHF_ALLOC);
            let kind = header.sh_type.get(LE);
            if !is_loaded && kind != elf::SHT_NULL {
                header.sh_offset.set(LE, align(&mut body, header.sh_addralign.get(LE)));
                if kind != elf::SHT_NOBITS {
                    header.sh_size.set(LE, contents.len() as u64);
                }
                body.push(contents);
            }
            table.push(header);
        }
        // A count that is too large for the file header goes in the null section.
        let fits = table.len() < elf::SHN_LORESERVE.into();
        let count = table.len() as u64;
        table[0].sh_size.set(LE, if fits { 0 } else { count });
        self.header.e_shnum.set(LE, if fits { count as u16 } else { 0 });
        self.header.e_shoff.set(LE, align(&mut body, 8));

        let mut parts = Parts::default();
        parts.push(pod::bytes_of(&self.header).to_vec());
        parts.append(body);
        parts.push(pod::bytes_of_slice(&table).to_vec());
        parts
    }
}
