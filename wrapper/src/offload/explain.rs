//! What only the wrapper can say about a device link, since it sees the host's inputs too.

use super::hostlink::symbols::{is_shared_library, names};
use super::jobs::Job;
use foldhash::HashSet;
use gpuld_formats::embedded::{Holds, producer};
use gpuld_formats::{FileKind, elf::Elf, elf::Place, names::demangle, offload_binary};
use gpuld_linker::input::InputFile;
use gpuld_linker::input::extract::Role;
use gpuld_linker::{Code, Diagnostic, Errors, Severity};
use object::elf;
use std::cell::LazyCell;

/// Searching every library is slow, and nobody reads further errors.
const MAX_EXPLAINED: usize = 20;
const MAX_LISTED: usize = 3;

/// Adds which toolkit made a file, if we do not know something in it.
pub fn with_producer(diagnostic: Diagnostic, file: &[u8]) -> Diagnostic {
    match (diagnostic.code == Code::Unsupported).then(|| producer(file)).flatten() {
        Some(producer) => diagnostic.note(format!("it was made by {producer}")),
        None => diagnostic,
    }
}

/// An object of clang's old driver refers to a fat binary that only that driver's link defines.
pub fn old_driver_objects(objects: &[&InputFile], files: &[InputFile]) -> Errors {
    let is_fat_binary = |name: &&[u8]| name.starts_with(b"__hip_fatbin");
    let defined = LazyCell::new(|| {
        let defined = files.iter().flat_map(|file| names(file, Role::Definition));
        HashSet::from_iter(defined.filter(is_fat_binary))
    });
    let is_unlinked = |file: &&&InputFile| {
        names(file, Role::Reference).filter(is_fat_binary).any(|name| !defined.contains(name))
    };
    let error = |file: &&InputFile| {
        let message =
            format!("{file} is from clang's old offload driver, and this link is the new driver's");
        let help = "compile and link everything with --offload-new-driver, or everything with --no-offload-new-driver";
        Diagnostic::error(Code::Unsupported, message).file(file).help(help)
    };
    Errors(objects.iter().filter(is_unlinked).map(error).collect())
}

/// Warns of the files whose kernels will be missing on one of the targets.
pub fn left_out(job: &Job) -> Option<Diagnostic> {
    let (first, target) = (job.left_out.first()?, job.target);
    let message = format!("no device code for {target} in {}", list(&job.left_out));
    let warning = Diagnostic::warning(Code::TargetMismatch, message).file(first);
    Some(warning.help(format!("compile with --offload-arch={target}, if it is to run there")))
}

pub fn failure(job: &Job, errors: Errors, files: &[InputFile], unreadable: &Errors) -> Errors {
    let mut explained = Errors::default();
    for (index, mut error) in errors.into_iter().enumerate() {
        if error.code == Code::UndefinedSymbol && index < MAX_EXPLAINED {
            error = name_definers(name_referrers(error, job), files);
        }
        explained.push(error);
    }
    if explained.0.iter().any(|error| error.code == Code::UndefinedSymbol) {
        let suspects = unreadable.clone().into_iter();
        explained.0.extend(suspects.map(|mut suspect| {
            suspect.severity = Severity::Warning;
            suspect.note("this member was left out of the device link")
        }));
    }
    explained
}

/// The linker saw only the code that was generated from all the bitcode together.
fn name_referrers(error: Diagnostic, job: &Job) -> Diagnostic {
    let Some(name) = &error.symbol else { return error };
    let refers = |file: &&InputFile| {
        file.kind == FileKind::Bitcode
            && names(file, Role::Reference).any(|used| used == name.as_bytes())
    };
    let referrers: Vec<_> = job.files.iter().filter(refers).map(InputFile::to_string).collect();
    let note = format!("named in the bitcode of {}", list(&referrers));
    if referrers.is_empty() { error } else { error.note(note) }
}

/// An error for each symbol that `objects` lack and that an OpenMP image of an earlier link defines.
pub fn uses_of_other_links(objects: &[InputFile], files: &[InputFile]) -> Errors {
    let mut elsewhere = HashSet::default();
    for file in files {
        let entries = linked_images(file).flat_map(offload_binary::parse).flatten();
        // An image hides its functions, so its local symbols count. Those of its start-up files are
        // told apart by the host side not exporting them.
        let tables = entries.flat_map(|entry| Elf::parse(entry.image)?.symbols(elf::SHT_SYMTAB));
        let symbols = tables.flat_map(|table| table.iter());
        let defined = symbols.filter(|symbol| symbol.place() != Place::Undefined);
        let in_images: HashSet<_> = defined.map(|symbol| symbol.name()).collect();
        if !in_images.is_empty() {
            elsewhere.extend(names(file, Role::Definition).filter(|name| in_images.contains(name)));
        }
    }
    let mut errors = Errors::default();
    if elsewhere.is_empty() {
        return errors;
    }
    for name in objects.iter().flat_map(|object| names(object, Role::Definition)) {
        elsewhere.remove(name);
    }
    for object in objects {
        for name in names(object, Role::Reference).filter(|name| elsewhere.remove(name)) {
            let message = format!("undefined symbol: {}", demangle(name));
            let error = Diagnostic::error(Code::UndefinedSymbol, message);
            errors.push(error.note(format!("referenced by {object}")).file(object).symbol(name));
        }
    }
    errors
}

fn name_definers(error: Diagnostic, files: &[InputFile]) -> Diagnostic {
    let Some(name) = error.symbol.clone() else { return error };
    let quoted = [b"\0", name.as_bytes(), b"\0"].concat();
    let is_in_image =
        |file| linked_images(file).any(|images| memchr::memmem::find(images, &quoted).is_some());
    let is_in_host = |file| names(file, Role::Definition).any(|defined| defined == name.as_bytes());
    let (closed, open): (Vec<_>, Vec<_>) =
        files.iter().partition(|file| linked_images(file).next().is_some());
    let mut libraries = open.into_iter().filter(|file| is_shared_library(file));
    let definer = closed.iter().find(|&&file| is_in_image(file) || is_in_host(file));
    let note = if let Some(file) = definer {
        format!("it is defined only in {}, whose device code is already linked", describe(file))
    } else if let Some(file) = libraries.find(|&file| is_in_host(file)) {
        return error.note(format!("it is defined only in {}, for the host", describe(file)));
    } else if !closed.is_empty() {
        // A function that nothing in its own link called has left no trace there.
        let names: Vec<_> = closed.into_iter().map(describe).collect();
        format!("it may be defined in {}, whose device code is already linked", list(&names))
    } else {
        return error;
    };
    error.note(note).help(
        "one device link cannot refer to another; \
         link the object or static library that defines it (for HIP and CUDA, compiled with -fgpu-rdc), \
         or link the shared library with -Wl,--no-device-link",
    )
}

fn describe(file: &InputFile) -> String {
    let kind = if is_shared_library(file) { "the shared library" } else { "the object" };
    format!("{kind} {file}")
}

/// The sections that hold the results of earlier device links.
fn linked_images<'a>(file: &InputFile<'a>) -> impl Iterator<Item = &'a [u8]> {
    let sections =
        |object| [Holds::OpenMpImages, Holds::FatBinaries].map(|holds| holds.in_file(&object));
    Elf::parse(file.bytes).into_iter().flat_map(sections).flatten()
}

fn list(names: &[String]) -> String {
    let shown = names[..names.len().min(MAX_LISTED)].join(", ");
    match names.len().saturating_sub(MAX_LISTED) {
        0 => shown,
        more => format!("{shown} and {more} more"),
    }
}
