//! The shared libraries that a program will load: those that its link names, and what they depend on.

use crate::offload::hostlink::symbols::is_shared_library;
use foldhash::HashSet;
use gpuld_formats::elf::{Elf, Place, Symbol, string_at};
use gpuld_formats::embedded::nvcc;
use gpuld_linker::base::path::{joined, os_str};
use gpuld_linker::input::{self, InputFile};
use gpuld_linker::{Code, Diagnostic, Extraction, Files};
use object::elf::{self, DynamicTag};
use std::path::{Path, PathBuf};

#[derive(Clone)]
pub struct Library<'a> {
    pub file: InputFile<'a>,
    pub elf: Elf<'a>,
    /// The library that depends on it, unless the link names it.
    pub needed_by: Option<String>,
}

impl<'a> Library<'a> {
    /// `None` for anything but a shared library. A damaged one is the host linker's to report.
    pub fn new(file: &InputFile<'a>) -> Option<Self> {
        let is_shared = is_shared_library(file);
        let elf = is_shared.then(|| Elf::parse(file.bytes).ok())??;
        Some(Self { file: file.clone(), elf, needed_by: None })
    }

    pub fn from_bytes(path: PathBuf, bytes: &'a [u8], files: &'a dyn Files) -> Option<Self> {
        let is_elf = bytes.starts_with(&elf::ELFMAG);
        let opened =
            is_elf.then(|| input::open(path.into(), bytes, Extraction::Usual, files).ok())??;
        Self::new(opened.first()?)
    }

    pub fn open(path: PathBuf, files: &'a dyn Files) -> Option<Self> {
        let bytes = files.exists(&path).then(|| files.read(&path).ok())??;
        Self::from_bytes(path, bytes, files)
    }

    /// The name under which the loader knows it.
    pub fn name(&self) -> String {
        let file_name = || self.file.path.file_name().unwrap_or_default().as_encoded_bytes();
        let soname = self.strings(elf::DT_SONAME).next();
        String::from_utf8_lossy(soname.unwrap_or_else(file_name)).into_owned()
    }

    /// What the loader tells it from others by. Without a soname, two files of one name are two libraries.
    fn identity(&self, files: &dyn Files) -> PathBuf {
        let soname = self.strings(elf::DT_SONAME).next();
        soname.map_or_else(|| self.real_path(files), |name| os_str(name).into())
    }

    fn real_path(&self, files: &dyn Files) -> PathBuf {
        files.real_path(&self.file.path).unwrap_or_else(|| self.file.path.to_path_buf())
    }

    /// The functions and variables that a program can refer to by their plain names.
    pub fn exports(&self) -> impl Iterator<Item = &'a str> + use<'a> {
        let versions = Elf::peek(self.file.bytes, elf::SHT_GNU_VERSYM).unwrap_or_default();
        let is_exported = move |symbol: &Symbol| {
            let high_byte = versions.get(2 * symbol.index() as usize + 1);
            let is_old_version = high_byte.is_some_and(|byte| byte & 0x80 != 0);
            symbol.binding() == elf::STB_GLOBAL
                && matches!(symbol.place(), Place::Section(_))
                && [elf::STT_FUNC, elf::STT_OBJECT].contains(&symbol.kind())
                && !is_old_version
        };
        let symbols = self.elf.symbols(elf::SHT_DYNSYM).unwrap_or_default().iter();
        symbols.filter(is_exported).filter_map(|symbol| identifier(symbol.name()))
    }

    /// A symbol by which the program can keep the library under `--as-needed`: one that starts with
    /// `preferred` if there is one. A library that the link does not name offers none.
    pub fn anchor(&self, preferred: &str) -> Option<String> {
        let names = self.exports().filter(|name| !["_init", "_fini"].contains(name));
        let best = names.min_by_key(|name| (!name.starts_with(preferred), *name));
        best.filter(|_| self.needed_by.is_none()).map(str::to_owned)
    }

