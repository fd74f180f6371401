//! Where variables with static storage are defined.

use super::{Position, Reader, source_path};
use gimli::{AttributeValue, DebuggingInformationEntry, DwAt, UnitRef};
use std::collections::HashMap;

type Entry = DebuggingInformationEntry<Reader>;

/// The position of each variable, by its symbol name.
pub fn read(dwarf: &gimli::Dwarf<Reader>) -> HashMap<Vec<u8>, Position> {
    let mut variables = HashMap::new();
    let mut headers = dwarf.units();
    while let Ok(Some(header)) = headers.next() {
        let Ok(unit) = dwarf.unit(header) else { continue };
        let unit = unit.unit_ref(dwarf);
        let mut entries = unit.entries();
        while let Ok(Some(entry)) = entries.next_dfs() {
            if entry.tag() == gimli::DW_TAG_variable
                && !entry.has_attr(gimli::DW_AT_declaration)
                && let Some((name, position)) = definition(unit, entry)
            {
                variables.entry(name).or_insert(position);
            }
        }
    }
    variables
}

fn definition(unit: UnitRef<Reader>, entry: &Entry) -> Option<(Vec<u8>, Position)> {
    // The definition of a static member leaves out what its declaration has said.
    let declaration = match entry.attr_value(gimli::DW_AT_specification) {
        Some(AttributeValue::UnitRef(offset)) => unit.entry(offset).ok(),
        _ => None,
    };
    let attribute = |name: DwAt| entry.attr(name).or_else(|| declaration.as_ref()?.attr(name));
    // Deeper down, a plain name is that of a local variable and not of a symbol.
    let plain_name = || attribute(gimli::DW_AT_name).filter(|_| entry.depth() == 1);
    let name = attribute(gimli::DW_AT_linkage_name)
        .or_else(|| attribute(gimli::DW_AT_MIPS_linkage_name))
        .or_else(plain_name)?;
    let position = Position {
        file: file_path(unit, attribute(gimli::DW_AT_decl_file)?.udata_value()?)?,
        line: attribute(gimli::DW_AT_decl_line)?.udata_value()?.try_into().ok()?,
        column: 0,
    };
    Some((unit.attr_string(name.value()).ok()?.to_vec(), position))
}

fn file_path(unit: UnitRef<Reader>, index: u64) -> Option<String> {
    let header = unit.line_program.as_ref()?.header();
    let file = header.file(index)?;
    // Folder 0 is the one that the compiler ran in.
    let folder = file.directory(header).filter(|_| file.directory_index() != 0);
    let parts = folder.into_iter().chain([file.path_name()]);
    let parts = parts.filter_map(|part| unit.attr_string(part).ok());
    Some(source_path(unit.comp_dir.clone().into_iter().chain(parts)))
}
