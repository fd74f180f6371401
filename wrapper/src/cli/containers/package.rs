//! `gpuld package`, which stands in for `llvm-offload-binary` and `clang-offload-packager`.

use super::image_option::ImageOption;
use super::input_file;
use crate::cli::{Invocation, args, console};
use crate::sys::{Disk, write_file};
use gpuld_formats::bitcode::Bitcode;
use gpuld_formats::embedded::{Holds, Node};
use gpuld_formats::offload_binary::{Entry, ImageKind, OffloadKind};
use gpuld_formats::{Error, FileKind, Parts, archive};
use gpuld_linker::base::path::os_str;
use gpuld_linker::input::InputFile;
use gpuld_linker::{Code, Diagnostic, Errors, Result};
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

const EXAMPLE: &str = "Examples:
  gpuld package -o all.bin --image=file=a.bc,triple=amdgcn-amd-amdhsa,arch=gfx90a,kind=hip
  gpuld package host.o --image=arch=gfx90a,file=a.bc";

/// The first LLVM that numbers HIP as 4 and not 3.
const FIRST_LLVM_WITH_KIND_BITS: u32 = 21;

/// Make and open offload binaries
#[derive(clap::Parser)]
#[command(name = "gpuld package", version, disable_help_flag = true, after_help = EXAMPLE)]
pub struct Options {
    /// Take images out of this offload binary, host object or archive
    #[arg(required_unless_present = "output")]
    input: Option<PathBuf>,
    /// An image to pack: file, triple, arch, kind and more. With INPUT: which to take, and where to
    #[arg(long, value_name = "KEY=VALUE,...")]
    image: Vec<OsString>,
    /// The file to write
    #[arg(short, long = "o", value_name = "FILE")]
    output: Option<PathBuf>,
    /// Put the images that are taken out in an archive
    #[arg(long, requires = "input")]
    archive: bool,
    /// Print help
    #[arg(short, long, aliases = ["help-list", "help-hidden", "help-list-hidden"], action = clap::ArgAction::Help)]
    help: (),
}

pub fn run(invocation: Invocation) -> Result<()> {
    let disk = Disk::default();
    let Some(options) = args::parse::<Options>(invocation.args, &disk)? else { return Ok(()) };
    let mut images: Vec<_> = options.image.iter().map(|text| ImageOption::parse(text)).collect();
    if let Some(input) = &options.input {
        if images.is_empty() {
            images.push(ImageOption::parse(OsStr::new("")));
        }
        return unpack(&options, &input_file::open(input, &disk)?, &images, &disk);
    }
    let has_old_name = invocation.alias == Some("clang-offload-packager");
    let mut parts = Parts::default();
    for entry in Errors::gather(images.iter().map(|image| entry(image, has_old_name, &disk)))? {
        parts.append(entry.write());
    }
    write_file(&options.output.unwrap_or_default(), &parts.slices())
}

fn entry<'a>(image: &'a ImageOption, has_old_name: bool, disk: &'a Disk) -> Result<Entry<'a>> {
    let file = image.file()?;
    let bytes = input_file::open(file, disk)?.bytes;
    let mut offload_kind = kind(image)?.unwrap_or_default();
    // LLVM 22 renamed the tool. Under the old name, only bitcode can show that LLVM 21 is calling.
    let producer = || Bitcode::parse(bytes).ok()?.llvm_version();
    if has_old_name && producer().is_none_or(|version| version < FIRST_LLVM_WITH_KIND_BITS) {
        offload_kind = offload_kind.for_old_llvm();
    }
    let mut strings: Vec<_> = strings(image).collect();
    // The order means nothing. This one gives the reference's bytes for the keys that clang passes.
    strings.sort_by_key(|&(key, _)| {
        [&b"feature"[..], b"arch", b"triple"].iter().position(|known| *known == key)
    });
    let image_kind =
        ImageKind::from_extension(file.extension().unwrap_or_default().as_encoded_bytes());
    Ok(Entry { image_kind, offload_kind, flags: 0, strings, image: bytes })
}