    /// A warning if the library has the static CUDA runtime. That hides its symbols and may be stripped
    /// of them, so it is told by its strings, and by the library importing nothing from another.
    pub fn own_runtime(&self) -> Option<Diagnostic> {
        let is_of_runtime = |symbol: Symbol| {
            symbol.name().starts_with(b"__cuda")
                && !symbol.name().starts_with(nvcc::FUNCTION_PREFIX.as_bytes())
        };
        let (file, constants) = (&self.file, self.elf.section_by_name(b".rodata")?.data());
        let has_string = |text: &str| memchr::memmem::find(constants, text.as_bytes()).is_some();
        if self.elf.symbols(elf::SHT_DYNSYM).ok()?.iter().any(is_of_runtime)
            || !["libcuda.so.1\0", "cudaErrorInvalidDeviceFunction\0"].into_iter().all(has_string)
        {
            return None;
        }
        let message =
            format!("{file} has a CUDA runtime of its own, so its kernels may not launch");
        let help = "link the library and the program with -lcudart or nvcc -cudart shared";
        let warning = Diagnostic::warning(Code::Usage, message).file(file);
        Some(warning.note("the program registers the device code with another copy").help(help))
    }

    /// The strings of the dynamic section's entries with this tag.
    fn strings(&self, tag: DynamicTag) -> impl Iterator<Item = &'a [u8]> + use<'a> {
        let table = self.elf.sections().find(|section| section.kind() == elf::SHT_DYNAMIC);
        let strings = table.and_then(|table| self.elf.try_section(table.link()).ok());
        let [table, strings] =
            [table, strings].map(|found| found.map_or(&[][..], |found| found.data()));
        let entries = table.as_chunks::<8>().0.as_chunks().0.iter();
        let entries = entries.filter(move |[found, _]| i64::from_le_bytes(*found) == tag.0);
        entries.map(move |[_, offset]| string_at(strings, u64::from_le_bytes(*offset) as u32))
    }

    /// Where the loader looks for its dependencies, and its own folder.
    fn run_paths(&self, files: &dyn Files) -> (Vec<PathBuf>, PathBuf) {
        let path = self.real_path(files);
        let origin = path.parent().unwrap_or(Path::new(""));
        let list = self.strings(elf::DT_RUNPATH).chain(self.strings(elf::DT_RPATH)).next();
        (list.map_or(Vec::new(), |list| folders_in(list, origin)), origin.into())
    }
}

/// The name, if it is safe in generated source.
pub fn identifier(name: &[u8]) -> Option<&str> {
    let is_plain =
        |&byte: &u8| byte.is_ascii_alphanumeric() || b"_$".contains(&byte) || !byte.is_ascii();
    str::from_utf8(name).ok().filter(|_| name.iter().all(is_plain))
}

/// The folders in a run path. `origin` is the folder of the file that has it.
pub fn folders_in(list: &[u8], origin: &Path) -> Vec<PathBuf> {
    let origin = if origin == Path::new("") { Path::new(".") } else { origin };
    let expand = |folder: &[u8]| {
        let rest = folder.strip_prefix(b"$ORIGIN").or_else(|| folder.strip_prefix(b"${ORIGIN}"));
        rest.map_or(os_str(folder).into(), |rest| joined(origin, os_str(rest)).into())
    };
    list.split(|&byte| byte == b':').map(expand).collect()
}

/// `named` without repeats, and then their dependencies, breadth first as the loader takes them.
///
/// A dependency is looked for along its user's run path, in `folders`, and beside its user. One that
/// is not found is passed over, as the system's libraries mostly are.
pub fn with_dependencies<'a>(
    mut libraries: Vec<Library<'a>>,
    folders: &[PathBuf],
    files: &'a dyn Files,
) -> Vec<Library<'a>> {
    let mut taken = HashSet::default();
    libraries.retain(|library| taken.insert(library.identity(files)));
    let mut known = HashSet::from_iter(libraries.iter().map(Library::name));
    let mut done = 0;
    while let Some(user) = libraries.get(done) {
        done += 1;
        let needed = user.strings(elf::DT_NEEDED);
        let needed =
            Vec::from_iter(needed.filter(|name| !known.contains(&*String::from_utf8_lossy(name))));
        if needed.is_empty() {
            continue;
        }
        let (run_paths, origin) = user.run_paths(files);
        let (needed_by, machine) = (user.name(), user.elf.header().e_machine);
        for name in needed {
            let path = Path::new(os_str(name));
            let as_given = name.contains(&b'/').then(|| path.to_owned());
            let folders = run_paths.iter().chain(folders).chain([&origin]);
            let paths = as_given.into_iter().chain(folders.map(|folder| folder.join(path)));
            let mut found = paths.filter_map(|path| Library::open(path, files));
            let found = found.find(|library| library.elf.header().e_machine == machine);
            if let Some(library) = found.filter(|library| taken.insert(library.identity(files))) {
                libraries.push(Library { needed_by: Some(needed_by.clone()), ..library });
            }
            known.insert(String::from_utf8_lossy(name).into_owned());
        }
    }
    libraries
}
