//! The waiting libraries of a link by nvcc's rules.
//!
//! A library that a plain host link made of `nvcc -dc` objects still has their fatbins, and leaves the
//! function that registers each module undefined. The fatbins become inputs of the program's link.

use super::library::{Library, identifier, with_dependencies};
use crate::offload::register::library_modules::{LibraryModule, LibraryModules};
use crate::offload::register::program::Scope;
use foldhash::{HashMap, HashSet};
use gpuld_formats::elf::Elf;
use gpuld_formats::embedded::nvcc;
use gpuld_formats::{Error, FileKind};
use gpuld_linker::base::path::{joined, os_str};
use gpuld_linker::base::workers::Workers;
use gpuld_linker::input::InputFile;
use gpuld_linker::{Code, Diagnostic, Files, Input, Options, Result, Source};
use indexmap::IndexMap;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};

/// How a link changes for its waiting libraries.
#[derive(Default)]
pub struct Waiting<'a> {
    pub registration: LibraryModules<'a>,
    pub warnings: Vec<Diagnostic>,
    /// The fatbins to link, each with the path of its library.
    fatbins: Vec<(PathBuf, Input<'a>)>,
    /// The `-l` names that mean a waiting library, and not the archive of that name.
    replaced: HashSet<&'a OsStr>,
}

impl<'a> Waiting<'a> {
    pub fn find(inputs: &'a [Input<'a>], options: &Options, files: &'a dyn Files) -> Result<Self> {
        let (mut waiting, mut with_archives) = (Self::default(), HashSet::default());
        let mut named = Vec::new();
        for Input { source, .. } in inputs {
            let Some(library) = open(source, &options.library_paths, files) else { continue };
            if let Source::Library(name) = source
                && !awaited(&library)?.is_empty()
            {
                waiting.replaced.insert(name);
                let archive = library.file.path.with_extension("a");
                with_archives.extend(files.exists(&archive).then(|| library.name()));
            }
            named.push(library);
        }
        let libraries = with_dependencies(named, &options.library_paths, files);
        let awaited: Vec<_> = libraries.iter().map(awaited).collect::<Result<_>>()?;
        if awaited.iter().all(HashSet::is_empty) {
            return Ok(waiting);
        }

        let own_inputs = waiting.inputs(inputs);
        let own_files =
            gpuld_linker::load(&own_inputs, options, files, &Workers::new(options.threads))?.files;
        let program = ProgramModules::of(&own_files, &libraries);
        let mut modules = IndexMap::new();
        for (library, mut ids) in libraries.iter().zip(awaited) {
            ids.retain(|id| !program.linked.contains(id));
            if !ids.is_empty() {
                let has_archive = with_archives.contains(&library.name());
                waiting.add(library, ids, has_archive, &program, &mut modules)?;
            }
        }
        // A library has no list of the kernels that it launches. Like any fatbin, this one keeps them all.
        if let Some(module) = modules.values().next().filter(|_| waiting.fatbins.is_empty()) {
            let source = Source::Bytes { name: module.library.clone(), bytes: EMPTY_FATBIN };
            waiting.fatbins.push((PathBuf::new(), source.into()));
        }
        waiting.registration.modules = modules.into_values().collect();
        Ok(waiting)
    }

    /// Takes the modules `ids` of a library. With `has_archive`, the host link may take an archive in its place.
    fn add(
        &mut self,
        library: &Library<'a>,
        mut ids: HashSet<&[u8]>,
        has_archive: bool,
        program: &ProgramModules,
        modules: &mut IndexMap<&'a str, LibraryModule<'a>>,
    ) -> Result<()> {
        let file = &library.file;
        let exports =
            HashSet::from_iter(library.exports().filter(|name| name.starts_with(DESCRIPTORS)));
        for (id, fatbin) in file.blame(nvcc::fatbins(&library.elf))? {
            if !ids.remove(id) {
                continue;
            }
            let id =
                file.blame(identifier(id).ok_or_else(|| bad_module(id, "is not an identifier")))?;
            if let Some(first) = modules.get_mut(id) {
                check_same(id, (&first.library, first.fatbin), (file, fatbin))?;
                first.copies += 1;
                continue;
            }
            let in_program = program.fatbins.get(id.as_bytes());
            match in_program {
                Some(&(object, own)) => check_same(id, (object, own), (file, fatbin))?,
                None => {
                    let source = Source::Bytes { name: format!("{file}({id})"), bytes: fatbin };
                    self.fatbins.push((file.path.to_path_buf(), source.into()));
                }
            }
            // A strong reference draws the module out of an archive, but needs a definition.
            let is_visible =
                library.needed_by.is_none() && exports.contains(&*nvcc::descriptor_name(id));
            let scope = if is_visible { Scope::Imported } else { Scope::Optional };
            let in_program = (has_archive || in_program.is_some()).then_some(scope);
            modules.insert(
                id,
                LibraryModule { id, library: library.name(), fatbin, copies: 1, in_program },
            );
        }
        if let Some(id) = ids.into_iter().min() {
            let error = Diagnostic::bad_input(file, bad_module(id, "has no code"));
            return Err(error.help("keep __nv_relfatbin and __nv_module_id in the library").into());
        }
        self.registration.anchors.extend(library.anchor(DESCRIPTORS));
        self.warnings.extend(library.own_runtime());
        self.warnings.extend(library.needed_by.as_ref().map(|user| only_a_dependency(file, user)));
        Ok(())
    }

    /// Whether the file is one of the modules that [`inputs`](Self::inputs) adds.
    pub fn has(&self, file: &InputFile) -> bool {
        let is_it = |module: &LibraryModule| std::ptr::eq(module.fatbin, file.bytes);
        file.kind == FileKind::Fatbin && self.registration.modules.iter().any(is_it)
    }

    /// `inputs` with the libraries' modules. Those of a library that is named by its path take its
    /// place, and the others follow all files, in the order in which the libraries are loaded.
    pub fn inputs(&self, inputs: &[Input<'a>]) -> Vec<Input<'a>> {
        let (mut all, mut rest) = (Vec::new(), Vec::from_iter(&self.fatbins));
        for input in inputs {
            let path = match &input.source {
                Source::Library(name) if self.replaced.contains(&**name) => continue,
                Source::Path(path) => Some(&**path),
                Source::Bytes { name, .. } => Some(Path::new(name)),
                _ => None,
            };
            all.push(input.clone());
            if let Some(path) = path.filter(|path| may_be_library(path)) {
                let here = rest.extract_if(.., |(library, _)| library == path);
                all.extend(here.map(|(_, fatbin)| fatbin.clone()));
            }
        }
        all.extend(rest.into_iter().map(|(_, fatbin)| fatbin.clone()));
        all
    }
}

const EMPTY_FATBIN: &[u8] = b"\x50\xed\x55\xba\x01\0\x10\0\0\0\0\0\0\0\0\0";
/// How the names of [`nvcc::descriptor_name`] start.
const DESCRIPTORS: &str = "__fatbinwrap";

/// What the program has without the waiting libraries.
#[derive(Default)]
struct ProgramModules<'p> {
    fatbins: HashMap<&'p [u8], (&'p InputFile<'p>, &'p [u8])>,
    /// The modules that an earlier device link registers.
    linked: HashSet<&'p [u8]>,
}

