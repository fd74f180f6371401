//! The object that `nvcc -dlink` makes, from cubins that are already linked.

use super::across::identifier;
use super::emit::{self, Object};
use super::hostlink::symbols::is_shared_library;
use super::register::fatbin::Runtime;
use super::register::library_modules::LibraryModules;
use super::register::program::{Item, Program, Scope, Section};
use super::register::{modules, pin};
use super::target::Host;
use foldhash::HashSet;
use gpuld_formats::cuda::Arch;
use gpuld_formats::elf::Elf;
use gpuld_formats::embedded::{Holds, Node, Part, nvcc};
use gpuld_formats::fatbin::Kind;
use gpuld_formats::{FileKind, Parts};
use gpuld_linker::cuda::is_device_runtime;
use gpuld_linker::input::InputFile;
use gpuld_linker::{Code, Diagnostic, Errors, Result};
use indexmap::IndexSet;
use std::collections::BTreeSet;

pub use super::pack::{FatbinStyle, fatbin};

/// The object's place in the host link is unknown, so padding could end up amid a pinned section.
pub const PIN_ALIGN: u64 = 1;

/// The architectures for which the plain objects have relocatable code, or else the archives and the
/// modules of shared libraries. The device runtime has code for all, and so says nothing.
pub fn architectures(
    files: &[InputFile],
    is_from_library: impl Fn(&InputFile) -> bool,
) -> Result<BTreeSet<Arch>> {
    let of = |libraries: bool| {
        let files =
            files.iter().filter(|file| (file.on_demand || is_from_library(file)) == libraries);
        let files = files.filter(|file| !is_shared_library(file) && !is_device_runtime(file));
        let archs =
            Errors::gather(files.map(|file| file.blame(architectures_of(file, Kind::is_known))))?;
        Ok(BTreeSet::from_iter(archs.concat()))
    };
    of(false).and_then(|archs| if archs.is_empty() { of(true) } else { Ok(archs) })
}

/// A guess, from the first few files, at whether one of the links has to compile that.
pub fn may_compile_ptx(files: &[InputFile], archs: &[Arch]) -> bool {
    let of_kind = |file, wanted| architectures_of(file, |kind| kind == wanted).unwrap_or_default();
    let mut objects = files.iter().filter(|file| file.kind != FileKind::Cubin).take(16);
    objects.find(|file| !of_kind(file, Kind::PTX).is_empty()).is_some_and(|file| {
        let cubins = of_kind(file, Kind::CUBIN);
        archs.iter().any(|arch| !cubins.contains(arch))
    })
}

fn architectures_of(
    file: &InputFile,
    is_wanted: impl Fn(Kind) -> bool,
) -> gpuld_formats::Result<Vec<Arch>> {
    if file.kind == FileKind::Cubin {
        return Ok(vec![Arch::of(&Elf::parse(file.bytes)?)?]);
    }
    // Bitcode is no input of such a link, so nothing has to be decoded.
    let entries = Node::file(file.bytes).entries(&|holds| holds == Holds::NvccModules, &|_| &[])?;
    let arch = |node: Node| match node.part {
        Part::FatbinEntry(entry) if is_wanted(entry.kind) => Some(entry.arch),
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

/// An object that makes the host linker take each member that a device link would take. Nothing else
/// brings a module that only device code refers to into a waiting library.
pub fn references_to_members(files: &[InputFile], host: Host) -> Result<Object<'static>> {
    let (mut ids, mut linked) = (IndexSet::<&[u8]>::new(), HashSet::default());
    for file in
        files.iter().filter(|file| file.kind == FileKind::HostElf && !is_shared_library(file))
    {
        let (own, marked) = nvcc::module_ids(&file.blame(Elf::parse(file.bytes))?);
        if file.member.is_some() && !is_device_runtime(file) {
            ids.extend(own);
        }
        linked.extend(marked);
    }
    let reference = |id: &[u8]| {
        Ok(Item::Pointer(Scope::Imported.symbol(nvcc::descriptor_name(checked_id(id)?)), 0))
    };
    let references = ids.into_iter().filter(|id| !linked.contains(id)).map(reference);
    let mut program = Program::default();
    program.table("members", references.collect::<Result<_>>()?);
    emit::write(program, host)
}

fn checked_id(id: &[u8]) -> Result<&str> {
    identifier(id).ok_or_else(|| {
        let message =
            format!("the module id {:?} is not an identifier", String::from_utf8_lossy(id));
        let error = Diagnostic::error(Code::BadInput, message);
        error.help("a host object is damaged; build it again").into()
    })
}

/// What the object has to register.
pub struct Registered<'r> {
    /// The IDs of the modules that the linker found in the program's own inputs.
    pub modules: &'r [String],
    pub libraries: &'r LibraryModules<'r>,
}

impl Registered<'_> {
    fn only_in_program(&self) -> Vec<&str> {
        let shared = HashSet::from_iter(self.libraries.ids());
        self.modules.iter().map(String::as_str).filter(|id| !shared.contains(id)).collect()
    }

    /// `pinned` are the host sections to page-lock.
    pub fn object<'a>(
        &self,
        fatbin: Parts<'a>,
        pinned: &[Section],
        pins_on_call: bool,
        host: Host,
    ) -> Result<Object<'a>> {
        let (mut program, own) = (Program::default(), self.only_in_program());
        let mut pins = pin::pin_all(&mut program, pinned, &[Runtime::Cuda], pins_on_call);
        // Pinning starts the runtime, which should know the program's device code by then.
        if own.is_empty() && self.libraries.modules.is_empty() && !pins.is_empty() {
            program.constructor("pin", std::mem::take(&mut pins));
        }
        modules::register(&mut program, fatbin, &own, self.libraries, pins);
        emit::write(program, host)
    }

    /// The text that nvcc compiles into its own registration stub, in place of that object.
    pub fn stub_source(&self) -> Result<String> {
        let (own, shared) = (self.only_in_program(), &self.libraries.modules);
        let mut text = format!("#define NUM_PRELINKED_OBJECTS {}\n", own.len() + shared.len());
        for id in own {
            text += &format!("DEFINE_REGISTER_FUNC({})\n", checked_id(id.as_bytes())?);
        }
        if !shared.is_empty() {
            text += &emit::source(&modules::for_stub(self.libraries));
            text += &format!(
                "__attribute__((used, visibility(\"hidden\"))) \
                 void {}(void (*callback)(void **), const __fatBinC_Wrapper_t *descriptor) {{\n\
                 __cudaRegisterLinkedBinary(descriptor, callback, 0);\n}}\n",
                modules::RECORD
            );
        }
        Ok(text)
    }
}
