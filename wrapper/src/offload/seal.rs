//! Seals the output of the host linker's `-r`, whose device code is now linked and registered.
//!
//! A later link must neither link the images again nor add to the tables, so the images are dropped
//! and the tables get the names that this object's own registration code uses. No section index
//! changes, which leaves symbols, relocations and groups as they are.

use super::register::table::Table;
use super::scan::holds_unlinked_images;
use gpuld_formats::{Error, Parts, Result, elf::Elf};
use object::elf::{self, FileHeader64, SectionHeader64};
use object::read::elf::FileHeader as _;
use object::{LittleEndian as LE, pod};

/// What is left of a section of images: an empty one that linkers drop.
const EMPTIED: &str = ".gpuld.sealed";

pub fn seal(object: &[u8], seal: u64) -> Result<Parts<'_>> {
    let file = Elf::parse(object)?;
    let malformed = |error: object::Error| Error::malformed("ELF header", error);
    let mut header = *FileHeader64::<LE>::parse(object).map_err(malformed)?;
    let mut headers = header.section_headers(LE, object).map_err(malformed)?.to_vec();
    let names_index = header.shstrndx(LE, object).map_err(malformed)?;
    let mut names = file.try_section(names_index)?.data().to_vec();
    let mut rename = |header: &mut SectionHeader64<LE>, name: &str| {
        header.sh_name.set(LE, names.len() as u32);
        names.extend(name.bytes().chain([0]));
    };

    // Offsets count from the start of the file, whose header is added last.
    let start = size_of_val(&header) as u64;
    let mut body = Parts::default();
    for (section, header) in file.sections().zip(&mut headers).skip(1) {
        header.sh_offset.set(LE, start + body.size());
        if holds_unlinked_images(&section) {
            rename(header, EMPTIED);
            header.sh_type.set(LE, elf::SHT_PROGBITS);
            header.sh_flags.set(LE, elf::SHF_EXCLUDE);
            header.sh_size.set(LE, 0);
        } else if section.index() != names_index {
            body.push(section.data());
            body.align(start);
        }
        if let Some(table) = Table::in_section(section.name()) {
            rename(header, &table.section(Some(seal)));
            header.sh_flags.set(LE, section.flags() | elf::SHF_GNU_RETAIN);
        }
    }
    headers[names_index as usize].sh_offset.set(LE, start + body.size());
    headers[names_index as usize].sh_size.set(LE, names.len() as u64);
    body.push(names);
    body.align(start);
    header.e_shoff.set(LE, start + body.size());
    // GNU ld heeds the retain flag only in files that are marked so.
    header.e_ident.os_abi = elf::ELFOSABI_GNU;

    let mut sealed = Parts::default();
    sealed.push(pod::bytes_of(&header).to_vec());
    sealed.append(body);
    sealed.push(pod::bytes_of_slice(&headers).to_vec());
    Ok(sealed)
}
