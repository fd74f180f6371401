use super::{Elf, string_at};
use crate::compress::{self, Method};
use crate::{Error, FileKind, Result, cuda};
use object::LittleEndian as LE;
use object::elf::{self, CompressionHeader64, SectionFlags, SectionHeader64, SectionType};
use std::borrow::Cow;

/// The largest alignment that a section may ask for.
const MAX_ALIGN: u64 = 1 << 32;
/// In a device object. The padding is a part of the image, so one wrong bit could ask for gigabytes.
const MAX_DEVICE_ALIGN: u64 = 16 << 20;

#[derive(Clone, Copy)]
pub struct Section<'a> {
    raw: &'a SectionHeader64<LE>,
    file: &'a [u8],
    names: &'a [u8],
    index: u32,
    in_cubin: bool,
}

impl<'a> Section<'a> {
    #[inline]
    pub(super) fn new(file: &Elf<'a>, index: u32) -> Self {
        let raw = &file.sections[index as usize];
        Self { raw, file: file.bytes, names: file.section_names, index, in_cubin: file.is_cubin }
    }

    #[inline]
    pub(super) fn check(&self) -> Result<()> {
        let malformed = |problem| {
            Error::malformed("section header", format!("section {} {problem}", self.index))
        };
        if self.has_bytes() {
            Error::slice(self.file, self.file_offset(), self.size(), "a section")?;
        }
        if self.raw.sh_name.get(LE) as usize >= self.names.len().max(1) {
            return Err(malformed("has a name outside the string table"));
        }
        if !self.may_have_alignment(self.align()) {
            return Err(malformed("has an impossible alignment"));
        }
        Ok(())
    }

    #[inline]
    fn may_have_alignment(&self, align: u64) -> bool {
        let is_device_object = || {
            FileKind::of(self.file) != FileKind::HostElf
                && self.file[16..18] == elf::ET_REL.0.to_le_bytes()
        };
        align.is_power_of_two()
            && (align <= MAX_DEVICE_ALIGN || align <= MAX_ALIGN && !is_device_object())
    }

    #[inline]
    pub fn index(&self) -> u32 {
        self.index
    }

    #[inline]
    pub fn name(&self) -> &'a [u8] {
        string_at(self.names, self.raw.sh_name.get(LE))
    }

    /// As `name().starts_with`, without looking for the name's end. A NUL in `prefix` matches that end.
    #[inline]
    pub fn name_starts_with(&self, prefix: &[u8]) -> bool {
        let name = self.names.get(self.raw.sh_name.get(LE) as usize..);
        name.is_some_and(|name| name.starts_with(prefix))
    }

    #[inline]
    pub fn kind(&self) -> SectionType {
        self.raw.sh_type.get(LE)
    }

    #[inline]
    pub fn flags(&self) -> SectionFlags {
        self.raw.sh_flags.get(LE)
    }

    /// Whether any of `flags` is set.
    #[inline]
    pub fn has(&self, flags: SectionFlags) -> bool {
        self.flags().0 & flags.0 != 0
    }

    pub fn address(&self) -> u64 {
        self.raw.sh_addr.get(LE)
    }

    #[inline]
    pub fn file_offset(&self) -> u64 {
        self.raw.sh_offset.get(LE)
    }

    #[inline]
    pub fn size(&self) -> u64 {
        self.raw.sh_size.get(LE)
    }

    /// Where `data` lies in the file.
    pub fn file_range(&self) -> std::ops::Range<u64> {
        self.file_offset()..self.file_offset() + self.data().len() as u64
    }

    #[inline]
    pub fn link(&self) -> u32 {
        self.raw.sh_link.get(LE)
    }

    #[inline]
    pub fn info(&self) -> u32 {
        self.raw.sh_info.get(LE)
    }

    /// A power of two: an alignment of 0 reads as 1.
    #[inline]
    pub fn align(&self) -> u64 {
        self.raw.sh_addralign.get(LE).max(1)
    }

    #[inline]
    pub fn entry_size(&self) -> u64 {
        self.raw.sh_entsize.get(LE)
    }

    /// Whether the section takes space in the file.
    #[inline]
    pub fn has_bytes(&self) -> bool {
        let kind = self.kind();
        kind != elf::SHT_NOBITS
            && kind != elf::SHT_NULL
            && !(self.in_cubin && cuda::occupies_no_file_space(kind))
    }

    /// The bytes as stored; empty for a section that takes no space in the file.
    #[inline]
    pub fn data(&self) -> &'a [u8] {
        if !self.has_bytes() {
            return &[];
        }
        &self.file[self.file_offset() as usize..][..self.size() as usize]
    }

    /// The bytes and their alignment, after undoing `SHF_COMPRESSED`.
    #[inline]
    pub fn decompressed(&self) -> Result<(Cow<'a, [u8]>, u64)> {
        if !self.has(elf::SHF_COMPRESSED) {
            return Ok((Cow::Borrowed(self.data()), self.align()));
        }
        self.decompress()
    }

    fn decompress(&self) -> Result<(Cow<'a, [u8]>, u64)> {
        let (header, stream) =
            object::pod::from_bytes::<CompressionHeader64<LE>>(self.data()).map_err(|()| {
                Error::Truncated { what: "a compression header", offset: self.file_offset() }
            })?;
        let method = match header.ch_type.get(LE) {
            elf::ELFCOMPRESS_ZLIB => Method::Zlib,
            elf::ELFCOMPRESS_ZSTD => Method::Zstd,
            other => return Err(Error::unsupported("section compression", other.0)),
        };
        let align = header.ch_addralign.get(LE).max(1);
        if !self.may_have_alignment(align) {
            return Err(Error::malformed("compression header", "impossible alignment"));
        }
        Ok((Cow::Owned(compress::decompress(method, stream, header.ch_size.get(LE))?), align))
    }
}
