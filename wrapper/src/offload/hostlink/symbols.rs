//! The global symbols of a host link's inputs: ELF objects, shared libraries, and both compilers' LTO objects.

use gpuld_formats::bitcode::Bitcode;
use gpuld_formats::elf::{Elf, Place};
use gpuld_formats::{FileKind, Result};
use gpuld_linker::input::InputFile;
use gpuld_linker::input::extract::{Mention, Role};
use object::elf;

#[derive(Clone, Copy)]
pub struct Global<'a> {
    pub name: &'a [u8],
    pub is_defined: bool,
    pub is_weak: bool,
    /// A tentative definition, as C has with `-fcommon` and Fortran for its common blocks.
    pub is_common: bool,
    pub is_function: bool,
}

impl<'a> Global<'a> {
    pub fn mention(&self) -> Mention<'a> {
        let reference = if self.is_weak { Role::WeakReference } else { Role::Reference };
        Mention::new(self.name, if self.is_defined { Role::Definition } else { reference })
    }
}

/// Whether the host linker takes the file for a shared library.
pub fn is_shared_library(file: &InputFile) -> bool {
    file.kind == FileKind::HostElf && file.bytes.get(16..18) == Some(&elf::ET_DYN.0.to_le_bytes())
}

/// In the order of the symbol table. A damaged file has none: it is its linker's to report, if it matters.
pub fn globals<'a>(file: &InputFile<'a>) -> Vec<Global<'a>> {
    let read = if file.kind == FileKind::Bitcode { of_bitcode(file.bytes) } else { of_elf(file) };
    read.unwrap_or_default()
}

/// The names that the file has in this role.
pub fn names<'a>(file: &InputFile<'a>, role: Role) -> impl Iterator<Item = &'a [u8]> + use<'a> {
    let in_role = globals(file).into_iter().filter(move |symbol| symbol.mention().role == role);
    in_role.map(|symbol| symbol.name)
}

fn of_bitcode(bytes: &[u8]) -> Result<Vec<Global<'_>>> {
    let globals = Bitcode::parse(bytes)?.symbols.into_iter().map(|symbol| Global {
        name: symbol.name,
        is_defined: symbol.is_defined(),
        is_weak: symbol.is_weak(),
        is_common: symbol.is_common(),
        is_function: symbol.is_function(),
    });
    Ok(globals.collect())
}

fn of_elf<'a>(file: &InputFile<'a>) -> Result<Vec<Global<'a>>> {
    let object = Elf::parse(file.bytes)?;
    let table = if is_shared_library(file) { elf::SHT_DYNSYM } else { elf::SHT_SYMTAB };
    let globals =
        object.symbols(table)?.iter().filter(|symbol| !symbol.is_local()).map(|symbol| Global {
            name: unversioned(symbol.name()),
            is_defined: symbol.place() != Place::Undefined,
            is_weak: symbol.is_weak(),
            is_common: symbol.place() == Place::Common,
            is_function: symbol.kind() == elf::STT_FUNC,
        });
    let lto_tables =
        object.sections().filter(|section| section.name_starts_with(b".gnu.lto_.symtab"));
    Ok(globals.chain(lto_tables.flat_map(|table| of_gcc_lto(table.data()))).collect())
}

/// `name@@VERSION` also defines `name`.
fn unversioned(name: &[u8]) -> &[u8] {
    let end = memchr::memchr(b'@', name).filter(|&end| name[end..].starts_with(b"@@"));
    end.map_or(name, |end| &name[..end])
}

/// An object from `gcc -flto` lists its symbols in a section: a name, a group, a kind, and 13 more bytes.
fn of_gcc_lto(mut table: &[u8]) -> impl Iterator<Item = Global<'_>> {
    const WEAK: u8 = 1;
    const UNDEFINED: u8 = 2;
    const WEAK_UNDEFINED: u8 = 3;
    const COMMON: u8 = 4;
    std::iter::from_fn(move || {
        let mut fields = table.splitn(3, |&byte| byte == 0);
        let (name, record) = (fields.next()?, fields.nth(1)?);
        table = record.get(14..)?;
        Some(Global {
            name,
            is_defined: !matches!(record[0], UNDEFINED | WEAK_UNDEFINED),
            is_weak: matches!(record[0], WEAK | WEAK_UNDEFINED),
            is_common: record[0] == COMMON,
            is_function: false,
        })
    })
}
