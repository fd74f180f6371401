//! Containers for images that are already linked. Each image states its own target, so no entry
//! can be labelled wrongly.

use super::{Error, Input, Options, Output, on_own_stack, require_any};
use crate::offload::{cannot_pack, hip_bundle};
use gpuld_formats::amdgpu::target_id::TargetId;
use gpuld_formats::bundle::{self, EntryId};
use gpuld_formats::cuda::Arch;
use gpuld_formats::{FileKind, Parts, elf::Elf, fatbin, ptx};
use gpuld_linker::{Code, Diagnostic, Errors, Result};
use object::elf;

/// Puts linked AMDGPU code objects, one for each target, into an offload bundle: what
/// `hipModuleLoadData` takes for code that is to run on several processors.
pub fn bundle(images: &[Input], options: &Options) -> std::result::Result<Output, Error> {
    finish(|| make_bundle(images, options))
}

fn make_bundle<'a>(images: &[Input<'a>], options: &Options) -> Result<Parts<'a>> {
    require_any(images)?;
    let ids = Errors::gather(images.iter().map(bundle_id))?;
    check_choice(images, &ids)?;
    let entries = ids.into_iter().zip(images.iter().map(|image| image.bytes));
    let compression = options.compress.then(bundle::Compression::default);
    hip_bundle(entries, compression)
}

/// Puts cubins and PTX texts into a fat binary: what `cuModuleLoadData` takes for code that is to
/// run on several architectures.
pub fn fatbin(images: &[Input], options: &Options) -> std::result::Result<Output, Error> {
    finish(|| make_fatbin(images, options))
}

fn make_fatbin<'a>(images: &[Input<'a>], options: &Options) -> Result<Parts<'a>> {
    require_any(images)?;
    let mut entries = Errors::gather(images.iter().map(fatbin_entry))?;
    for entry in &mut entries {
        entry.compression = options.compress.then(|| entry.usual_compression());
    }
    fatbin::write(entries).map_err(cannot_pack)
}

fn finish<'a>(make: impl FnOnce() -> Result<Parts<'a>>) -> std::result::Result<Output, Error> {
    Output::conclude(on_own_stack(make).map_err(Error::new)?.join().into_owned(), Vec::new(), None)
}

fn bundle_id(image: &Input) -> Result<String> {
    if FileKind::of(image.bytes) != FileKind::AmdgpuElf {
        return Err(image.wrong_kind("an AMDGPU code object"));
    }
    let file = image.blame(Elf::parse(image.bytes))?;
    if file.header().e_type != elf::ET_DYN {
        let message = format!("{} is not linked, so no runtime can load it", image.name);
        let error = Diagnostic::error(Code::Unsupported, message).file(image.name);
        return Err(error.help("link it first").into());
    }
    // A runtime finds an image by its processor's name.
    let target = TargetId::from_flags(file.header().e_flags.0);
    let unknown = gpuld_formats::Error::unsupported("AMDGPU target", target);
    image.blame(target.processor.name().ok_or(unknown))?;
    Ok(format!("hipv4-amdgcn-amd-amdhsa--{target}"))
}

/// A runtime must be able to choose one image for its processor.
fn check_choice(images: &[Input], ids: &[String]) -> Result<()> {
    let ids: Vec<_> = ids.iter().map(|id| EntryId::parse(id)).collect();
    for (index, (image, id)) in images.iter().zip(&ids).enumerate() {
        let clashes = |other: &EntryId| other == id || EntryId::conflict(&[*other, *id]).is_some();
        if let Some(other) = ids[..index].iter().position(clashes) {
            let message = format!(
                "{} ({}) and {} ({}) are for the same processor",
                images[other].name, ids[other].target_id, image.name, id.target_id
            );
            let error = Diagnostic::error(Code::TargetMismatch, message).file(image.name);
            return Err(error.help("link them into one image, or set a feature in both").into());
        }
    }
    Ok(())
}

fn fatbin_entry<'a>(image: &Input<'a>) -> Result<fatbin::Image<'a>> {
    let bytes = image.bytes;
    if FileKind::of(bytes) == FileKind::Cubin {
        let arch = Elf::parse(bytes).and_then(|file| Arch::of(&file));
        image.blame(arch.and_then(|arch| fatbin::Image::cubin(arch, bytes)))
    } else if let Some(header) = ptx::Header::read(bytes) {
        // Compilers hand PTX over as a C string.
        let text = bytes.strip_suffix(b"\0").unwrap_or(bytes);
        image.blame(header.arch().and_then(|arch| fatbin::Image::ptx(arch, text, b"")))
    } else {
        Err(image.wrong_kind("a cubin or PTX"))
    }
}

impl Input<'_> {
    fn blame<T>(&self, result: gpuld_formats::Result<T>) -> Result<T> {
        Ok(result.map_err(|error| Diagnostic::bad_input(self.name, error))?)
    }

    pub(super) fn wrong_kind(&self, expected: &str) -> Errors {
        if let Err(refusal) = self.blame(gpuld_formats::host::check_file(self.bytes)) {
            return refusal;
        }
        let message =
            format!("{} is {}, not {expected}", self.name, FileKind::of(self.bytes).describe());
        Diagnostic::error(Code::BadInput, message).file(self.name).into()
    }
}
