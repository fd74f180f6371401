//! A linked host file as the dynamic loader sees it: through its program headers alone.

use super::Elf;
use super::shrink::segment_range;
use crate::record::Record;
use crate::{Error, Result};
use object::elf::{self, Dyn64, DynamicTag, FileHeader64, Rela64, Relr64, Sym64};
use object::read::elf::{GnuHashTable, HashTable, RelrIterator};
use object::write::elf::ProgramHeader;
use object::{LittleEndian as LE, Pod, pod};

type Header = FileHeader64<LE>;

pub struct Loaded<'a> {
    bytes: &'a [u8],
    /// The `PT_LOAD` segments. Each lies within the file, and its addresses do not wrap.
    pub segments: Vec<ProgramHeader>,
    /// Without the final `DT_NULL`.
    pub dynamic: &'a [Dyn64<LE>],
}

impl<'a> Loaded<'a> {
    pub fn parse(file: &Elf<'a>) -> Result<Self> {
        let mut loaded = Self { bytes: file.bytes, segments: Vec::new(), dynamic: &[] };
        for segment in file.segments()? {
            let contents =
                || Error::slice(file.bytes, segment.p_offset, segment.p_filesz, "a segment");
            if segment.p_type == elf::PT_LOAD {
                let size = segment.p_memsz;
                let end = segment.p_vaddr.max(segment.p_paddr).checked_add(size);
                if end.is_none() || size < contents()?.len() as u64 {
                    return Err(Error::malformed("segment", "its size in memory is impossible"));
                }
                loaded.segments.push(segment);
            } else if segment.p_type == elf::PT_DYNAMIC {
                let entries: &[Dyn64<LE>] = whole_records(contents()?);
                let mut lists = entries.split(|entry| entry.d_tag.get(LE) == elf::DT_NULL);
                loaded.dynamic = lists.next().unwrap_or_default();
            }
        }
        Ok(loaded)
    }

    /// The bytes from an address to the end of what the file holds for its segment.
    pub fn from(&self, address: u64) -> Option<&'a [u8]> {
        let segment = self.segment_at(address)?;
        let (range, skipped) = (segment_range(segment), address - segment.p_vaddr);
        Some(&self.bytes[(range.start + skipped) as usize..range.end as usize])
    }

    /// The segment that has this address's byte in the file.
    pub fn segment_at(&self, address: u64) -> Option<&ProgramHeader> {
        self.segments.iter().find(|segment| {
            address.checked_sub(segment.p_vaddr).is_some_and(|skipped| skipped < segment.p_filesz)
        })
    }

    /// The 64-bit word at an address.
    pub fn word(&self, address: u64) -> Option<u64> {
        u64::read(self.from(address)?, 0, "").ok()
    }

    /// The relocations of both `DT_RELA` and `DT_JMPREL`.
    pub fn relocations(&self) -> Result<impl Iterator<Item = &'a Rela64<LE>> + use<'a>> {
        let plain: &[Rela64<LE>] = self.table(elf::DT_RELA, self.value(elf::DT_RELASZ))?;
        Ok(plain.iter().chain(self.table(elf::DT_JMPREL, self.value(elf::DT_PLTRELSZ))?))
    }

    /// The addresses that `DT_RELR` relocates.
    pub fn packed_relocations(&self) -> Result<impl Iterator<Item = u64> + use<'a>> {
        let table: &[Relr64<LE>] = self.table(elf::DT_RELR, self.value(elf::DT_RELRSZ))?;
        Ok(RelrIterator::<Header>::new(LE, table))
    }

    /// The tag of a table of relocations that neither of those two reads.
    pub fn unread_relocations(&self) -> Option<&'static str> {
        const TABLES: [(DynamicTag, &str); 6] = [
            (elf::DT_REL, "DT_REL"),
            (DynamicTag(0x4000_0026), "DT_CREL"),
            (elf::DT_ANDROID_REL, "DT_ANDROID_REL"),
            (elf::DT_ANDROID_RELA, "DT_ANDROID_RELA"),
            (elf::DT_ANDROID_RELR, "DT_ANDROID_RELR"),
            (DynamicTag(0x7000_0012), "DT_AARCH64_AUTH_RELR"),
        ];
        TABLES.into_iter().find_map(|(tag, name)| self.value(tag).map(|_| name))
    }

    /// The dynamic symbols and their names. Only the hash tables and relocations tell their number.
    pub fn symbols(&self) -> Result<(&'a [Sym64<LE>], &'a [u8])> {
        let hash_table = |tag| self.from(self.value(tag)?);
        let of_gnu = || {
            let table = GnuHashTable::<Header>::parse(LE, hash_table(elf::DT_GNU_HASH)?).ok()?;
            table.symbol_table_length(LE)
        };
        let of_sysv = || {
            Some(
                HashTable::<Header>::parse(LE, hash_table(elf::DT_HASH)?)
                    .ok()?
                    .symbol_table_length(),
            )
        };
        let used = self.relocations()?.map(|entry| (entry.r_info.get(LE) >> 32) + 1);
        let count = used.chain(of_sysv().or_else(of_gnu).map(u64::from)).max();
        let size = count.map(|count| count * size_of::<Sym64<LE>>() as u64);
        Ok((
            self.table(elf::DT_SYMTAB, size)?,
            self.table(elf::DT_STRTAB, self.value(elf::DT_STRSZ))?,
        ))
    }

    pub fn value(&self, tag: DynamicTag) -> Option<u64> {
        let entry = self.dynamic.iter().find(|entry| entry.d_tag.get(LE) == tag)?;
        Some(entry.d_val.get(LE))
    }

    /// The table that a tag points to; empty if there is none.
    fn table<T: Pod>(&self, tag: DynamicTag, size: Option<u64>) -> Result<&'a [T]> {
        let (Some(address), Some(size @ 1..)) = (self.value(tag), size) else { return Ok(&[]) };
        let table = self.from(address).and_then(|bytes| bytes.get(..size as usize));
        let problem = || format!("its table at {address:#x} lies outside the segments");
        table.map(whole_records).ok_or_else(|| Error::malformed("dynamic section", problem()))
    }
}

fn whole_records<T: Pod>(bytes: &[u8]) -> &[T] {
    pod::slice_from_bytes(bytes, bytes.len() / size_of::<T>()).map_or(&[], |(records, _)| records)
}
