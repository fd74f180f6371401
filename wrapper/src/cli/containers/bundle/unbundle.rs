//! Reading bundles: listing them, taking files out, and sorting an archive's images by target.

use super::options::{FileType, Options};
use super::{conflict_error, report_sizes};
use crate::cli::console;
use crate::cli::containers::input_file;
use crate::sys::Disk;
use gpuld_formats::bundle::{self, Entry, EntryId};
use gpuld_formats::elf::Elf;
use gpuld_formats::embedded::Holds;
use gpuld_formats::offload_binary::{self, OffloadKind};
use gpuld_formats::{Error, FileKind, Parts, archive};
use gpuld_linker::base::path::os_str;
use gpuld_linker::input::InputFile;
use gpuld_linker::{Code, Diagnostic, Result};
use indexmap::IndexSet;
use std::borrow::Cow;
use std::cmp::Reverse;
use std::path::Path;

pub struct Reader<'a> {
    pub options: &'a Options,
    pub input: &'a InputFile<'a>,
    pub disk: &'a Disk,
}

impl<'a> Reader<'a> {
    pub fn list(&self) -> Result<()> {
        let files = match self.options.file_type {
            FileType::A => self.members()?,
            _ => vec![self.read(self.input.clone())?],
        };
        console::print(ids(&files).iter().map(|id| format!("{id}\n")).collect::<String>())
    }

    /// The file for each target.
    pub fn file(&self, targets: &[EntryId]) -> Result<Vec<Parts<'a>>> {
        let file = self.read(self.input.clone())?;
        let found: Vec<_> = targets.iter().map(|target| file.best(target, self.options)).collect();
        let missing = targets.iter().zip(&found).filter(|(_, entry)| entry.is_none());
        self.check_none_missing(missing.map(|(target, _)| target), std::slice::from_ref(&file))?;
        // Clang unbundles every object of a link. One with none of the targets is all the host's.
        let is_plain = found.iter().all(Option::is_none);
        let output = |(target, entry): (&EntryId, Option<&Entry<'a>>)| match entry {
            Some(entry) => file.contents(entry),
            None if is_plain && target.is_host() => Ok(self.input.bytes.into()),
            None => Ok(Parts::default()),
        };
        targets.iter().zip(found).map(output).collect()
    }

    /// For each target, an archive of all the images that serve it.
    pub fn archive(&self, targets: &[EntryId]) -> Result<Vec<Parts<'a>>> {
        let members = self.members()?;
        let mut archives = vec![Vec::new(); targets.len()];
        for file in &members {
            if self.options.check_input_archive {
                let ids: Vec<_> =
                    file.entries.iter().map(|entry| EntryId::parse(entry.id)).collect();
                if let Some(conflict) = EntryId::conflict(&ids) {
                    return Err(conflict_error(conflict).note(format!("in {}", file.input)).into());
                }
            }
            for (target, images) in targets.iter().zip(&mut archives) {
                for entry in file.serving(target, self.options) {
                    images.push((
                        image_name(file.input.member.unwrap_or_default(), entry.id),
                        file.contents(entry)?,
                    ));
                }
            }
        }
        let missing = targets.iter().zip(&archives).filter(|(_, images)| images.is_empty());
        self.check_none_missing(missing.map(|(target, _)| target), &members)?;
        archives.into_iter().map(|images| self.input.blame(archive::write(images))).collect()
    }

    fn members(&self) -> Result<Vec<Bundled<'a>>> {
        if self.input.kind != FileKind::Archive {
            return self.input.blame(Err(Error::unsupported("file", "-type=a takes an archive")));
        }
        let members = input_file::objects(self.input, self.disk)?;
        members.into_iter().map(|member| self.read(member)).collect()
    }

    fn check_none_missing<'b>(
        &self,
        missing: impl Iterator<Item = &'b EntryId<'b>>,
        files: &[Bundled],
    ) -> Result<()> {
        let missing: Vec<_> = missing.map(EntryId::to_string).collect();
        if missing.is_empty() || self.options.allow_missing_bundles {
            return Ok(());
        }
        let name = self.input;
        let present = match Vec::from_iter(ids(files)).join(", ") {
            ids if ids.is_empty() => "it holds no bundle of this -type".into(),
            ids => format!("it holds {ids}"),
        };
        let message = format!("{name}: cannot find bundles for {}", missing.join(", "));
        let error = Diagnostic::error(Code::TargetMismatch, message).file(name).note(present);
        Err(error.help("-allow-missing-bundles writes empty files for them").into())
    }

    fn read(&self, input: InputFile<'a>) -> Result<Bundled<'a>> {
        let mut file = Bundled { input, entries: Vec::new(), object: None };
        let found = file.find_entries(self.options, self.disk);
        file.input.blame(found)?;
        // Clang's old driver opens every input of a link in this way, and would leave this code out.
        let sections = file.object.iter().flat_map(|object| Holds::UnlinkedImages.in_file(object));
        let mut images =
            sections.filter_map(|section| offload_binary::parse(section).ok()).flatten();
        if images.any(|image| image.offload_kind == OffloadKind::Hip) {
            let message = format!(
                "{} is from clang's new offload driver, whose device code is in no bundle",
                file.input
            );
            let help = "compile and link everything with --offload-new-driver, or everything with --no-offload-new-driver";
            console::report(&[Diagnostic::warning(Code::Unsupported, message).help(help)]);
        }
        drop(images);
        Ok(file)
    }
}

/// A file's entries; it has none if it is not a bundle.
struct Bundled<'a> {
    input: InputFile<'a>,
    entries: Vec<Entry<'a>>,
    /// The object whose sections the entries are.
    object: Option<Elf<'a>>,
}

impl<'a> Bundled<'a> {
    fn find_entries(&mut self, options: &Options, disk: &'a Disk) -> gpuld_formats::Result<()> {
        let bytes = self.input.bytes;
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
            let message = format!("{}: took the first of {copies} images for {target}", self.input);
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
            Some(object) if is_placeholder() => self.input.blame(bundle::sections::strip(object)),
            _ => Ok(entry.image.into()),
        }
    }
}

/// The name that the reference gives an image from `member`: `STEM-IDSTEM.bc`.
fn image_name(member: &[u8], id: &str) -> Vec<u8> {
    let member = Path::new(os_str(member));
    let stem = member.file_stem().unwrap_or_default().as_encoded_bytes();
    let extension = match EntryId::parse(id).processor() {
        processor if processor.starts_with("gfx") => b".bc",
        processor if processor.starts_with("sm_") => &b".cubin"[..],
        _ => &member.file_name().unwrap_or_default().as_encoded_bytes()[stem.len()..],
    };
    [stem, b"-", id.replace(':', "_").as_bytes(), stem, extension].concat()
}

/// Each ID once, in the order of the files.
fn ids<'a>(files: &[Bundled<'a>]) -> IndexSet<&'a str> {
    files.iter().flat_map(|file| &file.entries).map(|entry| entry.id).collect()
}
