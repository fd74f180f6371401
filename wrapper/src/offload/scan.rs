//! What one host file holds for the device link.

use super::register::table::Table;
use super::target::{Host, Language, Target, is_spirv};
use gpuld_formats::bitcode::Bitcode;
use gpuld_formats::embedded::{Holds, Keep, Node, Part};
use gpuld_formats::offload_binary::{Entry, OffloadKind, SECTION_NAME};
use gpuld_formats::{Error, FileKind, elf::Elf, elf::Place, ptx};
use gpuld_linker::Result;
use gpuld_linker::input::InputFile;
use memchr::memmem;
use object::elf;

#[derive(Default)]
pub struct Contents<'a> {
    pub host: Option<Host>,
    /// Device code that is yet to be linked.
    pub images: Vec<Entry<'a>>,
    pub tables: Vec<Table>,
    /// A managed variable in a table whose layout cannot describe it.
    pub has_unusable_entry: bool,
    /// Device code from clang's old driver.
    pub has_bundle: bool,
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

/// `keep` stores the images that have to be copied out of bitcode.
pub fn scan<'a>(file: &InputFile<'a>, keep: Keep<'_, 'a>) -> gpuld_formats::Result<Contents<'a>> {
    let mut contents = Contents { host: Host::of(file.bytes), ..Contents::default() };
    if file.kind == FileKind::HostElf {
        match Elf::parse(file.bytes) {
            // Its linker is the judge of a 32-bit or big-endian file, unless that has device code.
            Err(Error::Unsupported { .. }) if memmem::find(file.bytes, SECTION_NAME).is_none() => {
                return Ok(Contents::default());
            }
            Ok(object) if object.header().e_type != elf::ET_REL => return Ok(contents),
            object => contents.add_tables(&object?)?,
        }
    } else if file.member.is_none()
        && !matches!(file.kind, FileKind::Bitcode | FileKind::OffloadBinary)
    {
        return Err(Error::unsupported("input of a host link", file.kind.describe()));
    }
    let entries = Node::file(file.bytes).entries(&|holds| holds == Holds::UnlinkedImages, keep)?;
    contents.has_bundle = entries.iter().any(|node| matches!(node.part, Part::BundleEntry(_)));
    contents.images.extend(entries.into_iter().filter_map(Node::into_offload_entry));
    if file.kind == FileKind::Bitcode && !contents.images.is_empty() {
        contents.host = Host::from_triple(Bitcode::parse(file.bytes)?.triple);
        // The symbol table spells out the section of each symbol that has one.
        let is_named =
            |table: &Table| memmem::rfind(file.bytes, table.section(None).as_bytes()).is_some();
        contents.tables.extend(Table::ALL.into_iter().filter(is_named));
    }
    Ok(contents)
}

impl<'a> Contents<'a> {
    pub fn is_empty(&self) -> bool {
        self.images.is_empty() && self.tables.is_empty() && !self.has_bundle
    }

    fn add_tables(&mut self, object: &Elf) -> gpuld_formats::Result<()> {
        for section in object.sections() {
            let Some(table) = Table::in_section(section.name()) else { continue };
            table.check(section.data())?;
            self.tables.push(table);
            self.has_unusable_entry |= table == Table::Separate(Language::Hip)
                && Table::lists_managed_variable(section.data());
        }
        Ok(())
    }

    /// The images, and why some were left out. A library may also be built for targets that we do not
    /// know, which must not stop the others.
    pub fn usable_images(
        &self,
        file: &InputFile,
    ) -> gpuld_formats::Result<(Vec<Image<'a>>, Vec<Error>)> {
        let (mut usable, mut problems) = (Vec::new(), Vec::new());
        for entry in &self.images {
            match Image::new(entry) {
                Ok(image) => usable.push(image),
                Err(problem) => problems.push(problem),
            }
        }
        match problems.first() {
            Some(problem) if !file.on_demand || usable.is_empty() => Err(problem.clone()),
            _ => Ok((usable, problems)),
        }
    }
}

impl<'a> Image<'a> {
    fn new(entry: &Entry<'a>) -> gpuld_formats::Result<Self> {
        let kind = Some(entry.offload_kind).filter(|&kind| kind != OffloadKind::None);
        let language = kind.map(Language::of).transpose()?;
        let mut target = Target::parse(entry.triple(), entry.arch())?;
        if target.is_generic() {
            target = Target::of_machine_code(entry.image).unwrap_or(target);
        }
        if language.is_some_and(|language| !language.runs_on(target)) {
            let found = format!("{} for {}", entry.offload_kind.name(), entry.triple());
            return Err(Error::unsupported("device image", found));
        }
        if entry.flags != 0 {
            return Err(Error::unsupported(
                "flags of a device image",
                format!("{:#x}", entry.flags),
            ));
        }
        let is_other_format = if target == Target::Spirv { is_spirv } else { ptx::is_ptx };
        // The linker would read it as a script, or pass over it if it is empty.
        if FileKind::of(entry.image) == FileKind::Other && !is_other_format(entry.image) {
            let found = format!("the one for {target} is not an object, bitcode or PTX");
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
            return Ok(names.filter(|name| name.starts_with(Table::ENTRY_PREFIX)).collect());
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