fn kind(image: &ImageOption) -> Result<Option<OffloadKind>> {
    let Some(name) = image.get("kind") else { return Ok(None) };
    let unknown =
        || image.error("unknown kind").help("the kinds are openmp, cuda, hip and sycl").unknown();
    Ok(Some(OffloadKind::from_name(name).ok_or_else(unknown)?))
}

/// The fields that are stored as text.
fn strings<'a>(image: &'a ImageOption) -> impl Iterator<Item = (&'a [u8], &'a [u8])> {
    image.fields().filter(|(key, _)| !matches!(*key, b"file" | b"kind"))
}

fn unpack(
    options: &Options,
    input: &InputFile,
    requests: &[ImageOption],
    disk: &Disk,
) -> Result<()> {
    let entries = entries_of_input(input, disk)?;
    let mut files = Vec::new();
    for request in requests {
        let kind = kind(request)?;
        let is_wanted = |entry: &&Entry| {
            kind.is_none_or(|kind| kind == entry.offload_kind)
                && strings(request)
                    .all(|(key, value)| entry.value(key).unwrap_or_default() == value)
        };
        let wanted = entries.iter().filter(is_wanted).enumerate();
        let images =
            wanted.map(|(index, entry)| (file_name(&input.path, index, entry), entry.image.into()));
        files.extend(place(options, input, request, images.collect())?);
    }
    files.iter().try_for_each(|(path, contents)| write_file(path, &contents.slices()))
}

/// Decides which files the images of one request go to.
fn place<'a>(
    options: &Options,
    input: &InputFile,
    request: &ImageOption,
    mut images: Vec<(Vec<u8>, Parts<'a>)>,
) -> Result<Vec<(PathBuf, Parts<'a>)>> {
    let warn = |message: String| console::report(&[Diagnostic::warning(Code::Usage, message)]);
    if images.is_empty() {
        warn(format!("{input}: no image matches, so nothing is written"));
        return Ok(Vec::new());
    }
    let path = match (request.file(), &options.output) {
        (Ok(path), _) => path.to_owned(),
        (_, Some(path)) => path.clone(),
        (Err(no_file), _) if options.archive => return Err(no_file),
        _ => {
            let as_path = |(name, image): (Vec<u8>, _)| (os_str(&name).into(), image);
            return Ok(images.into_iter().map(as_path).collect());
        }
    };
    if options.archive {
        let archive = input.blame(archive::write(images))?;
        return Ok(vec![(path, archive)]);
    }
    if images.len() > 1 {
        warn(format!("{input}: {} images match; {} gets the last", images.len(), path.display()));
    }
    Ok(Vec::from_iter(images.pop().map(|(_, image)| (path, image))))
}

/// `STEM-TRIPLE-ARCH.INDEX.EXTENSION`, which stays in the current folder whatever the input holds.
fn file_name(input: &Path, index: usize, entry: &Entry) -> Vec<u8> {
    let (triple, arch, extension) = (entry.triple(), entry.arch(), entry.image_kind.extension());
    let rest = format!("-{triple}-{arch}.{index}.{extension}");
    let rest = rest.replace(|c: char| c.is_control() || matches!(c, '/' | '\\'), "_");
    [input.file_stem().unwrap_or_default().as_encoded_bytes(), rest.as_bytes()].concat()
}

fn entries_of_input<'a>(input: &InputFile<'a>, disk: &'a Disk) -> Result<Vec<Entry<'a>>> {
    if input.kind == FileKind::Other {
        let found = "this is no offload binary, object, bitcode or archive";
        return input.blame(Err(Error::unsupported("file", found)));
    }
    let mut entries = Vec::new();
    for object in input_file::objects(input, disk)? {
        let wanted = |holds| matches!(holds, Holds::UnlinkedImages | Holds::OpenMpImages);
        let found = Node::file(object.bytes).entries(&wanted, &|copy| disk.keep(copy));
        entries.extend(object.blame(found)?.into_iter().filter_map(Node::into_offload_entry));
    }
    Ok(entries)
}
