//! One entry of a fatbin: its header, and the image in it.

use crate::compress::{Method, decompress};
use crate::cuda::{Arch, Variant};
use crate::record::Record;
use crate::{Error, Result};
use scroll::{IOread, IOwrite, SizeWith};
use std::borrow::Cow;

/// The alignment of a fatbin and of each of its parts.
pub const ALIGN: u64 = 8;

/// The bits of an entry's flags.
pub mod flags {
    pub const BITS_64: u64 = 0x1;
    pub const DEBUG: u64 = 0x2;
    /// Set by the obsolete option `--cuda`.
    pub const CUDA: u64 = 0x4;
    pub const LINUX_HOST: u64 = 0x10;
    pub const LZ4: u64 = 0x2000;
    pub const ZSTD: u64 = 0x8000;
    /// The payload is in a private encoding, as fatbinary stores compressed LTO IR.
    pub const OPAQUE: u64 = 0x1_0000;
    /// For one architecture only, as in `sm_90a`.
    pub const ARCH_SPECIFIC: u64 = 0x10_0000;
    /// For one family only, as in `sm_100f`.
    pub const FAMILY_SPECIFIC: u64 = 0x20_0000;
    /// The options record holds the cubin's `.nv.compat` attributes, after a zero byte that its
    /// size does not count.
    pub const ATTRIBUTES: u64 = 0x100_0000;
}

#[derive(IOread, IOwrite, SizeWith, Default)]
pub(super) struct EntryHeader {
    pub kind: u16,
    pub format: u16,
    pub header_size: u32,
    pub padded_size: u64,
    pub compressed_size: u32,
    /// Where an offset and a size stand that locate the options, or 0.
    pub options_record: u32,
    pub minor_version: u16,
    pub major_version: u16,
    pub sm: u32,
    pub identifier_offset: u32,
    pub identifier_size: u32,
    pub flags: u64,
    pub opaque: u64,
    pub expanded_size: u64,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Kind(pub u16);

impl Kind {
    pub const PTX: Self = Self(1);
    pub const CUBIN: Self = Self(2);
    pub const LTO_IR: Self = Self(8);
    /// The PTX of a module that went into a link, kept by `nvcc --relocatable-ptx`.
    pub const RELOCATABLE_PTX: Self = Self(0x40);
    /// The bytecode of CUDA Tile, which the driver compiles as it does PTX.
    pub const TILE_IR: Self = Self(0x80);
    /// Holds other entries. A parsed fatbin lists those in its place.
    pub(super) const CONCATENATED: Self = Self(0x100);

    pub fn is_known(self) -> bool {
        [Self::PTX, Self::CUBIN, Self::LTO_IR, Self::RELOCATABLE_PTX, Self::TILE_IR].contains(&self)
    }

    /// Whether every driver that can run an image of this version also reads zstd. The early
    /// drivers for CUDA 12 do not, and cannot run PTX 9 or cubins of ABI 8 either.
    pub fn implies_zstd(self, version: (u16, u16)) -> bool {
        version >= if self == Self::CUBIN { (1, 8) } else { (9, 0) }
    }
}

pub(super) const VARIANT_FLAGS: [(Variant, u64); 2] =
    [(Variant::Specific, flags::ARCH_SPECIFIC), (Variant::Family, flags::FAMILY_SPECIFIC)];

impl EntryHeader {
    /// `head` starts with this header, and has the strings that it points to.
    pub fn entry<'a>(&self, head: &'a [u8], payload: &'a [u8]) -> Result<Entry<'a>> {
        const STRING: &str = "a fatbin entry's text";
        let string =
            |offset: u32, size: u32| Error::slice(head, offset.into(), size.into(), STRING);
        let options = match u64::from(self.options_record) {
            0 => &[],
            _ if Kind(self.kind) == Kind::CONCATENATED => &[],
            record => {
                let gap = u32::from(self.flags & flags::ATTRIBUTES != 0);
                let offset = u32::read(head, record, STRING)?.saturating_add(gap);
                string(offset, u32::read(head, record + 4, STRING)?)?
            }
        };
        let mut entry = Entry {
            kind: Kind(self.kind),
            arch: self.arch()?,
            version: (self.major_version, self.minor_version),
            flags: self.flags,
            identifier: string(self.identifier_offset, self.identifier_size)?,
            options,
            stored: payload,
            size: self.padded_size,
            shared: None,
            head,
        };
        // Taken for plain, such a payload would pass for a damaged image.
        if self.compressed_size != 0 && entry.compression().is_none() {
            entry.flags |= flags::OPAQUE;
        }
        if entry.compression().is_some() {
            entry.stored =
                Error::slice(payload, 0, self.compressed_size.into(), "a fatbin payload")?;
            entry.size = self.expanded_size;
        }
        Ok(entry)
    }

