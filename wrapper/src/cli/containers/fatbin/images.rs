//! From the three spellings of the image option to the entries of a fatbin.

use super::Options;
use crate::cli::containers::image_option::ImageOption;
use crate::cli::containers::input_file;
use crate::sys::Disk;
use gpuld_formats::FileKind;
use gpuld_formats::cuda::Arch;
use gpuld_formats::elf::Elf;
use gpuld_formats::embedded::nvcc;
use gpuld_formats::fatbin::{Compression, Image, Kind, flags};
use gpuld_linker::input::InputFile;
use gpuld_linker::{Code, Diagnostic, Result};

/// fatbinary compresses a cubin above this size without being asked.
const LARGE_CUBIN: usize = 10_000_000;

/// The entry for an `--image3` or `--image` option.
pub fn read<'a>(
    option: &'a ImageOption,
    options: &'a Options,
    disk: &'a Disk,
) -> Result<Image<'a>> {
    let (kind, arch) = kind_and_arch(option)?;
    let input = input_file::open(option.file()?, disk)?;
    let bytes = input.bytes;
    let image = match kind {
        Kind::CUBIN => Image::cubin(arch, bytes),
        Kind::PTX => Image::ptx(arch, bytes, options.cmdline.as_encoded_bytes()),
        Kind::TILE_IR => Image::tile_ir(arch, bytes, options.tileir_cmdline.as_encoded_bytes()),
        _ => Image::lto_ir(arch, bytes, options.cicc_cmdline.as_encoded_bytes()),
    };
    let mut image = input.blame(image)?;
    if kind == Kind::CUBIN {
        check_arch(&input, arch)?;
    }
    image.identifier = options.ident.as_encoded_bytes();
    image.compression = compression(options, kind, bytes.len(), image.usual_compression());
    let set = |is_set: bool, flag: u64| if is_set { flag } else { 0 };
    image.flags |= set(options.debug, flags::DEBUG) | set(options.cuda, flags::CUDA);
    image.flags &= !set(options.bits_32, flags::BITS_64);
    Ok(image)
}

/// Reads `kind=elf,sm=80`, or the older `profile=sm_80`.
fn kind_and_arch(option: &ImageOption) -> Result<(Kind, Arch)> {
    let text = |key| option.require(key).map(String::from_utf8_lossy);
    let (kind, sm) = match text("profile") {
        Ok(profile) => {
            let (kind, sm) = profile.split_once('_').unwrap_or_default();
            (kind.to_owned().into(), sm.to_owned().into())
        }
        Err(_) => (text("kind")?, text("sm")?),
    };
    let kind = match &*kind {
        "elf" | "sm" => Kind::CUBIN,
        "ptx" | "compute" => Kind::PTX,
        "nvvm" | "lto" => Kind::LTO_IR,
        "tileir" => Kind::TILE_IR,
        _ => {
            return Err(option
                .error("unknown kind")
                .help("the kinds are elf, ptx, nvvm and tileir")
                .unknown()
                .into());
        }
    };
    let invalid =
        |_| option.error("invalid architecture").help("write it like sm=80 or sm=90a").unknown();
    Ok((kind, format!("sm_{sm}").parse().map_err(invalid)?))
}

/// The driver picks a cubin by what its entry says, so the two must agree.
fn check_arch(cubin: &InputFile, stated: Arch) -> Result<()> {
    // A cubin of an unknown ABI cannot be checked, and needs no more than packing.
    let actual = Elf::parse(cubin.bytes).and_then(|file| Arch::of(&file));
    let Some(actual) = actual.ok().filter(|actual| actual.sm != stated.sm) else { return Ok(()) };
    let message = format!("{cubin}: the cubin is for {actual}, but is given as {stated}");
    Err(Diagnostic::error(Code::TargetMismatch, message).file(cubin).into())
}

fn compression(
    options: &Options,
    kind: Kind,
    size: usize,
    usual: Compression,
) -> Option<Compression> {
    let all = options.compress_all || options.compress_mode.compresses_all();
    let is_wanted = match kind {
        Kind::CUBIN => all || options.debug || options.device_c || size > LARGE_CUBIN,
        Kind::PTX | Kind::TILE_IR => true,
        // NVIDIA's tools take compressed LTO IR only in an encoding of their own, but read it plain.
        _ => false,
    };
    (is_wanted && options.compresses()).then(|| options.compress_mode.method().unwrap_or(usual))
}

/// The entries for an `--image2` option: the PTX in a host object or in an archive of them, last
/// first as fatbinary has it.
pub fn relocatable_ptx<'a>(option: &'a ImageOption, disk: &'a Disk) -> Result<Vec<Image<'a>>> {
    if option.require("kind")? != b"reloc" {
        return Err(option
            .error("unknown kind")
            .help("--image2 takes only kind=reloc")
            .unknown()
            .into());
    }
    let mut images = Vec::new();
    for object in input_file::objects(&input_file::open(option.file()?, disk)?, disk)? {
        if object.kind == FileKind::HostElf {
            images.extend(object.blame(ptx_of_modules(object.bytes))?);
        }
    }
    images.reverse();
    Ok(images)
}

fn ptx_of_modules(object: &[u8]) -> gpuld_formats::Result<Vec<Image<'_>>> {
    let mut images = Vec::new();
    for module in nvcc::Object::read(&Elf::parse(object)?)?.modules {
        for entry in module.entries.iter().filter(|entry| entry.kind == Kind::PTX) {
            images.push(Image::relocatable_ptx(entry, module.id.unwrap_or_default())?);
        }
    }
    Ok(images)
}
