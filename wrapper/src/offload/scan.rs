//! What one host file holds for the device link.

use super::host::Host;
use super::register::table::Table;
use super::{Language, Target};
use crate::sys::Disk;
use gpuld_formats::bitcode::{self, Bitcode};
use gpuld_formats::offload_binary::{self, Entry, OffloadKind};
use gpuld_formats::{Error, FileKind, elf::Elf, elf::Place, elf::Section};
use gpuld_linker::Result;
use gpuld_linker::input::InputFile;
use object::elf;

#[derive(Default)]
pub struct Contents<'a> {
    pub host: Option<Host>,
    /// Device code that is yet to be linked.
    pub images: Vec<Entry<'a>>,
    pub tables: Vec<Table>,
    /// A managed variable in a table whose layout cannot describe it.
    pub has_unusable_entry: bool,
}

/// One device image of a host file.
#[derive(Clone, Copy)]
pub struct Image<'a> {
    pub target: Target,
    pub triple: &'a str,
    /// `None` for a library that serves any language.
    pub language: Option<Language>,
    /// For LLVM, such as `+ptx88`.
    pub features: &'a [u8],
    pub bytes: &'a [u8],
}

/// `arena` keeps the images that have to be copied out of bitcode.
pub fn scan<'a>(file: &InputFile<'a>, arena: &'a Disk) -> Result<Contents<'a>> {
    file.blame(match file.kind {
        FileKind::HostElf => scan_elf(file.bytes),
        FileKind::Bitcode => scan_bitcode(file.bytes, arena),
        FileKind::OffloadBinary => offload_binary::parse(file.bytes)
            .map(|images| Contents { images, ..Default::default() }),
        _ => Ok(Contents::default()),
    })
}

/// Whether the host linker takes the file for a shared library.
pub fn is_shared_library(file: &InputFile) -> bool {
    file.kind == FileKind::HostElf && file.bytes.get(16..18) == Some(&elf::ET_DYN.0.to_le_bytes())
}

fn scan_elf(bytes: &[u8]) -> gpuld_formats::Result<Contents<'_>> {
    let file = match Elf::parse(bytes) {
        // A 32-bit host has no device code of ours, and its linker is the judge of its files.
        Err(Error::Unsupported { .. }) => return Ok(Contents::default()),
        file => file?,
    };
    let mut contents = Contents { host: Host::of(bytes), ..Default::default() };
    if file.header().e_type != elf::ET_REL {
        return Ok(contents);
    }
    for section in file.sections() {
        if holds_unlinked_images(&section) {
            contents.images.extend(offload_binary::parse(section.data())?);
        } else if let Some(table) = Table::in_section(section.name()) {
            contents.tables.push(table);
            contents.has_unusable_entry |= table == Table::Separate(Language::Hip)
                && Table::lists_managed_variable(section.data());
        }
    }
    Ok(contents)
}

/// A section of this name that is loaded at run time holds the results of an earlier link.
pub fn holds_unlinked_images(section: &Section) -> bool {
    offload_binary::is_offloading_section(section) && !section.has(elf::SHF_ALLOC)
}

fn scan_bitcode<'a>(bytes: &'a [u8], arena: &'a Disk) -> gpuld_formats::Result<Contents<'a>> {
    let mut contents = Contents::default();
    for copy in bitcode::section_contents(bytes, offload_binary::SECTION_NAME)? {
        contents.images.extend(offload_binary::parse(arena.keep(copy))?);
    }
    if !contents.images.is_empty() {
        let module = Bitcode::parse(bytes)?;
        contents.host = Host::from_triple(module.triple);
        // The symbol table spells out the section of each symbol that has one.
        let is_named =
            |table: &Table| memchr::memmem::rfind(bytes, table.section(None).as_bytes()).is_some();
        contents.tables.extend(Table::ALL.into_iter().filter(is_named));
    }
    Ok(contents)
}

impl<'a> Contents<'a> {
    /// A library may also be built for targets that we do not know, which must not stop the others.
    pub fn usable_images(&self, file: &InputFile) -> Result<Vec<Image<'a>>> {
        let mut images: Vec<_> = self.images.iter().map(Image::new).collect();
        if file.on_demand && images.iter().any(|image| image.is_ok()) {
            images.retain(|image| image.is_ok());
        }
        file.blame(images.into_iter().collect())
    }
}

impl<'a> Image<'a> {
    fn new(entry: &Entry<'a>) -> gpuld_formats::Result<Self> {
        let language = match entry.offload_kind {
            OffloadKind::None => None,
            OffloadKind::OpenMp => Some(Language::OpenMp),
            OffloadKind::Cuda => Some(Language::Cuda),
            OffloadKind::Hip => Some(Language::Hip),
            other => return Err(Error::unsupported("offload language", other.name())),
        };
        let mut target = Target::parse(entry.triple(), entry.arch())?;
        if target.is_generic() {
            target = Target::of_machine_code(entry.image).unwrap_or(target);
        }
        if language.is_some_and(|language| !language.runs_on(target)) {
            let found = format!("{} for {}", entry.offload_kind.name(), entry.triple());
            return Err(Error::unsupported("device image", found));
        }
        let features = entry.value(b"feature").unwrap_or_default();
        Ok(Self { target, triple: entry.triple(), language, features, bytes: entry.image })
    }
}

/// The global symbols that name the entries of a file's tables.
pub fn entry_symbols<'a>(file: &InputFile<'a>) -> Result<Vec<&'a [u8]>> {
    let read = || {
        if file.kind == FileKind::Bitcode {
            let names = Bitcode::parse(file.bytes)?.symbols.into_iter().map(|symbol| symbol.name);
            return Ok(names.filter(|name| name.starts_with(b".offloading.entry.")).collect());
        }
        let object = Elf::parse(file.bytes)?;
        let is_table = |index| Table::in_section(object.section(index).name()).is_some();
        let entries = object.symbols(elf::SHT_SYMTAB)?.iter().filter(|symbol| {
            !symbol.is_local() && matches!(symbol.place(), Place::Section(at) if is_table(at))
        });
        Ok(entries.map(|symbol| symbol.name()).collect())
    };
    file.blame(read())
}
