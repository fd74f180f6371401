//! Bundles in a host ELF object, as the old HIP driver makes them for relocatable device code.
//!
//! Each entry is an excluded section named for its ID. The host's own entry is a placeholder of one
//! zero byte, which stands for the rest of the object.

use super::{Entry, MAGIC, id_text};
use crate::elf::edit::Editor;
use crate::elf::{Elf, Place};
use crate::{Parts, Result};
use object::{LittleEndian as LE, elf};

/// What the host's section holds.
pub const HOST_PLACEHOLDER: &[u8] = &[0];

/// The entries of an object in the order of its sections, the host's placeholder among them.
pub fn parse<'a>(file: &Elf<'a>) -> Result<Vec<Entry<'a>>> {
    let entries = file.sections().filter_map(|section| {
        let id = section.name_starts_with(MAGIC).then(|| &section.name()[MAGIC.len()..])?;
        Some(id_text(id).map(|id| Entry { id, image: section.data() }))
    });
    entries.collect()
}

/// The object without its entries.
pub fn strip<'a>(file: &Elf<'a>) -> Result<Parts<'a>> {
    write(file, &[] as &[(&str, &[u8])])
}

/// The object with these entries in place of any that it has.
pub fn write<'a>(file: &Elf<'a>, entries: &[(impl AsRef<str>, &'a [u8])]) -> Result<Parts<'a>> {
    let mut object = Editor::new(file)?;
    remove_entries(&mut object, file)?;
    for (id, image) in entries {
        object.set_excluded(
            object.sections.len(),
            &[MAGIC, id.as_ref().as_bytes()].concat(),
            image,
        );
    }
    Ok(object.write())
}

/// Entries are the last sections, unless a tool has reordered them or given them symbols. Those
/// that cannot go become empty and nameless.
fn remove_entries(object: &mut Editor, file: &Elf) -> Result<()> {
    let mut last_needed = object.names_index;
    for section in file.sections() {
        let index = section.index() as usize;
        if !section.name().starts_with(MAGIC) || index == object.names_index {
            last_needed = last_needed.max(index);
            continue;
        }
        let name = object.sections[index].0.sh_name.get(LE) as usize;
        // The end of the name may double as a shorter string.
        object.names()[name..][..MAGIC.len()].fill(0);
        object.sections[index].1 = Default::default();
    }
    if last_needed + 1 < object.sections.len() {
        for symbol in file.symbols(elf::SHT_SYMTAB)?.iter() {
            if let Place::Section(index) = symbol.place() {
                last_needed = last_needed.max(index as usize);
            }
        }
        object.sections.truncate(last_needed + 1);
    }
    Ok(())
}
