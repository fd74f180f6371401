//! From the three spellings of the image option to the entries of a fatbin.

use super::{Mode, Options};
use crate::cli::image_option::ImageOption;
use crate::files::Disk;
use gpuld_formats::cuda::Arch;
use gpuld_formats::elf::Elf;
use gpuld_formats::fatbin::{self, Compression, Image, Kind, flags};
use gpuld_formats::{FileKind, archive};
use gpuld_linker::{Code, Diagnostic, Result};
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

/// fatbinary compresses a cubin above this size without being asked.
const LARGE_CUBIN: usize = 10_000_000;

/// The entries that one option asks for.
pub fn read<'a>(text: &OsStr, options: &'a Options, disk: &'a Disk) -> Result<Vec<Image<'a>>> {
    let option = ImageOption::parse(text);
    let path = option.file()?;
    if option.get("kind") == Some(b"reloc") {
        return relocatable_ptx(path, disk);
    }
    let (kind, arch) = kind_and_arch(&option)?;
    let bytes = disk.open(path)?;
    let image = match kind {
        Kind::CUBIN => Image::cubin(arch, bytes),
        Kind::PTX => Image::ptx(arch, bytes, options.cmdline.as_bytes()),
        _ => Image::lto_ir(arch, bytes, options.cicc_cmdline.as_bytes()),
    };
    let mut image = image.map_err(|error| Diagnostic::bad_input(path.display(), error))?;
    if kind == Kind::CUBIN {
        check_arch(path, bytes, arch)?;
    }
    image.identifier = options.ident.as_bytes();
    image.compression = compression(options, kind, bytes.len(), image.usual_compression());
    let set = |is_set: bool, flag: u64| if is_set { flag } else { 0 };
    image.flags |= set(options.debug, flags::DEBUG) | set(options.cuda, flags::CUDA);
    image.flags &= !set(options.bits_32, flags::BITS_64);
    Ok(vec![image])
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
        _ => {
            return Err(option
                .error("unknown kind")
                .help("the kinds are elf, ptx and nvvm")
                .into());
        }
    };
    let invalid = |_| option.error("invalid architecture").help("write it like sm=80 or sm=90a");
    Ok((kind, format!("sm_{sm}").parse().map_err(invalid)?))
}

/// The driver picks a cubin by what its entry says, so the two must agree.
fn check_arch(path: &Path, cubin: &[u8], stated: Arch) -> Result<()> {
    let actual = Elf::parse(cubin).and_then(|file| Arch::of(&file));
    let actual = actual.map_err(|error| Diagnostic::bad_input(path.display(), error))?;
    if actual.sm == stated.sm {
        return Ok(());
    }
    let message =
        format!("{}: the cubin is for {actual}, but is given as {stated}", path.display());
    Err(Diagnostic::error(Code::TargetMismatch, message).file(path.display()).into())
}

fn compression(
    options: &Options,
    kind: Kind,
    size: usize,
    usual: Compression,
) -> Option<Compression> {
    let all = options.compress_all || options.compress_mode == Mode::Size;
    let is_wanted = match kind {
        Kind::CUBIN => all || options.debug || options.device_c || size > LARGE_CUBIN,
        Kind::PTX => true,
        // NVIDIA's tools take compressed LTO IR only in an encoding of their own, but read it plain.
        _ => false,
    };
    match options.compress_mode {
        _ if !options.compress || !is_wanted => None,
        Mode::None => None,
        Mode::Default => Some(usual),
        Mode::Speed => Some(Compression::Lz4),
        Mode::Balance => Some(Compression::BALANCED),
        Mode::Size => Some(Compression::SMALLEST),
    }
}

/// The PTX in a host object or in an archive of them, last first as fatbinary has it.
fn relocatable_ptx<'a>(path: &Path, disk: &'a Disk) -> Result<Vec<Image<'a>>> {
    let bytes = disk.open(path)?;
    let bad_input = |error| Diagnostic::bad_input(path.display(), error);
    let members = match FileKind::of(bytes) {
        FileKind::Archive => archive::members(bytes).map_err(bad_input)?,
        _ => vec![archive::Member { name: b"", bytes: Some(bytes) }],
    };
    let mut images = Vec::new();
    for member in members {
        let thin = || disk.open(&path.with_file_name(OsStr::from_bytes(member.name)));
        let object = member.bytes.map_or_else(thin, Ok)?;
        if FileKind::of(object) == FileKind::HostElf {
            images.extend(ptx_of_modules(object).map_err(bad_input)?);
        }
    }
    images.reverse();
    Ok(images)
}

fn ptx_of_modules(object: &[u8]) -> gpuld_formats::Result<Vec<Image<'_>>> {
    let object = Elf::parse(object)?;
    let section = |name| object.section_by_name(name).map_or(&[][..], |section| section.data());
    let mut ids = section(b"__nv_module_id").split(|&byte| byte == 0).filter(|id| !id.is_empty());
    let mut images = Vec::new();
    for module in fatbin::parse(section(b"__nv_relfatbin"))? {
        let id = ids.next().unwrap_or_default();
        for entry in module.entries.iter().filter(|entry| entry.kind == Kind::PTX) {
            images.push(Image::relocatable_ptx(entry, id)?);
        }
    }
    Ok(images)
}
