use super::options::ChoiceOptions;
use crate::cli::{Invocation, args, console};
use crate::inspect::images::{self, Image};
use crate::sys::{Disk, write_file};
use gpuld_linker::{Diagnostic, Result};
use std::path::{Path, PathBuf};

/// How much of the input's name and of the target go into a file's name.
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
    choice: ChoiceOptions,
}

pub fn run(invocation: Invocation) -> Result<()> {
    let disk = Disk::default();
    let Some(Args { file, output, choice }) = args::parse(invocation.args, &disk)? else {
        return Ok(());
    };
    let images = choice.get().apply(&file, images::require(&file, &disk)?)?;
    console::report(&images::warnings(&images));
    // Nothing is written unless every image can be expanded.
    let contents = images.iter().map(Image::bytes).collect::<Result<Vec<_>>>()?;
    std::fs::create_dir_all(&output).map_err(|error| Diagnostic::io("make", &output, error))?;
    for (image, bytes) in images.iter().zip(contents) {
        let path = output.join(file_name(&file, image));
        write_file(&path, &[&bytes])?;
        console::print([path.as_os_str().as_encoded_bytes(), b"\n"].concat())?;
    }
    Ok(())
}

/// Such as `app.1.gfx90a_xnack+.hsaco`. The index makes it unique, and no text from the input can
/// make it a path.
fn file_name(input: &Path, image: &Image) -> String {
    let tame = |text: &str| -> String {
        let is_tame = |&letter: &char| letter.is_ascii_alphanumeric() || "+-_".contains(letter);
        text.chars()
            .map(|letter| Some(letter).filter(is_tame).unwrap_or('_'))
            .take(MAX_PART)
            .collect()
    };
    let stem = tame(&input.file_stem().unwrap_or_default().to_string_lossy());
    let parts = [&stem, &image.index.to_string(), &tame(&image.target), image.format.extension()];
    parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join(".")
}
