//! The waiting libraries of `wrap`: how `--no-device-link` keeps device code in a library, and how the
//! program's link gets it back.
//!
//! The code is the objects' offload binaries, one after the other. The first of each object has
//! further keys, which say what the device link would have learnt from the object itself.

use super::library::{Library, folders_in, with_dependencies};
use crate::offload::emit::LARGE_PAYLOADS;
use crate::offload::hostlink::line::HostLine;
use crate::offload::hostlink::symbols::names;
use crate::offload::jobs::{Carrier, Job};
use crate::offload::register::library_tables::{
    ANCHORS, ANY_PROGRAM, CODE_SECTION, LibraryTables, NOTE_KIND, NOTE_OWNER, NOTE_SECTION,
    function_name,
};
use crate::offload::scan::{self, Contents};
use crate::offload::survey::Arena;
use crate::offload::target::Language;
use foldhash::{HashMap, HashSet};
use gpuld_formats::elf::notes;
use gpuld_formats::names::demangle;
use gpuld_formats::offload_binary::{self, Entry};
use gpuld_formats::{Error, FileKind, Parts};
use gpuld_linker::base::path::os_str;
use gpuld_linker::input::InputFile;
use gpuld_linker::input::extract::Role;
use gpuld_linker::{Code, Diagnostic, Files, Result};
use object::elf;
use std::cell::LazyCell;
use std::path::Path;
use twox_hash::XxHash3_64;

/// The key whose value is the object's file name.
const OBJECT: &[u8] = b"gpuld-object";
/// Keys without a value: the host link did not take the object; `ld -r` made it.
const ON_DEMAND: &[u8] = b"gpuld-on-demand";
const MERGED: &[u8] = b"gpuld-merged";

/// A library's device code as it is stored.
pub struct Unlinked<'a> {
    pub code: Parts<'a>,
    /// Of the images alone, so that a library's host code can change.
    pub digest: u64,
}

/// The code of the objects that the host link takes, and of the members that this code refers to.
pub fn pack<'a>(
    carriers: &[Carrier<'_, 'a>],
    jobs: &[Job<'a>],
    arena: &'a Arena,
) -> Result<Unlinked<'a>> {
    let used = jobs.iter().flat_map(Job::taken).filter(|&(_, is_taken)| is_taken);
    let used = HashSet::from_iter(used.map(|(image, _)| image.bytes.as_ptr()));
    let is_used = |carrier: &&Carrier| {
        carrier.is_taken || carrier.images.iter().any(|image| used.contains(&image.bytes.as_ptr()))
    };
    let mut unlinked = Unlinked { code: Parts::default(), digest: 0 };
    for carrier @ Carrier { file, images, .. } in carriers.iter().filter(is_used) {
        if images.iter().any(|image| image.language == Some(Language::OpenMp)) {
            let message =
                format!("{file} has OpenMP code, which cannot wait for the program's device link");
            let help = "put it into the program, or link the library without --no-device-link";
            return Err(Diagnostic::error(Code::Unsupported, message).file(file).help(help).into());
        }
        let path = file.member.map_or(&*file.path, |member| Path::new(os_str(member)));
        let name = arena.push_get(path.file_name().unwrap_or_default().as_encoded_bytes().into());
        let mut keys = vec![(OBJECT, name)];
        keys.extend((!carrier.is_taken).then_some((ON_DEMAND, &[][..])));
        keys.extend(carrier.has_several_sources().then_some((MERGED, &[][..])));
        for mut entry in file.blame(scan::scan(file, &|copy| arena.push_get(copy)))?.images {
            entry.strings.append(&mut keys);
            unlinked.digest = XxHash3_64::oneshot_with_seed(unlinked.digest, entry.image);
            unlinked.code.append(entry.write());
        }
    }
    if unlinked.code.size() >= LARGE_PAYLOADS {
        let message = "a library cannot hold 1 GiB or more of unlinked device code";
        return Err(Diagnostic::error(Code::ResourceLimit, message).help("split it").into());
    }
    Ok(unlinked)
}

/// The waiting libraries of a host link.
#[derive(Default)]
pub struct Waiting<'a> {
    pub libraries: Vec<LibraryTables>,
    pub objects: Vec<Object<'a>>,
    /// Whether one of them is only a dependency of the libraries that the link names.
    pub has_dependency: bool,
    pub warnings: Vec<Diagnostic>,
}

/// The device code of one object in a library, which stands as a member of that library.
pub struct Object<'a> {
    file: InputFile<'a>,
    entries: Vec<Entry<'a>>,
    library: Library<'a>,
}

