//! The modules in the input files: what each source file was compiled to, in all its forms.
//!
//! As under nvlink, an archive of host objects is linked whole, since any member may hold a kernel
//! that the host launches. Archives of bare cubins follow ld's rules.
//!
//! The order of the modules decides which weak copy wins and where data lies. nvlink reads the files
//! that are named by their paths first, and then the `-l` libraries.

use crate::base::workers::Workers;
use crate::cuda::options::Options;
use crate::input::InputFile;
use crate::{Code, Diagnostic, Errors, Report, Result};
use gpuld_formats::cuda::Arch;
use gpuld_formats::elf::Elf;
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
    /// Its host object lists the kernels that it launches.
    pub lists_launches: bool,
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
    }
    let linked_ids: foldhash::HashSet<_> = all.linked_ids.iter().collect();
    let mut first_copies = foldhash::HashMap::default();
    all.modules.retain(|module| {
        if module.file.kind == FileKind::Cubin && is_linked(module.file.bytes) {
            let warning = Diagnostic::warning(
                Code::Unsupported,
                format!("{} is already linked, and is left out", module.file),
            );
            report.warn(warning.file(&module.file).help("compile it with -rdc=true"));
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

pub fn is_linked(cubin: &[u8]) -> bool {
    cubin.get(16..18) == Some(&elf::ET_EXEC.0.to_le_bytes())
}

fn open<'a>(file: InputFile<'a>, options: &Options) -> Result<Contents<'a>> {
    let module = |entries| Module { file: file.clone(), id: None, entries, lists_launches: false };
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
    // nvlink takes any ELF file in an archive for a host object.
    let has_unlisted_launches = file.member.is_some() && file.bytes.starts_with(&elf::ELFMAG);
    Ok(Contents { modules, has_unlisted_launches, ..Contents::default() })
}

fn entry(kind: Kind, arch: Arch, stored: &[u8]) -> Entry<'_> {
    Entry {
        kind,
        arch,
        version: (0, 0),
        flags: 0,
        identifier: &[],
        options: &[],
        stored,
        size: stored.len() as u64,
    }
}

fn open_host_object<'a>(file: InputFile<'a>, options: &Options) -> Result<Contents<'a>> {
    let object = file.blame(Elf::parse(file.bytes))?;
    let nvcc::Object { modules: nvcc_modules, linked_ids, kernels } =
        file.blame(nvcc::Object::read(&object))?;
    let (is_runtime, is_object) = (is_device_runtime(&file), object.header().e_type == elf::ET_REL);
    let file = InputFile { on_demand: is_runtime && !options.keep_system_libraries, ..file };
    let mut modules = Vec::new();
    for nvcc::Module { id, entries } in
        nvcc_modules.into_iter().filter(|module| !module.entries.is_empty())
    {
        modules.push(Module { file: file.clone(), id, entries, lists_launches: kernels.is_some() });
    }
    let from_clang = |image: offload_binary::Entry<'a>| {
        let kind = match FileKind::of(image.image) {
            FileKind::Cubin => Kind::CUBIN,
            FileKind::Bitcode => Kind::LTO_IR,
            _ => Kind::PTX,
        };
        Some(entry(kind, image.arch().parse().ok()?, image.image))
    };
    let images: gpuld_formats::Result<Vec<_>> =
        Holds::UnlinkedImages.in_file(&object).map(offload_binary::parse).collect();
    let mut entries = file.blame(images)?.into_iter().flatten().filter_map(from_clang).peekable();
    // An object merged by `ld -r` holds several modules, so an architecture that recurs starts another.
    while entries.peek().is_some() {
        let mut archs = BTreeSet::new();
        let module =
            std::iter::from_fn(|| entries.next_if(|entry| archs.insert(entry.arch))).collect();
        modules.push(Module {
            file: file.clone(),
            id: None,
            entries: module,
            lists_launches: false,
        });
    }
    // A shared library can launch only the kernels of its own device link.
    let has_unlisted_launches = kernels.is_none() && (is_object || file.member.is_some());
    let contents = Contents { modules, linked_ids, has_unlisted_launches, ..Contents::default() };
    Ok(match kernels.filter(|_| is_object).unwrap_or_default() {
        kernels if is_runtime => Contents { launched_by_runtime: kernels, ..contents },
        kernels => Contents { launched: kernels, ..contents },
    })
}

fn is_device_runtime(file: &InputFile) -> bool {
    let name = file.path.file_name().unwrap_or_default();
    file.member.is_some() && name.to_string_lossy().contains("cudadevrt")
}
