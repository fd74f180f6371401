//! From the inputs as they were named to a flat list of files, with archives opened.

use super::source::{Extraction, Files, Input, InputFile, Source, Vendor};
use crate::base::path::os_str;
use crate::base::text;
use crate::base::workers::Workers;
use crate::script::{Grammar, Host, Request, Script, Text};
use crate::{Code, Diagnostic, Errors, Result};
use gpuld_formats::{FileKind, archive, elf::Elf, host, ptx::is_ptx};
use std::borrow::Cow;
use std::collections::VecDeque;
use std::ffi::{OsStr, OsString};
use std::io;
use std::path::{Path, PathBuf};

/// For judging, before the inputs are open, whether opening them is worth threads.
const TYPICAL_OBJECT_SIZE: usize = 16 << 10;
const MAX_NAMED_SCRIPTS: usize = 1000;

/// The options that bear on finding and reading the inputs.
pub struct LoadOptions<'o> {
    pub vendor: Option<Vendor>,
    pub library_paths: &'o [PathBuf],
    /// `NAME=EXPRESSION` assignments, which come before any script.
    pub definitions: &'o [String],
    /// Add the libraries that objects ask for with `#pragma comment(lib, ...)`.
    pub adds_dependent_libraries: bool,
}

pub struct Loaded<'a> {
    pub vendor: Vendor,
    pub files: Vec<InputFile<'a>>,
    pub script: Script,
    /// `-l` names that were not found. That is an error for lld, and not for nvlink.
    pub missing_libraries: Vec<OsString>,
}

/// Opens every input and reads every script, with the inputs that the scripts name.
pub fn load<'a>(
    inputs: &'a [Input<'a>],
    options: &LoadOptions,
    files: &'a dyn Files,
    workers: &Workers,
) -> Result<Loaded<'a>> {
    let _span = workers.span("load");
    let mut loader = Loader::new(options, files);
    let mut script = Script::default();
    for definition in options.definitions {
        script.read(Grammar::Definition, "--defsym", definition.as_bytes(), &mut loader)?;
    }
    workers.expect(inputs.len() * TYPICAL_OBJECT_SIZE);
    let contents = workers.map(inputs, |input| match &input.source {
        Source::Path(path) => Some(files.read(path)),
        _ => None,
    });
    let mut errors = Errors::default();
    for (input, contents) in inputs.iter().zip(contents) {
        errors.keep(loader.add(input, contents, &mut script));
    }
    errors.check()?;
    if options.adds_dependent_libraries {
        loader.add_dependent_libraries(&mut script, workers)?;
    }

    let Loader { loaded: files, missing_libraries, .. } = loader;
    Ok(Loaded { vendor: vendor(&files, options), files, script, missing_libraries })
}

struct Loader<'a> {
    files: &'a dyn Files,
    /// The library paths, and those that scripts have added.
    search_paths: Vec<PathBuf>,
    /// An empty file is most likely a truncated one. But when clang calls lld, one stands for each
    /// host object that has no device code.
    allows_empty: bool,
    /// Of the input being read; the files that a script names inherit it.
    extraction: Extraction,
    /// Scripts that `INPUT` named, to be read after the current one.
    further_scripts: VecDeque<InputFile<'a>>,
    loaded: Vec<InputFile<'a>>,
    missing_libraries: Vec<OsString>,
}

impl<'a> Loader<'a> {
    fn new(options: &LoadOptions, files: &'a dyn Files) -> Self {
        Self {
            files,
            search_paths: options.library_paths.to_vec(),
            allows_empty: options.vendor == Some(Vendor::Amdgpu),
            extraction: Extraction::Usual,
            further_scripts: VecDeque::new(),
            loaded: Vec::new(),
            missing_libraries: Vec::new(),
        }
    }

