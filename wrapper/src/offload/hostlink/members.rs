//! Which archive members the host linker is going to take, worked out before it runs.

use crate::offload::scan::is_shared_library;
use gpuld_formats::bitcode::Bitcode;
use gpuld_formats::elf::Place;
use gpuld_formats::{FileKind, elf::Elf};
use gpuld_linker::base::workers::Workers;
use gpuld_linker::input::InputFile;
use gpuld_linker::input::extract::{Candidate, Mention, Role, Selection};
use object::elf;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Family {
    /// GNU ld and gold.
    Gnu,
    Lld,
    Mold,
    Unknown,
}

/// The inputs of a host link, with archives opened.
#[derive(Default)]
pub struct HostInputs<'a> {
    pub files: Vec<InputFile<'a>>,
    /// For a linker that never returns to an archive, as GNU ld: the number of files up to the end
    /// of each archive or group. Empty for one that does, as lld and mold.
    pub passes: Vec<usize>,
    /// Names that count as used: `-u` and the entry point.
    pub required: Vec<Vec<u8>>,
    /// `--wrap`: a reference to such a name means `__wrap_NAME`, and `__real_NAME` means the name.
    pub wrapped: Vec<Vec<u8>>,
}

impl HostInputs<'_> {
    /// For each file, whether the host link includes it.
    pub fn taken(&self, workers: &Workers) -> Vec<bool> {
        let wrappers: Vec<_> =
            self.wrapped.iter().map(|it| [b"__wrap_", &it[..]].concat()).collect();
        let candidates = workers.map(&self.files, |file| {
            // A damaged file is the host linker's to report, if it matters.
            let mut mentions = mentions(file).unwrap_or_default();
            for mention in mentions.iter_mut().filter(|it| it.role != Role::Definition) {
                if let Some(index) = self.wrapped.iter().position(|name| name == mention.name) {
                    *mention = Mention::new(&wrappers[index], mention.role);
                } else if let Some(real) = mention.name.strip_prefix(b"__real_")
                    && self.wrapped.iter().any(|name| name == real)
                {
                    *mention = Mention::new(real, mention.role);
                }
            }
            Candidate { mentions, on_demand: file.on_demand }
        });

        let mut selection = Selection::new(&candidates);
        for name in &self.required {
            selection.require(name);
        }
        let mut start = 0;
        for &end in self.passes.iter().chain([&candidates.len()]) {
            (start..end).for_each(|index| selection.visit(index));
            (start..end).for_each(|index| selection.withdraw(index));
            start = end;
        }
        selection.ids.iter().map(Option::is_some).collect()
    }
}

/// The global names of an ELF file or of bitcode, in the order of its symbol table.
pub fn mentions<'a>(file: &InputFile<'a>) -> gpuld_formats::Result<Vec<Mention<'a>>> {
    if file.kind == FileKind::Bitcode {
        let symbols = Bitcode::parse(file.bytes)?.symbols.into_iter();
        return Ok(symbols.map(|it| mention(it.name, it.is_defined(), it.is_weak())).collect());
    }
    if !file.bytes.starts_with(&elf::ELFMAG) {
        return Ok(Vec::new());
    }
    let object = Elf::parse(file.bytes)?;
    let table = if is_shared_library(file) { elf::SHT_DYNSYM } else { elf::SHT_SYMTAB };
    let globals = object.symbols(table)?.iter().filter(|symbol| !symbol.is_local());
    let mut mentions: Vec<_> = globals
        .map(|it| mention(unversioned(it.name()), it.place() != Place::Undefined, it.is_weak()))
        .collect();
    for section in object.sections().filter(|it| it.name().starts_with(b".gnu.lto_.symtab")) {
        mentions.extend(gcc_lto_mentions(section.data()));
    }
    Ok(mentions)
}

fn mention(name: &[u8], is_defined: bool, is_weak: bool) -> Mention<'_> {
    let reference = if is_weak { Role::WeakReference } else { Role::Reference };
    Mention::new(name, if is_defined { Role::Definition } else { reference })
}

/// `name@@VERSION` also defines `name`.
fn unversioned(name: &[u8]) -> &[u8] {
    memchr::memchr(b'@', name)
        .filter(|&at| name[at..].starts_with(b"@@"))
        .map_or(name, |at| &name[..at])
}

/// An object from `gcc -flto` lists its symbols in a section: a name, a group, a kind, and 13 more bytes.
fn gcc_lto_mentions(mut table: &[u8]) -> impl Iterator<Item = Mention<'_>> {
    const UNDEFINED: u8 = 2;
    const WEAK_UNDEFINED: u8 = 3;
    std::iter::from_fn(move || {
        let mut fields = table.splitn(3, |&byte| byte == 0);
        let (name, record) = (fields.next()?, fields.nth(1)?);
        table = record.get(14..)?;
        let is_defined = ![UNDEFINED, WEAK_UNDEFINED].contains(&record[0]);
        Some(mention(name, is_defined, record[0] == WEAK_UNDEFINED))
    })
}
