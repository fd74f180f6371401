//! Finds and opens the host link's inputs the way the host linker will.

use super::line::{HostLine, Item, is_named_as_input};
use super::members::{Family, HostInputs};
use super::script::HostScript;
use crate::offload::target::Host;
use foldhash::HashMap;
use gpuld_formats::{FileKind, archive};
use gpuld_linker::base::path::joined;
use gpuld_linker::base::path::os_str;
use gpuld_linker::base::text;
use gpuld_linker::base::workers::Workers;
use gpuld_linker::{Code, Diagnostic, Errors, Extraction, Files, Result, input};
use std::cell::OnceCell;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};

/// For judging, before the inputs are open, whether opening them is worth threads.
const TYPICAL_OBJECT_SIZE: usize = 16 << 10;
/// How deeply linker scripts may name each other.
const MAX_NESTING: usize = 16;
/// Scripts that each name the next many times would stay within that depth, and take for ever.
const MAX_NESTED_SCRIPTS: usize = 10_000;

/// What the search has to know of the linker and the machine that it stands in for.
pub struct Linker<'l> {
    pub family: Family,
    /// The folders that it searches without `-L`.
    pub default_folders: &'l dyn Fn() -> Vec<PathBuf>,
    /// Follows symbolic links.
    pub real_path: &'l dyn Fn(&Path) -> Option<PathBuf>,
}

#[derive(Clone, Copy, Default)]
struct State {
    is_static: bool,
    is_whole: bool,
    is_lazy: bool,
}

struct Search<'l, 'a> {
    line: &'l HostLine,
    linker: &'l Linker<'l>,
    host: Option<Host>,
    files: &'a dyn Files,
    read_ahead: HashMap<&'l Path, &'a [u8]>,
    folders: Vec<PathBuf>,
    /// The host linker's own, which are asked for only if a library is nowhere else.
    default_folders: OnceCell<Vec<PathBuf>>,
    state: State,
    saved_states: Vec<State>,
    group_depth: usize,
    /// The scripts that are being read, outermost first.
    scripts: Vec<PathBuf>,
    nested_scripts: usize,
    inputs: HostInputs<'a>,
    errors: Errors,
}

pub fn open_inputs<'a>(
    line: &HostLine,
    linker: &Linker,
    host: Option<Host>,
    files: &'a dyn Files,
    workers: &Workers,
) -> Result<HostInputs<'a>> {
    let (required, wrapped) = (line.required.clone(), line.wrapped.clone());
    let mut search = Search {
        line,
        linker,
        host,
        files,
        read_ahead: read_ahead(line, files, workers),
        folders: line.library_paths.iter().map(|it| in_sysroot(it, &line.sysroot)).collect(),
        default_folders: OnceCell::new(),
        state: State { is_static: line.relocatable, ..State::default() },
        saved_states: Vec::new(),
        group_depth: 0,
        scripts: Vec::new(),
        nested_scripts: 0,
        inputs: HostInputs { required, wrapped, ..HostInputs::default() },
        errors: Errors::default(),
    };
    search.visit_all(&line.items);
    search.errors.check().map(|()| search.inputs)
}

/// The search goes in order, but the files that the line names can be read side by side.
fn read_ahead<'l, 'a>(
    line: &'l HostLine,
    files: &'a dyn Files,
    workers: &Workers,
) -> HashMap<&'l Path, &'a [u8]> {
    workers.expect(line.items.len() * TYPICAL_OBJECT_SIZE);
    let contents = workers.map(&line.items, |item| match item {
        Item::File { path, is_certain: true } => Some((path.as_path(), files.read(path).ok()?)),
        _ => None,
    });
    contents.into_iter().flatten().collect()
}

/// A leading `=` or `$SYSROOT` stands for the root.
fn in_sysroot(path: &Path, sysroot: &Path) -> PathBuf {
    let text = path.as_os_str().as_encoded_bytes();
    match text.strip_prefix(b"=").or_else(|| text.strip_prefix(b"$SYSROOT")) {
        Some(rest) => joined(sysroot, os_str(rest)).into(),
        None => path.to_owned(),
    }
}

impl Search<'_, '_> {
    fn visit_all(&mut self, items: &[Item]) {
        for item in items {
            let visited = self.visit(item);
            self.errors.keep(visited);
            if self.linker.family == Family::Gnu && self.group_depth == 0 && !self.state.is_lazy {
                self.inputs.passes.push(self.inputs.files.len());
            }
        }
    }

    fn visit(&mut self, item: &Item) -> Result<()> {
        match *item {
            Item::File { ref path, is_certain } => {
                let path = self.scripts.last().map_or(path.clone(), |it| self.find_from(it, path));
                if is_certain || is_named_as_input(&path) && self.scripts.is_empty() {
                    self.open(path)?;
                } else if self.files.exists(&path) {
                    // Whatever this is, the host linker will say if it is wrong.
                    let _ = self.open(path);
                }
            }
            Item::Script(ref path) => self.open(self.find_from(Path::new(""), path))?,
            Item::Library(ref name) => self.open(self.find_library(name)?)?,
            Item::Static(is_on) => self.state.is_static = is_on,
            Item::WholeArchive(is_on) => self.state.is_whole = is_on,
            Item::Lazy(is_on) => self.state.is_lazy = is_on,
            Item::Group(true) => self.group_depth += 1,
            Item::Group(false) => self.group_depth = self.group_depth.saturating_sub(1),
            Item::PushState => self.saved_states.push(self.state),
            Item::PopState => self.state = self.saved_states.pop().unwrap_or(self.state),
        }
        Ok(())
    }