    /// `contents` are those of a plain path, if they have been read ahead.
    fn add(
        &mut self,
        input: &'a Input<'a>,
        contents: Option<io::Result<&'a [u8]>>,
        script: &mut Script,
    ) -> Result<()> {
        self.extraction = input.extraction;
        match &input.source {
            Source::Bytes { name, bytes } => self.add_file(Path::new(name).into(), bytes)?,
            Source::Path(path) => {
                let bytes = contents.unwrap_or_else(|| self.files.read(path));
                self.add_file(
                    path.into(),
                    bytes.map_err(|error| Diagnostic::io("open", path, error))?,
                )?;
            }
            Source::Library(name) => self.add_library(name)?,
            Source::Script(path) => {
                let path = self.search(path, None).unwrap_or_else(|| path.clone());
                script.read(Grammar::Script, &path, self.files.open(&path)?, self)?;
            }
        }
        // A script that is given as a plain input is waiting now, and no script has named it.
        let is_waiting = !matches!(input.source, Source::Script(_));
        self.read_further_scripts(MAX_NAMED_SCRIPTS + usize::from(is_waiting), script)
    }

    fn read_further_scripts(&mut self, most: usize, script: &mut Script) -> Result<()> {
        for _ in 0..most {
            let Some(file) = self.further_scripts.pop_front() else { break };
            script.read(Grammar::Script, &file.path, file.bytes, self)?;
        }
        if std::mem::take(&mut self.further_scripts).is_empty() {
            return Ok(());
        }
        let message = format!("scripts name more than {MAX_NAMED_SCRIPTS} other scripts as inputs");
        Err(Diagnostic::error(Code::Script, message).help("does a script name itself?").into())
    }

    fn add_file(&mut self, path: Cow<'a, Path>, bytes: &'a [u8]) -> Result<()> {
        for file in open(path, bytes, self.extraction, self.files)? {
            if file.kind != FileKind::Other || file.member.is_some() || is_ptx(bytes) {
                self.loaded.push(file);
            } else if is_text(bytes) {
                self.further_scripts.push_back(file);
            } else if !(bytes.is_empty()
                && (self.allows_empty || file.path == Path::new("/dev/null")))
            {
                let what = if bytes.is_empty() {
                    "is empty"
                } else {
                    "is not an object, an archive or a script"
                };
                let error = Diagnostic::error(Code::BadInput, format!("{file} {what}")).file(&file);
                let error = if bytes.is_empty() { error } else { error.unknown() };
                return Err(error
                    .help("if it was meant to be one, it is damaged; build it again")
                    .into());
            }
        }
        Ok(())
    }

    /// Device code has no shared libraries, so `-lNAME` means `libNAME.a` alone.
    fn add_library(&mut self, name: &OsStr) -> Result<()> {
        let file = match name.as_encoded_bytes().strip_prefix(b":") {
            Some(exact) => os_str(exact).to_owned(),
            None => OsString::from_iter(["lib".as_ref(), name, ".a".as_ref()]),
        };
        match self
            .search_paths
            .iter()
            .map(|folder| folder.join(&file))
            .find(|path| self.files.exists(path))
        {
            Some(path) => {
                let first = self.loaded.len();
                self.files.open(&path).and_then(|bytes| self.add_file(path.into(), bytes))?;
                self.loaded[first..].iter_mut().for_each(|file| file.from_library_search = true);
            }
            None => self.missing_libraries.push(name.to_owned()),
        }
        Ok(())
    }

    /// The libraries that objects ask for with `#pragma comment(lib, ...)`. One that is missing is an
    /// error only for an object that is sure to be linked.
    fn add_dependent_libraries(&mut self, script: &mut Script, workers: &Workers) -> Result<()> {
        let (mut seen, mut done) = (foldhash::HashSet::default(), 0);
        self.extraction = Extraction::Usual;
        while done < self.loaded.len() {
            let lists = workers
                .map(&self.loaded[done..], |file| (dependent_libraries(file), file.on_demand));
            done = self.loaded.len();
            for (list, on_demand) in lists {
                for name in list
                    .split(|&byte| byte == 0)
                    .filter(|name| !name.is_empty() && seen.insert((*name, on_demand)))
                {
                    let (name, missing) = (os_str(name), self.missing_libraries.len());
                    match self.search(Path::new(name), None) {
                        Some(path) => self
                            .files
                            .open(&path)
                            .and_then(|bytes| self.add_file(path.into(), bytes))?,
                        None => self.add_library(name)?,
                    }
                    self.read_further_scripts(MAX_NAMED_SCRIPTS + 1, script)?;
                    if on_demand {
                        self.missing_libraries.truncate(missing);
                    }
                }
            }
        }
        Ok(())
    }

