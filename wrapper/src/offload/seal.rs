//! Seals the output of the host linker's `-r`, whose device code is now linked and registered.
//!
//! A later link must neither link the images again nor add to the tables, so the images are dropped
//! and the tables get the names that this object's own registration code uses.

use super::register::table::Table;
use gpuld_formats::elf::{Elf, edit::Editor};
use gpuld_formats::embedded::Holds;
use gpuld_formats::{Parts, Result};
use object::elf;

/// What is left of a section of images: an empty one that linkers drop.
const EMPTIED: &[u8] = b".gpuld.sealed";

pub fn seal(object: &[u8], seal: u64) -> Result<Parts<'_>> {
    let file = Elf::parse(object)?;
    let mut sealed = Editor::new(&file)?;
    for (index, section) in file.sections().enumerate() {
        if Holds::of(&section) == Some(Holds::UnlinkedImages) {
            sealed.set_excluded(index, EMPTIED, &[]);
        } else if let Some(table) = Table::in_section(section.name()) {
            let flags = section.flags() | elf::SHF_GNU_RETAIN;
            sealed.relabel(index, table.section(Some(seal)).as_bytes(), flags);
        }
    }
    // GNU ld heeds the retain flag only in files that are marked so.
    sealed.header.e_ident.os_abi = elf::ELFOSABI_GNU;
    Ok(sealed.write())
}
