//! Looks in the host linker's output for device code that the device link left out.
//!
//! Such a program would register a kernel that has no code, and fail only when it is launched. Two
//! traces show that a member was taken. Its entries are in the output's table of kernels and
//! variables, which even a stripped file has. And the output defines its global symbols.

use super::symbols::{is_shared_library, names};
use crate::offload::register::table::Table;
use foldhash::{HashMap, HashSet};
use gpuld_formats::elf::{Elf, Place, Relocations, Section, string_at};
use gpuld_formats::{FileKind, names::demangle};
use gpuld_linker::input::InputFile;
use gpuld_linker::input::extract::Role;
use gpuld_linker::{Code, Diagnostic, Errors, Result};
use object::elf;

/// An input of the host link, and what was expected of it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Expected {
    Taken,
    /// It has device code, and was to stay in its archive.
    LeftOut,
    Irrelevant,
}

/// `is_linked` tells whether a member that was to be left out is in the device links all the same,
/// because device code refers to it.
pub fn check(
    output: &[u8],
    inputs: &[(&InputFile, Expected)],
    is_linked: impl Fn(&InputFile) -> bool,
) -> Result<()> {
    // With `--oformat=binary` there is nothing to read.
    let Ok(output) = Elf::parse(output) else { return Ok(()) };
    let mut entries = unexpected_entries(&output, inputs).unwrap_or_default();
    let mut symbols = unexpected_symbols(&output, inputs);
    let mut errors = Errors::default();
    for (index, &(file, _)) in
        inputs.iter().enumerate().filter(|(_, input)| input.1 == Expected::LeftOut)
    {
        let mut own_entries = entries_of_input(file).unwrap_or_default();
        own_entries.retain(|name| entries.remove(name));
        let trace = symbols.remove(&index).or(own_entries.first().copied());
        if let Some(name) = trace.filter(|_| !is_linked(file)) {
            let message = format!("the host linker took {file}, whose device code was not linked");
            let error = Diagnostic::error(Code::UndefinedSymbol, message).file(file).symbol(name);
            errors.push(error.note(format!("the output has its symbol {}", demangle(name))).help(
                "gpuld did not foresee this; ask for the member with -u SYMBOL or --whole-archive",
            ));
        }
    }
    if let Some(name) = entries.into_iter().min() {
        let message = format!(
            "the host linker took a file whose device code was not linked: it registers {}",
            demangle(name)
        );
        let error = Diagnostic::error(Code::UndefinedSymbol, message).symbol(name);
        errors.push(error.help("name that object or its library on the linker's command line"));
    }
    errors.check()
}

/// The names that the output registers, and none of the files that were to be taken.
fn unexpected_entries<'a>(
    output: &Elf<'a>,
    inputs: &[(&InputFile, Expected)],
) -> Option<HashSet<&'a [u8]>> {
    let mut entries = HashSet::from_iter(entry_names(output)?);
    for (file, _) in inputs.iter().filter(|(_, expected)| *expected == Expected::Taken) {
        if !entries.is_empty() {
            entries_of_input(file)?.into_iter().for_each(|name| _ = entries.remove(name));
        }
    }
    Some(entries)
}

/// By the index of a member that was to be left out: a symbol of the output that can come only from there.
fn unexpected_symbols<'a>(
    output: &Elf,
    inputs: &[(&InputFile<'a>, Expected)],
) -> HashMap<usize, &'a [u8]> {
    let left_out = inputs.iter().enumerate().filter(|(_, input)| input.1 == Expected::LeftOut);
    let objects =
        left_out.filter_map(|(index, (file, _))| Some((index, Elf::parse(file.bytes).ok()?)));
    let mut owners: HashMap<_, _> = objects
        .flat_map(|(index, object)| {
            strong_definitions(&object).map(move |(name, size)| (name, (index, size)))
        })
        .collect();
    if !owners.is_empty() {
        // A script, or a file that we were not told of, may define the name too, but hardly with that size.
        let in_output: HashSet<_> = strong_definitions(output).collect();
        owners.retain(|&name, &mut (_, size)| in_output.contains(&(name, size)));
    }
    for (file, _) in inputs.iter().filter(|(_, expected)| *expected != Expected::LeftOut) {
        if !owners.is_empty() {
            names(file, Role::Definition).for_each(|name| _ = owners.remove(name));
        }
    }
    let mut owners = Vec::from_iter(owners);
    owners.sort();
    owners.into_iter().map(|(name, (index, _))| (index, name)).collect()
}