    /// Looks in `first`, in the current folder, and along the search paths.
    fn search(&self, name: &Path, first: Option<&Path>) -> Option<PathBuf> {
        let folders = first
            .into_iter()
            .chain([Path::new("")])
            .chain(self.search_paths.iter().map(PathBuf::as_path));
        folders.map(|folder| folder.join(name)).find(|path| self.files.exists(path))
    }
}

impl Host for Loader<'_> {
    fn include(&mut self, name: &[u8], script: &Path) -> Result<Text> {
        let name = Path::new(os_str(name));
        let path = self.search(name, None).or_else(|| self.search(name, script.parent()));
        let path = path.as_deref().unwrap_or(name);
        Ok(Text { name: path.into(), bytes: self.files.open(path)?.to_vec() })
    }

    fn request(&mut self, request: Request) -> Result<()> {
        match request {
            Request::SearchDirectory(path) => self.search_paths.push(os_str(path).into()),
            Request::Input { name: [b'-', b'l', library @ ..], .. } => {
                self.add_library(os_str(library))?
            }
            Request::Input { name, script } => {
                let name = Path::new(os_str(name));
                let path = self.search(name, script.parent()).unwrap_or_else(|| name.to_owned());
                self.files.open(&path).and_then(|bytes| self.add_file(path.into(), bytes))?;
            }
        }
        Ok(())
    }
}

fn dependent_libraries<'a>(file: &InputFile<'a>) -> &'a [u8] {
    let is_amdgpu = file.kind == FileKind::AmdgpuElf;
    is_amdgpu
        .then(|| Elf::peek(file.bytes, object::elf::SHT_LLVM_DEPENDENT_LIBRARIES))
        .flatten()
        .unwrap_or_default()
}

fn is_text(bytes: &[u8]) -> bool {
    let start = text::decode(&bytes[..bytes.len().min(512)]);
    !bytes.is_empty()
        && start.iter().all(|byte| !byte.is_ascii_control() || byte.is_ascii_whitespace())
}

/// The file itself, or its members if it is an archive. Those for Windows and macOS are refused.
pub fn open<'a>(
    path: Cow<'a, Path>,
    bytes: &'a [u8],
    extraction: Extraction,
    files: &'a dyn Files,
) -> Result<Vec<InputFile<'a>>> {
    let kind = FileKind::of(bytes);
    let file = InputFile {
        path,
        member: None,
        bytes,
        kind,
        on_demand: extraction == Extraction::OnDemand,
        from_library_search: false,
    };
    if kind != FileKind::Archive {
        return file.blame(host::check_file(bytes)).map(|()| vec![file]);
    }
    let folder = file.path.parent().unwrap_or(Path::new(""));
    Errors::gather(file.blame(archive::members(bytes))?.into_iter().map(|member| {
        let read_thin = || {
            let path = folder.join(os_str(member.name));
            files.read(&path).map_err(|error| {
                Diagnostic::io("open", &path, error)
                    .note(format!("it is a member of the thin archive {file}"))
            })
        };
        let bytes = member.bytes.map_or_else(read_thin, Ok)?;
        let on_demand = extraction != Extraction::Always;
        let member = InputFile {
            path: file.path.clone(),
            member: Some(member.name),
            bytes,
            kind: FileKind::of(bytes),
            on_demand,
            from_library_search: false,
        };
        member.blame(host::check_file(bytes)).map(|()| member)
    }))
}

fn vendor(files: &[InputFile], options: &LoadOptions) -> Vendor {
    let told_by = |file: &InputFile| match file.kind {
        FileKind::AmdgpuElf => Some(Vendor::Amdgpu),
        FileKind::Cubin | FileKind::Fatbin => Some(Vendor::Cuda),
        _ => None,
    };
    // Only nvlink's kind of link takes host objects, PTX and bitcode for NVPTX.
    let is_for_nvlink = |file: &InputFile| {
        file.kind == FileKind::HostElf || is_ptx(file.bytes) || file.is_nvptx_bitcode()
    };
    let implied = || files.iter().any(is_for_nvlink);
    let told = options.vendor.or_else(|| files.iter().find_map(told_by));
    told.unwrap_or_else(|| if implied() { Vendor::Cuda } else { Vendor::Amdgpu })
}
