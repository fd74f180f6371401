//! The modules in the input files: what each source file was compiled to, in all its forms.
//!
//! As under nvlink, an archive of host objects is linked whole, since any member may hold a kernel
//! that the host launches. Archives of bare cubins follow ld's rules.
//!
//! The order of the modules decides which weak copy wins and where data lies. nvlink reads the files
//! that are named by their paths first, and then the `-l` libraries.

use crate::base::workers::Workers;
use crate::input::InputFile;
use crate::{Code, Diagnostic, Errors, Options, Report, Result};
use gpuld_formats::bitcode::{self, Bitcode};
use gpuld_formats::cuda::Arch;
use gpuld_formats::elf::{Elf, Place};
use gpuld_formats::embedded::{Holds, nvcc};
use gpuld_formats::fatbin::{self, Entry, Kind};
use gpuld_formats::{FileKind, offload_binary, ptx};
use object::elf;
use std::collections::BTreeSet;

/// One module, in all the forms that a file has of it.
pub struct Module<'a> {
    pub file: InputFile<'a>,
    pub id: Option<&'a [u8]>,
    /// Empty for a bare cubin.
    pub entries: Vec<Entry<'a>>,
}

impl Module<'_> {
    pub fn is_optional_runtime(&self) -> bool {
        self.file.on_demand && is_device_runtime(&self.file) && !self.entries.is_empty()
    }
}

/// What the input files hold.
#[derive(Default)]
pub struct Contents<'a> {
    pub modules: Vec<Module<'a>>,
    /// The modules that an earlier device link has already registered.
    linked_ids: Vec<&'a [u8]>,
    /// The patterns of the kernels that the program's host code names, and that the runtime's does.
    pub launched: Vec<&'a [u8]>,
    pub launched_by_runtime: Vec<&'a [u8]>,
    /// Some object, such as one of plain C++, may use kernels without listing them.
    pub has_unlisted_launches: bool,
    /// Under `--gc-variables`: patterns of the variables that the host code names, and the first
    /// file whose host code may use any.
    pub used_variables: Vec<&'a [u8]>,
    pub user_of_any_variable: Option<String>,
}

/// The modules of all the files, each once, in nvlink's order.
pub fn gather<'a>(
    mut files: Vec<InputFile<'a>>,
    options: &Options,
    workers: &Workers,
    report: &mut Report,
) -> Result<Contents<'a>> {
    files.sort_by_key(|file| file.from_library_search && file.kind != FileKind::Cubin);
    let mut all = Contents::default();
    for contents in Errors::gather(workers.map_owned(files, |file| open(file, options)))? {
        all.modules.extend(contents.modules);
        all.linked_ids.extend(contents.linked_ids);
        all.launched.extend(contents.launched);
        all.launched_by_runtime.extend(contents.launched_by_runtime);
        all.has_unlisted_launches |= contents.has_unlisted_launches;
        all.used_variables.extend(contents.used_variables);
        all.user_of_any_variable = all.user_of_any_variable.or(contents.user_of_any_variable);
    }
    let linked_ids: foldhash::HashSet<_> = all.linked_ids.iter().collect();
    let mut first_copies = foldhash::HashMap::default();
    all.modules.retain(|module| {
        if module.file.kind == FileKind::Cubin && is_linked(module.file.bytes) {
            report.warn(already_linked(&module.file));
            return false;
        }
        let Some(id) = module.id else { return true };
        // The host linker too passes over a member whose module it already has. Two objects that
        // differ are both linked, so that neither's code is lost without a message.
        let is_repeat = |first: &[u8]| module.file.member.is_some() || first == module.file.bytes;
        let first = first_copies.get(id).copied();
        first_copies.entry(id).or_insert(module.file.bytes);
        !linked_ids.contains(&id) && !first.is_some_and(is_repeat)
    });
    Ok(all)
}

pub fn already_linked(file: &InputFile) -> Diagnostic {
    let message = format!("{file} is already linked, and is left out");
    Diagnostic::warning(Code::Unsupported, message).file(file).help("compile it with -rdc=true")
}

pub fn is_linked(cubin: &[u8]) -> bool {
    cubin.get(16..18) == Some(&elf::ET_EXEC.0.to_le_bytes())
}

