use super::concat::Concatenation;
use super::entry::{ALIGN, Entry, EntryHeader, Kind, VARIANT_FLAGS, flags, narrow};
use super::{Header, MAGIC, ptx};
use crate::compress::{Effort, Method, read_exactly};
use crate::cuda::{Arch, Variant};
use crate::elf::Elf;
use crate::record::Record;
use crate::{Error, Parts, Result};
use std::borrow::Cow;
use std::io::Read;

/// The first architecture whose entries repeat the cubin's attributes.
const FIRST_SM_WITH_ATTRIBUTES: u16 = 100;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Compression {
    Lz4,
    Zstd(Effort),
}

impl Compression {
    pub const BALANCED: Self = Self::Zstd(Effort::Balance);

    /// Compresses the `size` bytes of a payload, and makes `header` say so.
    pub(super) fn apply(
        self,
        header: &mut EntryHeader,
        mut payload: impl Read,
        size: u64,
        threads: usize,
    ) -> Result<Vec<u8>> {
        let (stream, flag) = match self {
            Self::Lz4 => {
                (lz4_flex::block::compress(&read_exactly(&mut payload, size, size)?), flags::LZ4)
            }
            Self::Zstd(effort) => (effort.compress(payload, size, threads)?, flags::ZSTD),
        };
        header.flags = header.flags & !(flags::LZ4 | flags::ZSTD) | flag;
        header.compressed_size = narrow(stream.len())?;
        header.expanded_size = size;
        Ok(stream)
    }
}

/// An entry to be written. The constructors give what `fatbinary -64 --compress=false` gives.
#[derive(Debug, Clone)]
pub struct Image<'a> {
    kind: Kind,
    arch: Arch,
    version: (u16, u16),
    payload: Cow<'a, [u8]>,
    options: Option<&'a [u8]>,
    /// The headers of the entries that this one holds.
    inner_headers: Vec<u8>,
    pub flags: u64,
    pub identifier: &'a [u8],
    pub compression: Option<Compression>,
}

impl<'a> Image<'a> {
    pub fn cubin(arch: Arch, cubin: &'a [u8]) -> Result<Self> {
        let file = Elf::parse(cubin)?;
        let header = file.header();
        if header.e_machine != object::elf::EM_CUDA {
            return Err(Error::unsupported("fatbin image", "the ELF file is not a cubin"));
        }
        // The program headers come last, so only they show a cut near the end.
        file.segments()?;
        let mut image = Self::new(Kind::CUBIN, arch, (1, header.abi_version.into()), cubin.into());
        if arch.sm >= FIRST_SM_WITH_ATTRIBUTES {
            image.options = file.section_by_name(b".nv.compat").map(|section| section.data());
            image.flags |= flags::ATTRIBUTES;
        }
        Ok(image)
    }

    /// `options` are for whichever `ptxas` compiles the text later.
    pub fn ptx(arch: Arch, text: &[u8], options: &'a [u8]) -> Result<Self> {
        let text = ptx::strip(text)?;
        let version = crate::ptx::Header::read(&text)
            .map(|header| header.version)
            .ok_or_else(|| Error::malformed("PTX", "there is no .version directive"))?;
        Ok(Self { options: Some(options), ..Self::new(Kind::PTX, arch, version, text.into()) })
    }

    /// `options` are those of the compiler that made the IR.
    pub fn lto_ir(arch: Arch, ir: &'a [u8], options: &'a [u8]) -> Result<Self> {
        let [major, minor] = u16::read(ir, 4, "the header of LTO IR")?.to_le_bytes().map(u16::from);
        Ok(Self {
            options: Some(options),
            ..Self::new(Kind::LTO_IR, arch, (major, minor), ir.into())
        })
    }

    /// `options` are for whichever `tileiras` compiles the bytecode later.
    pub fn tile_ir(arch: Arch, ir: &'a [u8], options: &'a [u8]) -> Result<Self> {
        let Some(&[major, minor, low, high, ..]) = ir.strip_prefix(b"\x7fTileIR\0") else {
            return Err(Error::malformed("tile IR", "its header is wrong"));
        };
        let version = (u16::from_be_bytes([major, minor]), u16::from_le_bytes([low, high]));
        Ok(Self { options: Some(options), ..Self::new(Kind::TILE_IR, arch, version, ir.into()) })
    }

    /// One entry for all of `images`, which must not be empty.
    fn concatenated(
        images: Vec<Self>,
        compression: impl Fn(Compression) -> Compression,
    ) -> Result<Self> {
        let mut inner = Concatenation::default();
        for image in &images {
            let (header, strings) = image.head()?;
            inner.add(header, &strings, &image.payload)?;
        }
        let (inner_headers, payloads) = inner.finish()?;
        Ok(Self {
            inner_headers,
            flags: images[0].flags & (flags::BITS_64 | flags::LINUX_HOST | flags::DEBUG),
            compression: Some(compression(images[0].usual_compression())),
            ..Self::new(
                Kind::CONCATENATED,
                Arch { sm: 0, variant: Variant::Plain },
                (0, 1),
                payloads.into(),
            )
        })
    }

    /// A module's PTX entry, to be carried along in the fatbin of a link.
    pub fn relocatable_ptx(entry: &Entry<'a>, module_id: &'a [u8]) -> Result<Self> {
        let text = [&entry.contents()?, &b"\0"[..]].concat();
        Ok(Self {
            options: Some(entry.options),
            flags: entry.flags & !(flags::LZ4 | flags::ZSTD),
            identifier: module_id,
            compression: entry.compression().map(|method| match method {
                Method::Lz4 => Compression::Lz4,
                _ => Compression::BALANCED,
            }),
            ..Self::new(Kind::RELOCATABLE_PTX, entry.arch, entry.version, text.into())
        })
    }

