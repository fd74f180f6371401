//! Bundles in a host ELF object, as the old HIP driver makes them for relocatable device code.
//!
//! Each entry is an excluded section named for its ID. The host's own entry is a placeholder of one
//! zero byte, which stands for the rest of the object.

use super::{Entry, MAGIC, id_text};
use crate::elf::{Elf, Place};
use crate::{Error, Parts, Result};
use object::elf::{self, FileHeader64, SectionHeader64};
use object::read::elf::FileHeader as _;
use object::{LittleEndian as LE, pod};
use std::borrow::Cow;

/// What the host's section holds.
pub const HOST_PLACEHOLDER: &[u8] = &[0];

const WHAT: &str = "host object";
/// A section's place in an object file needs no more alignment than a page, whatever its address needs.
const MAX_FILE_ALIGN: u64 = 4096;

/// The entries of an object in the order of its sections, the host's placeholder among them.
pub fn parse<'a>(file: &Elf<'a>) -> Result<Vec<Entry<'a>>> {
    let entries = file.sections().filter_map(|section| {
        let id = section.name().strip_prefix(MAGIC)?;
        Some(id_text(id).map(|id| Entry { id, image: section.data() }))
    });
    entries.collect()
}

/// The object without its entries.
pub fn strip<'a>(file: &Elf<'a>) -> Result<Parts<'a>> {
    write(file, &[] as &[(&str, &[u8])])
}

/// The object with these entries in place of any that it has. No other section changes its index, so
/// symbols, relocations and groups stay as they are.
pub fn write<'a>(file: &Elf<'a>, entries: &[(impl AsRef<str>, &'a [u8])]) -> Result<Parts<'a>> {
    let mut object = Object::read(file)?;
    object.remove_entries(file)?;
    for (id, image) in entries {
        object.add_entry(id.as_ref(), image);
    }
    object.write(loaded_part(file)?)
}

struct Object<'a> {
    header: FileHeader64<LE>,
    sections: Vec<(SectionHeader64<LE>, Cow<'a, [u8]>)>,
    names_index: usize,
}

impl<'a> Object<'a> {
    fn read(file: &Elf<'a>) -> Result<Self> {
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
        Ok(Self { header, sections, names_index })
    }

    fn names(&mut self) -> &mut Vec<u8> {
        self.sections[self.names_index].1.to_mut()
    }

    /// Entries are the last sections, unless a tool has reordered them or given them symbols. Those
    /// that cannot go become empty and nameless.
    fn remove_entries(&mut self, file: &Elf) -> Result<()> {
        let mut last_needed = self.names_index;
        for section in file.sections() {
            let index = section.index() as usize;
            if !section.name().starts_with(MAGIC) || index == self.names_index {
                last_needed = last_needed.max(index);
                continue;
            }
            let name = self.sections[index].0.sh_name.get(LE) as usize;
            // The end of the name may double as a shorter string.
            self.names()[name..][..MAGIC.len()].fill(0);
            self.sections[index].1 = Cow::Borrowed(&[]);
        }
        if last_needed + 1 < self.sections.len() {
            for symbol in file.symbols(elf::SHT_SYMTAB)?.iter() {
                if let Place::Section(index) = symbol.place() {
                    last_needed = last_needed.max(index as usize);
                }
            }
            self.sections.truncate(last_needed + 1);
        }
        Ok(())
    }

    fn add_entry(&mut self, id: &str, image: &'a [u8]) {
        let zeros = [0; size_of::<SectionHeader64<LE>>()];
        let mut header = *pod::from_bytes::<SectionHeader64<LE>>(&zeros).expect("sized to fit").0;
        header.sh_name.set(LE, self.names().len() as u32);
        header.sh_type.set(LE, elf::SHT_PROGBITS);
        header.sh_flags.set(LE, elf::SHF_EXCLUDE);
        header.sh_addralign.set(LE, 1);
        self.names().extend([MAGIC, id.as_bytes(), b"\0"].concat());
        self.sections.push((header, image.into()));
    }

    /// Lays the sections out afresh, but for those in `loaded`, the start of the old file.
    fn write(mut self, loaded: &'a [u8]) -> Result<Parts<'a>> {
        let (old_header, loaded_rest) = loaded.split_at(size_of::<FileHeader64<LE>>());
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
        Ok(parts)
    }
}

/// The start of the file that must not move: its header, and the segments if it is a linked file.
fn loaded_part<'a>(file: &Elf<'a>) -> Result<&'a [u8]> {
    let ends = file.segments()?.into_iter().map(|it| it.p_offset.saturating_add(it.p_filesz));
    let end = ends.fold(size_of::<FileHeader64<LE>>() as u64, u64::max);
    Error::slice(file.bytes(), 0, end, "a segment")
}