impl<'p> ProgramModules<'p> {
    /// The link itself reports the files that cannot be read.
    fn of(files: &'p [InputFile<'p>], libraries: &[Library<'p>]) -> Self {
        let mut program = Self::default();
        for file in files.iter().filter(|file| file.kind == FileKind::HostElf) {
            let object = Elf::parse(file.bytes).ok();
            let Some(object) = object.filter(|_| Library::new(file).is_none()) else { continue };
            for (id, fatbin) in nvcc::fatbins(&object).unwrap_or_default() {
                program.fatbins.entry(id).or_insert((file, fatbin));
            }
            program.linked.extend(nvcc::Object::read(&object).unwrap_or_default().linked_ids);
        }
        // A library's device link may have taken those of its dependencies. Its own modules do not
        // count, since a waiting library with a copy of one has callbacks of its own.
        for Library { elf, .. } in libraries {
            let own = HashSet::from_iter(nvcc::module_ids(elf).0);
            let served = nvcc::served_ids(elf).unwrap_or_default();
            program.linked.extend(served.into_iter().filter(|id| !own.contains(id)));
        }
        program
    }
}

fn awaited<'a>(library: &Library<'a>) -> Result<HashSet<&'a [u8]>> {
    library.file.blame(nvcc::awaited_ids(&library.elf)).map(HashSet::from_iter)
}

/// Saves reading every object twice.
fn may_be_library(path: &Path) -> bool {
    !path
        .extension()
        .is_some_and(|end| ["o", "a", "cubin", "fatbin", "ptx"].iter().any(|known| end == *known))
}

/// The shared library that an input means to the host linker, if it means one.
fn open<'a>(source: &Source<'a>, folders: &[PathBuf], files: &'a dyn Files) -> Option<Library<'a>> {
    let path = match source {
        Source::Bytes { name, bytes } => return Library::from_bytes(name.into(), bytes, files),
        Source::Path(path) => path.clone(),
        Source::Library(name) => {
            let names = match name.as_encoded_bytes().strip_prefix(b":") {
                Some(exact) => vec![os_str(exact).to_owned()],
                None => [".so", ".a"].map(|end| joined(joined("lib", name), end)).into(),
            };
            let mut paths =
                folders.iter().flat_map(|folder| names.iter().map(|name| folder.join(name)));
            paths.find(|path| files.exists(path))?
        }
        Source::Script(_) => return None,
    };
    may_be_library(&path).then(|| Library::open(path, files))?
}

fn bad_module(id: &[u8], problem: &str) -> Error {
    Error::malformed("shared library", format!("its module {} {problem}", id.escape_ascii()))
}

fn check_same(
    id: &str,
    first: (impl std::fmt::Display, &[u8]),
    second: (&InputFile, &[u8]),
) -> Result<()> {
    if first.1 == second.1 {
        return Ok(());
    }
    let message = format!("{} and {} have different builds of the module {id}", first.0, second.0);
    let error = Diagnostic::error(Code::DuplicateSymbol, message).file(second.0);
    Err(error.help("link both from the same object, or only one of them").into())
}

/// We do not see the host link, and the loader's message would not tell the way out.
fn only_a_dependency(file: &InputFile, user: &str) -> Diagnostic {
    let message = format!("{file} is in the device link only as a dependency of {user}");
    Diagnostic::warning(Code::Usage, message)
        .file(file)
        .note("lld and mold do not read dependencies, and their program would not start")
        .help(
            "name the library here and in the host link, or pass --export-dynamic to those linkers",
        )
}