    /// The method that the image's own toolkit takes by default.
    pub fn usual_compression(&self) -> Compression {
        if self.kind.implies_zstd(self.version) { Compression::BALANCED } else { Compression::Lz4 }
    }

    /// The size of the payload before compression.
    pub fn size(&self) -> usize {
        self.payload.len()
    }

    fn new(kind: Kind, arch: Arch, version: (u16, u16), payload: Cow<'a, [u8]>) -> Self {
        let variant = VARIANT_FLAGS
            .iter()
            .find(|(known, _)| *known == arch.variant)
            .map_or(0, |&(_, flag)| flag);
        let flags = flags::BITS_64 | flags::LINUX_HOST | variant;
        Self {
            kind,
            arch,
            version,
            payload,
            options: None,
            inner_headers: Vec::new(),
            flags,
            identifier: &[],
            compression: None,
        }
    }

    /// The header, but for the payload's sizes, and what follows it.
    fn head(&self) -> Result<(EntryHeader, Vec<u8>)> {
        let mut header = EntryHeader {
            kind: self.kind.0,
            format: 0x0101,
            major_version: self.version.0,
            minor_version: self.version.1,
            sm: self.arch.sm.into(),
            flags: self.flags,
            ..EntryHeader::default()
        };
        self.strings(&mut header).map(|strings| (header, strings))
    }

    /// The entry, ready for [`join`]. Its bytes do not depend on the number of threads.
    pub fn write(self, threads: usize) -> Result<Parts<'a>> {
        let (mut header, strings) = self.head()?;
        let size = self.payload.len() as u64;
        let payload = match self.compression {
            Some(method) => method.apply(&mut header, &*self.payload, size, threads)?.into(),
            None => self.payload,
        };
        Ok(lay_out(header, strings.into(), payload))
    }

    /// What follows the fixed header: the identifier, then the options record and the options.
    fn strings(&self, header: &mut EntryHeader) -> Result<Vec<u8>> {
        let end = |strings: &[u8]| narrow(EntryHeader::size() as usize + strings.len());
        let add = |strings: &mut Vec<u8>, text: &[u8]| {
            strings.extend(text);
            strings.resize((strings.len() + 1).next_multiple_of(ALIGN as usize), 0);
        };
        let mut strings = self.inner_headers.clone();
        if !strings.is_empty() {
            header.options_record = end(&[])?;
        }
        if !self.identifier.is_empty() {
            header.identifier_offset = end(&strings)?;
            header.identifier_size = narrow(self.identifier.len())?;
            add(&mut strings, self.identifier);
        }
        if let Some(options) = self.options {
            header.options_record = end(&strings)?;
            strings.extend((header.options_record + 8).to_le_bytes());
            strings.extend(narrow(options.len())?.to_le_bytes());
            strings.extend((self.flags & flags::ATTRIBUTES != 0).then_some(0));
            add(&mut strings, options);
        }
        header.header_size = end(&strings)?;
        Ok(strings)
    }
}

/// An entry of these three parts. `header` is given the payload's padded size.
pub(super) fn lay_out<'a>(
    mut header: EntryHeader,
    strings: Cow<'a, [u8]>,
    payload: Cow<'a, [u8]>,
) -> Parts<'a> {
    header.padded_size = (payload.len() as u64).next_multiple_of(ALIGN);
    let padding = vec![0; header.padded_size as usize - payload.len()];
    let mut parts = Parts::default();
    parts.push_record(header);
    parts.push(strings);
    parts.push(payload);
    parts.push(padding);
    parts
}

/// Lays out a fatbin, one image after the other. Cubins that are not compressed stay borrowed.
pub fn write<'a>(images: impl IntoIterator<Item = Image<'a>>) -> Result<Parts<'a>> {
    images.into_iter().map(|image| image.write(1)).collect::<Result<Vec<_>>>().map(join)
}

/// The fatbin of entries that are already written.
pub fn join<'a>(written: impl IntoIterator<Item = Parts<'a>>) -> Parts<'a> {
    let mut entries = Parts::default();
    written.into_iter().for_each(|entry| entries.append(entry));
    let header_size = Header::size() as u16;
    let mut parts = Parts::default();
    parts.push_record(Header {
        magic: MAGIC,
        version: 1,
        header_size,
        entries_size: entries.size(),
    });
    parts.append(entries);
    parts
}

/// Makes one image of like cubins, and one of the PTX texts, so that they are compressed together.
/// These follow the other images. `compression` chooses their method, given the usual one.
pub fn concatenate<'a>(
    images: Vec<Image<'a>>,
    compression: impl Fn(Compression) -> Compression,
) -> Result<Vec<Image<'a>>> {
    let group = |image: &Image| (image.kind, image.flags & flags::ATTRIBUTES);
    let all = Vec::from_iter(images.iter().map(group));
    let is_alone = |image: &Image| {
        !matches!(image.kind, Kind::CUBIN | Kind::PTX)
            || all.iter().filter(|&&other| other == group(image)).count() == 1
    };
    let (mut entries, mut rest): (Vec<_>, Vec<_>) = images.into_iter().partition(is_alone);
    while let Some(first) = rest.first().map(group) {
        let alike = rest.extract_if(.., |image| group(image) == first).collect();
        entries.push(Image::concatenated(alike, &compression)?);
    }
    Ok(entries)
}
