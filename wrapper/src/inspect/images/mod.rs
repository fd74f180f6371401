//! The device images of a file, and the user's choice among them.

mod image;
mod payload;
mod read;
mod search;

pub use image::{Format, Image};
pub use read::{bytes, map};

use crate::flags::view::Choice;
use gpuld_formats::embedded::Node;
use gpuld_formats::{FileKind, wheel};
use gpuld_linker::base::glob::Glob;
use gpuld_linker::base::workers::Workers;
use gpuld_linker::{Code, Diagnostic, Errors, Files, Result};
use payload::{Context, Kept};
use search::Search;
use std::num::NonZeroUsize;
use std::path::Path;

/// How many images an error lists.
const MAX_LISTED: usize = 16;

/// What one run of a viewer reads with. Its threads end when it is dropped.
pub struct Reader<'f> {
    pub files: &'f dyn Files,
    pub workers: Workers,
    kept: Kept,
}

/// A file and the images in it.
pub struct File<'a> {
    pub path: &'a Path,
    pub bytes: &'a [u8],
    /// In the order of the file.
    pub images: Vec<Image<'a>>,
    skipped: Vec<Diagnostic>,
}

impl<'f> Reader<'f> {
    pub fn new(files: &'f dyn Files, threads: Option<NonZeroUsize>) -> Self {
        Self { files, workers: Workers::new(threads), kept: Kept::default() }
    }

    /// Keeps bytes that were made in memory for as long as the files'.
    pub fn keep(&self, bytes: Vec<u8>) -> &[u8] {
        self.kept.push_get(bytes)
    }

    pub fn open<'a>(&'a self, path: &'a Path) -> Result<File<'a>> {
        self.search(path, self.files.open(path)?)
    }

    pub fn open_all<'a>(&'a self, paths: &'a [impl AsRef<Path>]) -> Result<Vec<File<'a>>> {
        Errors::gather(paths.iter().map(|path| self.open(path.as_ref())))
    }

    /// A file of an unknown format that holds no image is an error.
    pub fn search<'a>(&'a self, path: &'a Path, bytes: &'a [u8]) -> Result<File<'a>> {
        let mut search = Search::new(path, Some(self.files), &self.kept);
        if wheel::is_wheel(bytes) {
            search.visit_wheel(bytes)?;
        } else {
            search.visit(Node::file(bytes), Context::default())?;
            if search.images.is_empty() && FileKind::of(bytes) == FileKind::Other {
                return Err(refusal(path, ": the format is unknown, and no device code is in it"));
            }
        }
        Ok(File { path, bytes, images: search.images, skipped: search.warnings })
    }
}

impl File<'_> {
    /// For a command that has nothing to do without an image.
    pub fn required(self) -> Result<Self> {
        if self.images.is_empty() {
            Err(refusal(self.path, " holds no device code"))
        } else {
            Ok(self)
        }
    }

    /// Of the images of an unknown format only the first is named; a library may have thousands.
    pub fn warnings(&self) -> Vec<Diagnostic> {
        self.skipped.iter().cloned().chain(self.images.iter().find_map(Image::warning)).collect()
    }
}

fn refusal(path: &Path, problem: &str) -> Errors {
    let message = format!("{}{problem}", path.display());
    Diagnostic::error(Code::BadInput, message).file(path.display()).into()
}

/// Removes the images that were not chosen. Each target that was named has to be in some file.
pub fn choose(files: &mut [File], choice: &Choice) -> Result<()> {
    let has_index = |image: &Image| choice.image.is_none_or(|index| index == image.index);
    let patterns = Vec::from_iter(choice.arch.iter().map(|arch| Glob::new(arch.as_bytes())));
    // A processor stands for all its target IDs.
    let is_for = |image: &Image, pattern: &Glob| {
        let processor = image.target.split(':').next().unwrap_or_default();
        pattern.matches(image.target.as_bytes()) || pattern.matches(processor.as_bytes())
    };
    let all = || files.iter().flat_map(|file| &file.images);
    let is_missing = |pattern| !all().any(|image| has_index(image) && is_for(image, pattern));
    let missing =
        patterns.iter().position(is_missing).map(|at| format!(" for {}", choice.arch[at]));
    if missing.is_some() || (choice.image.is_some() && !all().any(has_index)) {
        let subject = match &*files {
            [file] => format!("{} has", file.path.display()),
            _ => "the files have".into(),
        };
        let message = format!("{subject} no such image{}", missing.unwrap_or_default());
        let listed = all().take(MAX_LISTED).map(Image::describe);
        let error = listed.fold(Diagnostic::error(Code::TargetMismatch, message), Diagnostic::note);
        return Err(error.help("gpuld inspect --summary lists the targets").into());
    }
    for file in files {
        file.images.retain(|image| {
            has_index(image)
                && (patterns.is_empty() || patterns.iter().any(|pattern| is_for(image, pattern)))
        });
    }
    Ok(())
}