fn open<'a>(file: InputFile<'a>, options: &Options) -> Result<Contents<'a>> {
    let module = |entries| Module { file: file.clone(), id: None, entries };
    let modules = match (file.kind, ptx::Header::read(file.bytes)) {
        (FileKind::Cubin, _) => vec![module(Vec::new())],
        _ if file.is_nvptx_bitcode() => vec![module(Vec::new())],
        (FileKind::Fatbin, _) => file
            .blame(fatbin::parse(file.bytes))?
            .into_iter()
            .map(|fatbin| fatbin.entries)
            .filter(|entries| !entries.is_empty())
            .map(module)
            .collect(),
        (FileKind::HostElf, _) => return open_host_object(file, options),
        (_, Some(ptx)) => vec![module(vec![entry(Kind::PTX, file.blame(ptx.arch())?, file.bytes)])],
        // nvlink passes over it, and so can remove a kernel whose address it takes.
        _ if is_plain_host_bitcode(&file) => {
            return Ok(Contents {
                has_unlisted_launches: !options.no_repair,
                user_of_any_variable: Some(file.to_string()),
                ..Contents::default()
            });
        }
        // Host libraries hold all sorts of things.
        (FileKind::Other | FileKind::Bitcode | FileKind::AmdgpuElf, _) if file.member.is_some() => {
            Vec::new()
        }
        (kind, _) => {
            let error = Diagnostic::error(
                Code::BadInput,
                format!("{file} is {}, which cannot go into a cubin", kind.describe()),
            );
            return Err(error
                .file(&file)
                .help("the inputs are cubins, PTX, fatbins, host objects and archives of them")
                .into());
        }
    };
    // nvlink takes any ELF file in an archive for a host object, and passes over a linked cubin.
    let has_unlisted_launches = match file.member {
        Some(_) => !modules.is_empty() || file.bytes.starts_with(&elf::ELFMAG),
        None => file.kind != FileKind::Cubin || !is_linked(file.bytes),
    };
    Ok(Contents { modules, has_unlisted_launches, ..Contents::default() })
}

/// Whether the file is a host object from `clang -flto`, with no device code in it.
fn is_plain_host_bitcode(file: &InputFile) -> bool {
    let is_for_host = |bitcode: Bitcode| !bitcode.triple.starts_with("amdg");
    file.kind == FileKind::Bitcode
        && Bitcode::parse(file.bytes).is_ok_and(is_for_host)
        && bitcode::section_contents(file.bytes, offload_binary::SECTION_NAME)
            .is_ok_and(|images| images.is_empty())
}

pub fn entry(kind: Kind, arch: Arch, stored: &[u8]) -> Entry<'_> {
    Entry {
        kind,
        arch,
        version: (0, 0),
        flags: 0,
        identifier: &[],
        options: &[],
        stored,
        size: stored.len() as u64,
        shared: None,
        head: &[],
    }
}

fn open_host_object<'a>(file: InputFile<'a>, options: &Options) -> Result<Contents<'a>> {
    let object = file.blame(Elf::parse(file.bytes))?;
    let nvcc::Object { modules: nvcc_modules, linked_ids, kernels, variables } =
        file.blame(nvcc::Object::read(&object))?;
    let (is_runtime, is_object) = (is_device_runtime(&file), object.header().e_type == elf::ET_REL);
    let file = InputFile { on_demand: is_runtime && !options.cuda.keep_system_libraries, ..file };
    let mut modules = Vec::new();
    for nvcc::Module { id, entries } in
        nvcc_modules.into_iter().filter(|module| !module.entries.is_empty())
    {
        modules.push(Module { file: file.clone(), id, entries });
    }
    let mut entries = file.blame(clang_entries(&object))?.into_iter().peekable();
    let has_clang_modules = entries.peek().is_some();
    // An object merged by `ld -r` holds several modules, so an architecture that recurs starts another.
    while entries.peek().is_some() {
        let mut archs = BTreeSet::new();
        let module =
            std::iter::from_fn(|| entries.next_if(|entry| archs.insert(entry.arch))).collect();
        modules.push(Module { file: file.clone(), id: None, entries: module });
    }
    // A shared library can launch only the kernels of its own device link.
    let has_unlisted_launches =
        (kernels.is_none() || has_clang_modules) && (is_object || file.member.is_some());
    let mut contents =
        Contents { modules, linked_ids, has_unlisted_launches, ..Contents::default() };
    if options.cuda.gc_variables {
        if !contents.modules.is_empty() && (kernels.is_none() || has_clang_modules) {
            contents.user_of_any_variable = Some(file.to_string());
        }
        // Plain C++ names a device variable by the host's stand-in for it, which has the same name.
        let symbols = file.blame(object.symbols(elf::SHT_SYMTAB))?;
        let undefined = symbols.iter().filter(|symbol| symbol.place() == Place::Undefined);
        contents.used_variables = undefined.map(|symbol| symbol.name()).chain(variables).collect();
    }
    Ok(match kernels.filter(|_| is_object).unwrap_or_default() {
        kernels if is_runtime => Contents { launched_by_runtime: kernels, ..contents },
        kernels => Contents { launched: kernels, ..contents },
    })
}

/// The NVIDIA images of an object from clang's new driver, as if a fatbin held them.
fn clang_entries<'a>(object: &Elf<'a>) -> gpuld_formats::Result<Vec<Entry<'a>>> {
    let mut entries = Vec::new();
    for section in Holds::UnlinkedImages.in_file(object) {
        let images = offload_binary::parse(section)?.into_iter();
        for image in images.filter(|image| image.triple().starts_with("nvptx")) {
            let kind = match FileKind::of(image.image) {
                FileKind::Cubin => Kind::CUBIN,
                FileKind::Bitcode => Kind::LTO_IR,
                _ => Kind::PTX,
            };
            entries.push(entry(kind, image.arch().parse()?, image.image));
        }
    }
    Ok(entries)
}

pub fn is_device_runtime(file: &InputFile) -> bool {
    let name = file.path.file_name().unwrap_or_default();
    file.member.is_some() && name.to_string_lossy().contains("cudadevrt")
}
