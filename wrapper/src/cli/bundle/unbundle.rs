//! Reading bundles: listing them, taking files out, and sorting an archive's images by target.

use super::options::{FileType, Options};
use super::{conflict_error, report_sizes};
use crate::cli::console;
use crate::files::Disk;
use gpuld_formats::bundle::{self, Entry, EntryId};
use gpuld_formats::elf::Elf;
use gpuld_formats::{Error, FileKind, Parts, archive};
use gpuld_linker::{Code, Diagnostic, Result};
use indexmap::IndexSet;
use std::borrow::Cow;
use std::cmp::Reverse;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

/// A file's entries; it has none if it is not a bundle.
#[derive(Default)]
struct Bundled<'a> {
    /// The file as the user knows it.
    name: String,
    entries: Vec<Entry<'a>>,
    /// The object whose sections the entries are.
    object: Option<Elf<'a>>,
}

impl<'a> Bundled<'a> {
    fn read(name: String, bytes: &'a [u8], options: &Options, disk: &'a Disk) -> Result<Self> {
        let mut file = Self { name, ..Self::default() };
        match file.add(bytes, options, disk) {
            Ok(()) => Ok(file),
            Err(error) => Err(Diagnostic::bad_input(file.name, error).into()),
        }
    }

    fn add(
        &mut self,
        bytes: &'a [u8],
        options: &Options,
        disk: &'a Disk,
    ) -> gpuld_formats::Result<()> {
        let magics = [bundle::MAGIC, bundle::COMPRESSED_MAGIC, &object::elf::ELFMAG];
        if magics.iter().any(|magic| !bytes.is_empty() && magic.starts_with(bytes)) {
            return Err(Error::Truncated { what: "the header", offset: 0 });
        }
        let pieces = match FileKind::of(bytes) {
            FileKind::Bundle | FileKind::CompressedBundle => bundle::split(bytes)?,
            _ => vec![bytes],
        };
        for piece in pieces {
            let plain = match bundle::expand(piece)? {
                Cow::Borrowed(plain) => plain,
                Cow::Owned(plain) => {
                    report_sizes(options, plain.len() as u64, piece.len() as u64);
                    disk.keep(plain)
                }
            };
            let takes_objects = matches!(options.file_type, FileType::O | FileType::A);
            self.entries.extend(match (options.file_type.comment(), FileKind::of(plain)) {
                (Some(comment), _) => bundle::text::parse(plain, comment)?,
                (_, FileKind::Bundle) => bundle::parse(plain)?,
                (_, FileKind::HostElf) if takes_objects => {
                    bundle::sections::parse(self.object.insert(Elf::parse(plain)?))?
                }
                _ => Vec::new(),
            });
        }
        Ok(())
    }

    fn serving(&self, target: &EntryId, options: &Options) -> impl Iterator<Item = &Entry<'a>> {
        let serves = |id| EntryId::parse(id).serves(target, options.hip_openmp_compatible);
        self.entries.iter().filter(move |entry| serves(entry.id))
    }

    /// The entry that sets the most features, then one of the very kind asked for, then the first.
    fn best(&self, target: &EntryId, options: &Options) -> Option<&Entry<'a>> {
        let best = self.serving(target, options).min_by_key(|entry| {
            let id = EntryId::parse(entry.id);
            (Reverse(id.features().count()), id.kind != target.kind)
        })?;
        let copies = self.entries.iter().filter(|entry| entry.id == best.id).count();
        if copies > 1 && !target.is_host() {
            let message = format!("{}: took the first of {copies} images for {target}", self.name);
            let help = "gpuld extract takes out every image of concatenated bundles";
            console::report(&[Diagnostic::warning(Code::Usage, message).help(help)]);
        }
        Some(best)
    }

    fn contents(&self, entry: &Entry<'a>) -> Result<Parts<'a>> {
        // `ld -r` joins the placeholders of several objects.
        let is_placeholder =
            || EntryId::parse(entry.id).is_host() && entry.image.iter().all(|&byte| byte == 0);
        match &self.object {
            Some(object) if is_placeholder() => Ok(bundle::sections::strip(object)
                .map_err(|error| Diagnostic::bad_input(&self.name, error))?),
            _ => Ok(entry.image.into()),
        }
    }
}

pub fn list(options: &Options, input: &[u8], disk: &Disk) -> Result<()> {
    let files = match options.file_type {
        FileType::A => members(options, input, disk)?.into_iter().map(|it| it.1).collect(),
        _ => vec![Bundled::read(input_name(options), input, options, disk)?],
    };
    console::print(ids(&files).iter().map(|id| format!("{id}\n")).collect::<String>())
}

