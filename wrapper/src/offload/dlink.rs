//! The object that `nvcc -dlink` makes, from cubins that are already linked.

use super::emit::{self, Object};
use super::register::fatbin::Runtime;
use super::register::program::{Program, Section};
use super::register::{modules, pin};
use super::target::Host;
use gpuld_formats::cuda::Arch;
use gpuld_formats::elf::Elf;
use gpuld_formats::embedded::{Holds, Node, Part};
use gpuld_formats::{FileKind, Parts};
use gpuld_linker::input::InputFile;
use gpuld_linker::{Code, Diagnostic, Errors, Result};
use std::collections::BTreeSet;

pub use super::pack::{FatbinStyle, fatbin};

/// The object's place in the host link is unknown, so padding could end up amid a pinned section.
pub const PIN_ALIGN: u64 = 1;

/// The architectures for which the plain objects have relocatable code, or else the archives.
pub fn architectures(files: &[InputFile]) -> Result<BTreeSet<Arch>> {
    let of = |on_demand: bool| {
        let files = files.iter().filter(|file| file.on_demand == on_demand);
        let archs = Errors::gather(files.map(|file| file.blame(architectures_of(file))))?;
        Ok(BTreeSet::from_iter(archs.concat()))
    };
    of(false).and_then(|archs| if archs.is_empty() { of(true) } else { Ok(archs) })
}

fn architectures_of(file: &InputFile) -> gpuld_formats::Result<Vec<Arch>> {
    if file.kind == FileKind::Cubin {
        return Ok(vec![Arch::of(&Elf::parse(file.bytes)?)?]);
    }
    // Bitcode is no input of such a link, so nothing has to be decoded.
    let entries = Node::file(file.bytes).entries(&|holds| holds == Holds::NvccModules, &|_| &[])?;
    let arch = |node: Node| match node.part {
        Part::FatbinEntry(entry) if entry.kind.is_known() => Some(entry.arch),
        _ => None,
    };
    Ok(entries.into_iter().filter_map(arch).collect())
}

/// A warning if the file's device code is one that this kind of link cannot register.
pub fn from_new_driver(file: &InputFile) -> Option<Diagnostic> {
    Holds::UnlinkedImages.in_file(&Elf::parse(file.bytes).ok()?).next()?;
    let message = format!(
        "{file} is from clang's new offload driver, and dlink does not register its device code"
    );
    Some(
        Diagnostic::warning(Code::Unsupported, message)
            .file(file)
            .help("link the program through gpuld wrap"),
    )
}

/// `modules` are the IDs of those that were linked, and `pinned` the host sections to page-lock.
pub fn object<'a>(
    fatbin: Parts<'a>,
    modules: &[String],
    pinned: &[Section],
    host: Host,
) -> Result<Object<'a>> {
    let mut program = Program::default();
    let mut pins = Vec::from_iter(
        pinned.iter().map(|section| pin::pin(&mut program, section, &[Runtime::Cuda])),
    );
    // Pinning starts the runtime, which should know the program's device code by then.
    if modules.is_empty() && !pins.is_empty() {
        program.constructor("pin", std::mem::take(&mut pins));
    }
    modules::register(&mut program, fatbin, modules, pins);
    emit::write(program, host)
}
