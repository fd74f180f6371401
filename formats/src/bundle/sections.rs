//! Bundles in a host ELF object, as the old HIP driver makes them for relocatable device code.
//!
//! Each entry is an excluded section named for its ID. The host's own entry is a placeholder of one
//! zero byte, which stands for the rest of the object.

use super::{Entry, MAGIC, id_text};
use crate::Result;
use crate::elf::Elf;

/// The entries of an object in the order of its sections, the host's placeholder among them.
pub fn parse<'a>(file: &Elf<'a>) -> Result<Vec<Entry<'a>>> {
    let entries = file.sections().filter_map(|section| {
        let id = section.name().strip_prefix(MAGIC)?;
        Some(id_text(id).map(|id| Entry { id, image: section.data() }))
    });
    entries.collect()
}