/// The file for each target.
pub fn file<'a>(
    options: &Options,
    targets: &[EntryId],
    input: &'a [u8],
    disk: &'a Disk,
) -> Result<Vec<Parts<'a>>> {
    let file = Bundled::read(input_name(options), input, options, disk)?;
    let found: Vec<_> = targets.iter().map(|target| file.best(target, options)).collect();
    let missing = targets.iter().zip(&found).filter(|(_, entry)| entry.is_none());
    check_none_missing(options, missing.map(|(target, _)| target), [&file])?;
    // Clang unbundles every object of a link. One with none of the targets is all the host's.
    let is_plain = found.iter().all(Option::is_none);
    let output = |(target, entry): (&EntryId, Option<&Entry<'a>>)| match entry {
        Some(entry) => file.contents(entry),
        None if is_plain && target.is_host() => Ok(input.into()),
        None => Ok(Parts::default()),
    };
    targets.iter().zip(found).map(output).collect()
}

/// For each target, an archive of all the images that serve it.
pub fn archive<'a>(
    options: &Options,
    targets: &[EntryId],
    input: &'a [u8],
    disk: &'a Disk,
) -> Result<Vec<Parts<'a>>> {
    let members = members(options, input, disk)?;
    let mut archives = vec![Vec::new(); targets.len()];
    for (name, file) in &members {
        if options.check_input_archive {
            let ids: Vec<_> = file.entries.iter().map(|entry| EntryId::parse(entry.id)).collect();
            if let Some(conflict) = EntryId::conflict(&ids) {
                return Err(conflict_error(conflict).note(format!("in {}", file.name)).into());
            }
        }
        for (target, images) in targets.iter().zip(&mut archives) {
            for entry in file.serving(target, options) {
                images.push((image_name(name, entry.id), file.contents(entry)?));
            }
        }
    }
    let missing = targets.iter().zip(&archives).filter(|(_, images)| images.is_empty());
    check_none_missing(options, missing.map(|it| it.0), members.iter().map(|it| &it.1))?;
    let bad_input = |error| Diagnostic::bad_input(input_name(options), error).into();
    archives.into_iter().map(|images| archive::write(images).map_err(bad_input)).collect()
}

fn members<'a>(
    options: &Options,
    input: &'a [u8],
    disk: &'a Disk,
) -> Result<Vec<(&'a Path, Bundled<'a>)>> {
    let path = &options.inputs()[0];
    let read = |member: archive::Member<'a>| {
        let name = Path::new(OsStr::from_bytes(member.name));
        let bytes = member.bytes.map_or_else(|| disk.open(&path.with_file_name(name)), Ok)?;
        let full_name = format!("{}({})", path.display(), name.display());
        Ok((name, Bundled::read(full_name, bytes, options, disk)?))
    };
    let members =
        archive::members(input).map_err(|it| Diagnostic::bad_input(path.display(), it))?;
    members.into_iter().map(read).collect()
}

/// The name that the reference gives an image from `member`: `STEM-IDSTEM.bc`.
fn image_name(member: &Path, id: &str) -> Vec<u8> {
    let stem = member.file_stem().unwrap_or_default().as_bytes();
    let extension = match EntryId::parse(id).processor() {
        processor if processor.starts_with("gfx") => b".bc",
        processor if processor.starts_with("sm_") => &b".cubin"[..],
        _ => &member.file_name().unwrap_or_default().as_bytes()[stem.len()..],
    };
    [stem, b"-", id.replace(':', "_").as_bytes(), stem, extension].concat()
}

fn check_none_missing<'a>(
    options: &Options,
    missing: impl Iterator<Item = &'a EntryId<'a>>,
    files: impl IntoIterator<Item = &'a Bundled<'a>>,
) -> Result<()> {
    let missing: Vec<_> = missing.map(EntryId::to_string).collect();
    if missing.is_empty() || options.allow_missing_bundles {
        return Ok(());
    }
    let name = input_name(options);
    let present = match Vec::from_iter(ids(files)).join(", ") {
        ids if ids.is_empty() => "it holds no bundle of this -type".into(),
        ids => format!("it holds {ids}"),
    };
    let message = format!("{name}: cannot find bundles for {}", missing.join(", "));
    let error = Diagnostic::error(Code::TargetMismatch, message).file(name).note(present);
    Err(error.help("-allow-missing-bundles writes empty files for them").into())
}

/// Each ID once, in the order of the files.
fn ids<'a>(files: impl IntoIterator<Item = &'a Bundled<'a>>) -> IndexSet<&'a str> {
    files.into_iter().flat_map(|file| &file.entries).map(|entry| entry.id).collect()
}

fn input_name(options: &Options) -> String {
    options.inputs()[0].display().to_string()
}
