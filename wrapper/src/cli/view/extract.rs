use crate::cli::{Invocation, args, console};
use crate::flags::view::Choice;
use crate::inspect::images::{self, Image, Reader};
use crate::sys::{Disk, write_file};
use gpuld_linker::{Code, Diagnostic, Result};
use std::path::{Path, PathBuf};
use twox_hash::XxHash3_64;

/// How many bytes of the input's name and of the target go into a file's name.
const MAX_PART: usize = 80;

/// Write each device image of a file to a file of its own, and print the paths
#[derive(clap::Parser)]
#[command(
    name = "gpuld extract",
    after_help = "Example:\n  gpuld extract app --arch sm_80 -o images"
)]
pub struct Args {
    /// Any file that gpuld inspect reads
    file: PathBuf,
    /// The folder to write to; it is made if it is missing
    #[arg(short, long, value_name = "DIR", default_value = ".")]
    output: PathBuf,
    #[command(flatten)]
    choice: Choice,
}

pub fn run(invocation: Invocation) -> Result<()> {
    let disk = Disk::default();
    let Some(Args { file, output, choice }) = args::parse(invocation.args, &disk)? else {
        return Ok(());
    };
    let reader = Reader::new(&disk, None);
    let mut files = [reader.open(&file)?.required()?];
    images::choose(&mut files, &choice)?;
    let images = &files[0].images;
    console::report(&files[0].warnings());
    // Nothing is written unless every image can be expanded.
    images::map(images, &reader.workers, |_, _| Ok(()))?;
    std::fs::create_dir_all(&output).map_err(|error| Diagnostic::io("make", &output, error))?;
    let stem = stem(&file);
    let written = images::map(images, &reader.workers, |image, bytes| {
        let path = output.join(file_name(&stem, image));
        let replaces_other = path.is_file() && std::fs::read(&path).is_ok_and(|old| old != bytes);
        write_file(&path, &[bytes]).map(|()| (path, replaces_other))
    })?;
    // Inputs such as `k.o` and `k.so`, or two of one name in different folders, have the same stem.
    let replaced = Vec::from_iter(written.iter().filter(|(_, replaces_other)| *replaces_other));
    if let [(first, _), rest @ ..] = &replaced[..] {
        let more =
            if rest.is_empty() { String::new() } else { format!(" and {} more", rest.len()) };
        let message = format!("replaced {}{more}, which had other contents", first.display());
        let help = "to keep the images of two files with one stem, give each a folder with -o";
        console::report(&[Diagnostic::warning(Code::Io, message).help(help)]);
    }
    let lines = written.iter().flat_map(|(path, _)| [path.as_os_str().as_encoded_bytes(), b"\n"]);
    console::print(Vec::from_iter(lines).concat())
}

/// Such as `app.1.gfx90a_xnack+.hsaco`. The index makes it unique among the input's images.
fn file_name(stem: &str, image: &Image) -> String {
    let parts = [stem, &image.index.to_string(), &tame(&image.target), image.format.extension()];
    parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join(".")
}

/// The input's name without its extension. If taming it has lost something that may tell it from
/// another name, a digest of the name follows.
fn stem(input: &Path) -> String {
    let whole = input.file_stem().unwrap_or_default();
    let tamed = tame(&whole.to_string_lossy());
    if whole.to_str().is_some_and(|whole| whole.replace('.', "_") == tamed) {
        return tamed;
    }
    format!("{tamed}-{:08x}", XxHash3_64::oneshot(whole.as_encoded_bytes()) as u32)
}

/// Letters and digits of any script stay. No text can become a path or a terminal's command.
fn tame(text: &str) -> String {
    let is_tame = |&letter: &char| letter.is_alphanumeric() || "+-_".contains(letter);
    let fitting = text.char_indices().take_while(|&(at, _)| at < MAX_PART);
    fitting.map(|(_, letter)| Some(letter).filter(is_tame).unwrap_or('_')).collect()
}
