//! Device code that lies in ordinary data: GCC's offload images, and files turned into C arrays.

use gpuld_formats::elf::{Elf, Section};
use gpuld_formats::{FileKind, bundle, fatbin, offload_binary};
use object::LittleEndian as LE;
use object::elf::{self, FileHeader64};

pub fn may_hold_images(section: &Section) -> bool {
    section.kind() == elf::SHT_PROGBITS
        && section.has(elf::SHF_ALLOC)
        && !section.has(elf::SHF_EXECINSTR)
}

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
            && let Some(candidate) = measure(rest).and_then(|size| rest.get(..size as usize))
        {
            candidates.push(candidate);
            end = start + candidate.len();
        }
    }
    candidates
}

fn measure(bytes: &[u8]) -> Option<u64> {
    match FileKind::of(bytes) {
        FileKind::AmdgpuElf | FileKind::Cubin => measure_elf(bytes),
        FileKind::Fatbin => fatbin::measure(bytes).ok(),
        FileKind::Bundle | FileKind::CompressedBundle => bundle::measure(bytes).ok(),
        FileKind::OffloadBinary => offload_binary::measure(bytes).ok(),
        _ => None,
    }
}

/// An ELF file does not state its size: it ends with the last of its tables and sections.
fn measure_elf(bytes: &[u8]) -> Option<u64> {
    let file = Elf::parse(bytes).ok()?;
    let (header, _) = object::pod::from_bytes::<FileHeader64<LE>>(bytes).ok()?;
    let tables = [
        (header.e_shoff, u64::from(file.section_count()), header.e_shentsize),
        (header.e_phoff, header.e_phnum.get(LE).into(), header.e_phentsize),
    ];
    let tables = tables.map(|(offset, count, size)| {
        offset.get(LE).saturating_add(count * u64::from(size.get(LE)))
    });
    let stored = file.sections().filter(Section::has_bytes);
    stored.map(|section| section.file_offset() + section.size()).chain(tables).max()
}