/// Names and sizes.
fn strong_definitions<'a>(file: &Elf<'a>) -> impl Iterator<Item = (&'a [u8], u64)> + use<'a> {
    let tables =
        [elf::SHT_SYMTAB, elf::SHT_DYNSYM].map(|kind| file.symbols(kind).unwrap_or_default());
    let symbols = tables.into_iter().flat_map(|table| table.iter());
    symbols
        .filter(|symbol| symbol.binding() == elf::STB_GLOBAL && symbol.size() > 0)
        .filter(|symbol| matches!(symbol.place(), Place::Section(_)))
        .map(|symbol| (symbol.name(), symbol.size()))
}

/// `None` if the file's entries cannot all be read.
fn entries_of_input<'a>(file: &InputFile<'a>) -> Option<Vec<&'a [u8]>> {
    match file.kind {
        FileKind::HostElf if !is_shared_library(file) => entry_names(&Elf::parse(file.bytes).ok()?),
        // Clang names each entry after its kernel or variable.
        FileKind::Bitcode => {
            let symbols = names(file, Role::Definition);
            Some(symbols.filter_map(|name| name.strip_prefix(Table::ENTRY_PREFIX)).collect())
        }
        _ => Some(Vec::new()),
    }
}

/// The device names in the entry tables of an object or of a linked file.
fn entry_names<'a>(file: &Elf<'a>) -> Option<Vec<&'a [u8]>> {
    let mut names = Vec::new();
    for section in file.sections() {
        let Some(table) = Table::in_section(section.name()) else { continue };
        let fields =
            (table.name_offset() as u64..section.size()).step_by(table.entry_size() as usize);
        let string_at = strings_of(file, section)?;
        names.extend(fields.map(string_at).collect::<Option<Vec<_>>>()?);
    }
    Some(names)
}

/// A function from an offset in `section` to the string that the pointer there leads to.
fn strings_of<'a>(
    file: &Elf<'a>,
    section: Section<'a>,
) -> Option<impl Fn(u64) -> Option<&'a [u8]>> {
    let is_linked = file.header().e_type != elf::ET_REL;
    let applies = |table: &Section| {
        let is_for_section =
            if is_linked { table.has(elf::SHF_ALLOC) } else { table.info() == section.index() };
        table.kind() == elf::SHT_RELA && is_for_section
    };
    let tables =
        file.sections().filter(applies).filter_map(|table| Relocations::unchecked(table).ok());
    let relocations: HashMap<_, _> = tables
        .flat_map(|table| table.iter())
        .map(|relocation| (relocation.offset.wrapping_sub(section.address()), relocation))
        .filter(|(offset, _)| *offset < section.size())
        .collect();
    let symbols =
        if is_linked { Default::default() } else { file.symbols(elf::SHT_SYMTAB).ok()? };
    Some(move |offset: u64| {
        let relocation = relocations.get(&offset);
        let addend =
            relocation.and_then(|relocation| relocation.addend).map(|addend| addend as u64);
        let (home, offset) = if is_linked {
            let stored = section.data().get(offset as usize..)?.first_chunk()?;
            let address = addend.unwrap_or(u64::from_le_bytes(*stored));
            let holds =
                |home: &Section| address.wrapping_sub(home.address()) < home.data().len() as u64;
            let home = file.sections().find(|home| home.has(elf::SHF_ALLOC) && holds(home))?;
            (home, address - home.address())
        } else {
            let symbol = symbols.try_get(relocation?.symbol).ok()?;
            let Place::Section(index) = symbol.place() else { return None };
            (file.section(index), symbol.value().wrapping_add(addend?))
        };
        Some(string_at(home.data().get(offset as usize..)?, 0))
    })
}
