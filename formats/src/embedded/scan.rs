//! Finds images and containers by their magic numbers, and tells where each one ends.

use crate::elf::{Elf, Section};
use crate::{Error, FileKind, Result, bundle, fatbin, offload_binary};
use object::LittleEndian as LE;
use object::elf::{self, FileHeader64};

/// The stretches of `bytes` that start as an image or a container does, and have a size that fits.
pub fn candidates(bytes: &[u8]) -> Vec<&[u8]> {
    let fatbin = fatbin::MAGIC.to_le_bytes();
    let magics: [&[u8]; 5] =
        [&elf::ELFMAG, &fatbin, bundle::MAGIC, b"CCOB", &offload_binary::MAGIC];
    let mut starts: Vec<_> =
        magics.iter().flat_map(|magic| memchr::memmem::find_iter(bytes, magic)).collect();
    starts.sort_unstable();
    let mut candidates = Vec::new();
    let mut end = 0;
    for start in starts {
        let rest = &bytes[start..];
        if start >= end
            && let Some(candidate) = measure(rest).ok().and_then(|size| rest.get(..size as usize))
        {
            candidates.push(candidate);
            end = start + candidate.len();
        }
    }
    candidates
}

/// The size of the image or container at the start of `bytes`.
pub fn measure(bytes: &[u8]) -> Result<u64> {
    match FileKind::of(bytes) {
        FileKind::AmdgpuElf | FileKind::Cubin => measure_elf(bytes),
        FileKind::Fatbin => fatbin::measure(bytes),
        FileKind::Bundle | FileKind::CompressedBundle => bundle::measure(bytes),
        FileKind::OffloadBinary => offload_binary::measure(bytes),
        _ => {
            let start = bytes[..bytes.len().min(8)].escape_ascii();
            Err(Error::malformed("container", format!("no known one starts with \"{start}\"")))
        }
    }
}

/// An ELF file does not state its size: it ends with the last of its tables and sections.
fn measure_elf(bytes: &[u8]) -> Result<u64> {
    let file = Elf::parse(bytes)?;
    let (header, _) =
        object::pod::from_bytes::<FileHeader64<LE>>(bytes).expect("it has been parsed");
    let tables = [
        (header.e_shoff, u64::from(file.section_count()), header.e_shentsize),
        (header.e_phoff, header.e_phnum.get(LE).into(), header.e_phentsize),
    ];
    let tables = tables.map(|(offset, count, size)| {
        offset.get(LE).saturating_add(count * u64::from(size.get(LE)))
    });
    let stored = file.sections().filter(Section::has_bytes);
    Ok(stored.map(|section| section.file_offset() + section.size()).chain(tables).fold(0, u64::max))
}