    fn open(&mut self, path: PathBuf) -> Result<()> {
        let bytes = self.read_ahead.get(&*path).map_or_else(
            || self.files.read(&path).map_err(|error| Diagnostic::io("open", &path, error)),
            |it| Ok(*it),
        )?;
        let extraction = match self.state {
            _ if FileKind::of(bytes) == FileKind::Other => return self.open_script(path, bytes),
            State { is_whole: true, .. } => Extraction::Always,
            State { is_lazy: true, .. } => Extraction::OnDemand,
            _ => Extraction::Usual,
        };
        self.inputs.files.extend(input::open(path.into(), bytes, extraction, self.files)?);
        Ok(())
    }

    fn open_script(&mut self, path: PathBuf, bytes: &[u8]) -> Result<()> {
        let refuse = |problem: &str| {
            let message = format!("{}: {problem}", path.display());
            Err(Diagnostic::error(Code::BadInput, message).file(path.display()).into())
        };
        let text = text::decode(bytes);
        let is_binary = |byte: &u8| byte.is_ascii_control() && !byte.is_ascii_whitespace();
        if text.iter().any(is_binary) || text.starts_with(b"!") {
            return refuse("it is no object, archive or linker script; is it truncated?");
        }
        if self.scripts.contains(&path) {
            return refuse("the linker script names itself");
        }
        self.nested_scripts += usize::from(!self.scripts.is_empty());
        if self.scripts.len() == MAX_NESTING || self.nested_scripts > MAX_NESTED_SCRIPTS {
            // The host linker may have no such limit, and would then take inputs that we have not seen.
            self.errors.keep(refuse(&format!(
                "linker scripts nest over {MAX_NESTING} deep or name over {MAX_NESTED_SCRIPTS} others"
            )));
            return Ok(());
        }
        let script = HostScript::parse(&text);
        self.folders
            .extend(script.library_paths.iter().map(|it| in_sysroot(it, &self.line.sysroot)));
        self.inputs.required.extend(script.required);
        self.scripts.push(path);
        self.visit_all(&script.items);
        self.scripts.pop();
        Ok(())
    }

    /// Where a file is that `script` names.
    fn find_from(&self, script: &Path, path: &Path) -> PathBuf {
        let sysroot = &self.line.sysroot;
        let path = in_sysroot(path, sysroot);
        if path.is_absolute() {
            let real = self.linker.real_path;
            let is_inside =
                real(sysroot).zip(real(script)).is_some_and(|(root, it)| it.starts_with(root));
            return if is_inside { joined(sysroot, path).into() } else { path };
        }
        let near = script.parent().into_iter().chain([Path::new("")]);
        let folders = near.chain(self.folders.iter().map(PathBuf::as_path));
        folders
            .map(|folder| folder.join(&path))
            .find(|path| self.files.exists(path))
            .unwrap_or(path)
    }

    fn find_library(&self, name: &OsStr) -> Result<PathBuf> {
        let files = match name.as_encoded_bytes().strip_prefix(b":") {
            Some(exact) => vec![os_str(exact).to_owned()],
            None if self.state.is_static => vec![joined(joined("lib", name), ".a")],
            None => [".so", ".a"].map(|end| joined(joined("lib", name), end)).into(),
        };
        let find = |folders: &[PathBuf]| {
            let mut paths = folders.iter().flat_map(|it| files.iter().map(|file| it.join(file)));
            paths.find(|path| self.files.exists(path) && !self.is_for_another_host(path))
        };
        let defaults = || match self.line.no_default_paths {
            true => Vec::new(),
            false => (self.linker.default_folders)()
                .iter()
                .map(|it| in_sysroot(it, &self.line.sysroot))
                .collect(),
        };
        find(&self.folders).or_else(|| find(self.default_folders.get_or_init(defaults))).ok_or_else(
            || {
                let message = format!("cannot find the library -l{}", name.display());
                Diagnostic::error(Code::Io, message).help("add its folder with -L").into()
            },
        )
    }

    /// Linkers pass over such a library and search on.
    fn is_for_another_host(&self, path: &Path) -> bool {
        let differs = || {
            let mut bytes = self.files.read(path).ok()?;
            if FileKind::of(bytes) == FileKind::Archive {
                bytes = archive::members(bytes).ok()?.first()?.bytes?;
            }
            Some(FileKind::of(bytes) == FileKind::HostElf && Host::of(bytes) != Some(self.host?))
        };
        differs() == Some(true)
    }
}
