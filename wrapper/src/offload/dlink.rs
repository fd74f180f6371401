//! The object that `nvcc -dlink` makes, from cubins that are already linked.

use super::emit::{self, Object};
use super::register::fatbin::Runtime;
use super::register::program::Program;
use super::register::{modules, pin};
use super::target::Host;
use gpuld_formats::cuda::Arch;
use gpuld_formats::elf::Elf;
use gpuld_formats::embedded::{Holds, Node, Part};
use gpuld_formats::{FileKind, Parts};
use gpuld_linker::input::InputFile;
use gpuld_linker::{Diagnostic, Result};
use std::collections::BTreeSet;

pub use super::pack::{FatbinStyle, fatbin};

/// The object's place in the host link is unknown, so padding could end up amid a pinned section.
const PIN_ALIGN: u64 = 1;

/// The architectures for which the plain objects have relocatable code, or else the archives.
pub fn architectures(files: &[InputFile]) -> Result<BTreeSet<Arch>> {
    let mut archs = BTreeSet::new();
    for on_demand in [false, true] {
        for file in files.iter().filter(|file| file.on_demand == on_demand) {
            archs.extend(file.blame(architectures_of(file))?);
        }
        if !archs.is_empty() {
            break;
        }
    }
    Ok(archs)
}

fn architectures_of(file: &InputFile) -> gpuld_formats::Result<Vec<Arch>> {
    if file.kind == FileKind::Cubin {
        return Ok(vec![Arch::of(&Elf::parse(file.bytes)?)?]);
    }
    // Bitcode is no input of such a link, so nothing has to be decoded.
    let entries = Node::file(file.bytes).entries(&|holds| holds == Holds::NvccModules, &|_| &[])?;
    let arch = |node: &Node| {
        if let Part::FatbinEntry(entry) = node.part { Some(entry.arch) } else { None }
    };
    Ok(entries.iter().filter_map(arch).collect())
}

pub struct Registration<'r> {
    pub host: Host,
    /// The ids of the host objects' modules that were linked.
    pub modules: &'r [String],
    /// Host sections to page-lock, and the files to look for them in.
    pub pin: &'r [String],
    pub files: &'r [InputFile<'r>],
}

impl Registration<'_> {
    pub fn object<'a>(
        &self,
        fatbin: Parts<'a>,
        warnings: &mut Vec<Diagnostic>,
    ) -> Result<Object<'a>> {
        let mut program = Program::default();
        let mut pins = Vec::new();
        for name in BTreeSet::from_iter(self.pin) {
            let section = pin::section(name, PIN_ALIGN, self.files, warnings)?;
            pins.push(pin::pin(&mut program, &section, &[Runtime::Cuda]));
        }
        // Pinning starts the runtime, which should know the program's device code by then.
        if self.modules.is_empty() && !pins.is_empty() {
            program.constructor("pin", std::mem::take(&mut pins));
        }
        modules::register(&mut program, fatbin, self.modules, pins);
        emit::write(program, self.host)
    }
}