impl<'a> Waiting<'a> {
    pub fn find(inputs: &[InputFile<'a>], line: &HostLine, files: &'a dyn Files) -> Result<Self> {
        let origin = line.output.parent().unwrap_or(Path::new(""));
        let mut folders =
            Vec::from_iter(line.run_paths.iter().flat_map(|list| folders_in(list, origin)));
        folders.extend(line.library_paths.iter().cloned());
        let libraries =
            with_dependencies(inputs.iter().filter_map(Library::new).collect(), &folders, files);
        // One library's device link may have taken another.
        let served = LazyCell::new(|| {
            let exports = libraries.iter().flat_map(Library::exports);
            HashSet::from_iter(exports.filter(|name| name.starts_with(ANY_PROGRAM)))
        });
        let mut waiting = Self::default();
        for library in &libraries {
            let Some(digest) = library.file.blame(digest_of(library))? else { continue };
            if served.contains(&*function_name(digest)) {
                continue;
            }
            waiting.objects.extend(library.file.blame(objects_of(library))?);
            waiting.has_dependency |= library.needed_by.is_some();
            waiting.warnings.extend(library.own_runtime());
            let anchor = library.anchor(ANCHORS);
            waiting.libraries.push(LibraryTables { name: library.name(), digest, anchor });
        }
        Ok(waiting)
    }

    /// Adds the libraries' objects to the program's. An object of a static library may have a copy in
    /// several files, and is linked once.
    pub fn add_to(
        &'a self,
        carriers: &mut Vec<Carrier<'a, 'a>>,
        warnings: &mut Vec<Diagnostic>,
    ) -> Result<()> {
        let code = |carrier: &Carrier<'a, 'a>| {
            Vec::from_iter(carrier.images.iter().map(|image| image.bytes))
        };
        let taken = carriers.iter().filter(|carrier| carrier.is_taken && !self.objects.is_empty());
        let mut linked =
            HashMap::from_iter(taken.map(|carrier| (code(carrier), (carrier.file, None))));
        for Object { file, entries, library } in &self.objects {
            let contents = Contents { images: entries.clone(), ..Contents::default() };
            let (images, _) = file.blame(contents.usable_images(file))?;
            let [is_on_demand, is_merged] =
                [ON_DEMAND, MERGED].map(|key| entries[0].value(key).is_some());
            let carrier = Carrier { file, is_taken: !is_on_demand, is_merged, images };
            if !is_on_demand {
                if let Some(&(first, other)) = linked.get(&code(&carrier)) {
                    let libraries = Vec::from_iter([library].into_iter().chain(other));
                    warnings.extend(split_variable(&carrier, first, &libraries));
                    continue;
                }
                linked.insert(code(&carrier), (file, Some(library)));
            }
            carriers.push(carrier);
        }
        Ok(())
    }
}

/// A warning if `copy` repeats `first`, and one of their `libraries` hides a managed variable of theirs.
/// HIP allocates one for each host symbol, and the device code can point to only one of those.
fn split_variable(copy: &Carrier, first: &InputFile, libraries: &[&Library]) -> Option<Diagnostic> {
    let defined = names(&copy.as_input(copy.images.first()?), Role::Definition);
    let mut managed = defined.filter_map(|name| name.strip_suffix(b".managed"));
    let hides = |library: &Library, name| !library.exports().any(|it| it.as_bytes() == name);
    let name = managed.find(|name| libraries.iter().any(|library| hides(library, *name)))?;
    let (name, file) = (demangle(name), copy.file);
    let message = format!("{first} and {file} each have a copy of the managed variable {name}");
    let warning = Diagnostic::warning(Code::DuplicateSymbol, message).file(file);
    let help = "link that object into one library only, or export the variable from each";
    Some(warning.note("kernels see only one of the copies").help(help))
}

/// `None` for a library that does not wait.
fn digest_of(library: &Library) -> gpuld_formats::Result<Option<u64>> {
    let Some(section) = library.elf.section_by_name(NOTE_SECTION.as_bytes()) else {
        return Ok(None);
    };
    let first_load =
        library.elf.segments()?.into_iter().find(|segment| segment.p_type == elf::PT_LOAD);
    if first_load.is_none_or(|segment| segment.p_vaddr != 0) {
        return Err(Error::unsupported(
            "library with unlinked device code",
            "it does not start at address 0",
        ));
    }
    match notes(section.data(), 4)?[..] {
        [note] if (note.owner, note.kind) == (NOTE_OWNER, NOTE_KIND) => {
            let digest = note.description.first_chunk().map(|&digest| u64::from_le_bytes(digest));
            digest.map(Some).ok_or_else(|| Error::malformed(NOTE_SECTION, "it has no digest"))
        }
        _ => Err(Error::unsupported(NOTE_SECTION, "it is not one note of a known version")),
    }
}

fn objects_of<'a>(library: &Library<'a>) -> gpuld_formats::Result<Vec<Object<'a>>> {
    let missing =
        || Error::malformed("shared library", format!("its {CODE_SECTION} has been removed"));
    let section = library.elf.section_by_name(CODE_SECTION.as_bytes()).ok_or_else(missing)?;
    let entries = offload_binary::parse(section.data())?;
    let objects = entries.chunk_by(|_, next| next.value(OBJECT).is_none()).map(|entries| {
        let (member, kind) = (entries[0].value(OBJECT), FileKind::OffloadBinary);
        let file = InputFile {
            member,
            kind,
            bytes: entries[0].image,
            on_demand: true,
            ..library.file.clone()
        };
        Object { file, entries: entries.into(), library: library.clone() }
    });
    Some(Vec::from_iter(objects)).filter(|objects| !objects.is_empty()).ok_or_else(missing)
}