    fn arch(&self) -> Result<Arch> {
        let sm =
            self.sm.try_into().map_err(|_| Error::malformed("fatbin", "impossible SM number"))?;
        let variant = VARIANT_FLAGS.iter().find(|(_, flag)| self.flags & flag != 0);
        Ok(Arch { sm, variant: variant.map_or(Variant::Plain, |&(variant, _)| variant) })
    }
}

#[derive(Debug, Clone, Copy)]
pub struct Entry<'a> {
    pub kind: Kind,
    pub arch: Arch,
    /// Major and minor: the ISA version of PTX, or 1 and the ABI version of a cubin.
    pub version: (u16, u16),
    pub flags: u64,
    /// The source file's name, or empty.
    pub identifier: &'a [u8],
    /// The `ptxas` options for PTX, the compiler's for LTO IR, a cubin's attributes, or empty.
    pub options: &'a [u8],
    /// The payload as it lies in the file, perhaps compressed.
    pub stored: &'a [u8],
    /// The size of the payload once expanded.
    pub size: u64,
    /// Set if `stored` holds other entries' payloads too.
    pub shared: Option<Shared>,
    /// Its header and the strings after it; empty if it is not from a fatbin.
    pub head: &'a [u8],
}

/// Where a payload lies in a stream that several entries share, once that is expanded.
#[derive(Debug, Clone, Copy)]
pub struct Shared {
    pub offset: u64,
    pub total_size: u64,
}

impl<'a> Entry<'a> {
    pub fn compression(&self) -> Option<Method> {
        let methods = [(flags::ZSTD, Method::Zstd), (flags::LZ4, Method::Lz4)];
        methods.into_iter().find(|(flag, _)| self.flags & flag != 0).map(|(_, method)| method)
    }

    /// The image: borrowed unless it was compressed. PTX comes without its final NUL.
    pub fn contents(&self) -> Result<Cow<'a, [u8]>> {
        if self.flags & flags::OPAQUE != 0 {
            let found = "it is in NVIDIA's private encoding, or another that is unknown";
            return Err(Error::unsupported(
                "fatbin entry",
                format!("{found} (flags {:#x})", self.flags),
            ));
        }
        let end = |image: &[u8]| {
            let is_text = matches!(self.kind, Kind::PTX | Kind::RELOCATABLE_PTX);
            is_text.then(|| memchr::memchr(0, image)).flatten().unwrap_or(image.len())
        };
        let total_size = self.shared.map_or(self.size, |shared| shared.total_size);
        let start = self.shared.map_or(0, |shared| shared.offset as usize);
        let Some(method) = self.compression() else {
            let image = Error::slice(self.stored, start as u64, self.size, "a fatbin payload")?;
            return Ok(image[..end(image)].into());
        };
        let mut image = decompress(method, self.stored, total_size)?;
        image.truncate(start + end(&image[start..][..self.size as usize]));
        Ok(if self.shared.is_some() { image.split_off(start) } else { image }.into())
    }
}

/// A size for one of the header's 32-bit fields.
pub(super) fn narrow(size: usize) -> Result<u32> {
    let what = "a part of a fatbin entry";
    size.try_into().map_err(|_| Error::TooLarge { what, size: size as u64, limit: u32::MAX.into() })
}
