//! Finds and opens the host link's inputs the way the host linker will.

use super::line::{HostLine, Item, is_named_as_input};
use super::members::{Family, HostInputs, Statement};
use super::script::HostScript;
use super::symbols::is_shared_library;
use crate::offload::target::Host;
use foldhash::{HashMap, HashSet};
use gpuld_formats::elf::Elf;
use gpuld_formats::{FileKind, archive};
use gpuld_linker::base::path::joined;
use gpuld_linker::base::path::os_str;
use gpuld_linker::base::text;
use gpuld_linker::base::workers::Workers;
use gpuld_linker::input::InputFile;
use gpuld_linker::{Code, Diagnostic, Errors, Extraction, Files, Result, input};
use std::cell::{OnceCell, RefCell};
use std::ffi::OsStr;
use std::path::{Path, PathBuf};

/// For judging, before the inputs are open, whether opening them is worth threads.
const TYPICAL_OBJECT_SIZE: usize = 16 << 10;
/// How deeply linker scripts may name each other.
const MAX_NESTING: usize = 16;
/// Scripts that each name the next many times would stay within that depth, and take for ever.
const MAX_NESTED_SCRIPTS: usize = 10_000;

#[derive(Clone, Copy, Default)]
struct State {
    is_static: bool,
    is_whole: bool,
    is_lazy: bool,
    is_as_needed: bool,
}

struct Search<'l, 'a> {
    line: &'l HostLine,
    ask_default_folders: &'l dyn Fn() -> Vec<PathBuf>,
    host: Option<Host>,
    files: &'a dyn Files,
    read_ahead: HashMap<&'l Path, &'a [u8]>,
    /// The archives whose members are on offer, and which of the libraries so far are for another host.
    archives: HashSet<PathBuf>,
    is_foreign: RefCell<HashMap<PathBuf, bool>>,
    folders: Vec<PathBuf>,
    /// The host linker's own, which are asked for only if a library is nowhere else.
    default_folders: OnceCell<Vec<PathBuf>>,
    state: State,
    saved_states: Vec<State>,
    /// For each open group, the index of its first file.
    group_starts: Vec<usize>,
    /// Whether a `-T` script or a `--defsym` is being read, and not a script among the inputs.
    is_in_option: bool,
    entry: Option<Vec<u8>>,
    /// The scripts that are being read, outermost first.
    scripts: Vec<PathBuf>,
    nested_scripts: usize,
    inputs: HostInputs<'a>,
    errors: Errors,
}

/// `ask_default_folders` gives the folders that the host linker searches without `-L`.
pub fn open_inputs<'a>(
    line: &HostLine,
    family: Family,
    ask_default_folders: &dyn Fn() -> Vec<PathBuf>,
    host: Option<Host>,
    files: &'a dyn Files,
    workers: &Workers,
) -> Result<HostInputs<'a>> {
    let inputs = HostInputs {
        family,
        required_patterns: line.required_patterns.clone(),
        wrapped: line.wrapped.clone(),
        replaces_commons: line.replaces_commons || matches!(family, Family::Bfd | Family::Unknown),
        ..HostInputs::default()
    };
    let mut search = Search {
        line,
        ask_default_folders,
        host,
        files,
        read_ahead: read_ahead(line, files, workers),
        archives: HashSet::default(),
        is_foreign: RefCell::default(),
        folders: in_sysroot_all(&line.library_paths, line),
        default_folders: OnceCell::new(),
        state: State { is_static: line.relocatable, ..State::default() },
        saved_states: Vec::new(),
        group_starts: Vec::new(),
        is_in_option: false,
        entry: None,
        scripts: Vec::new(),
        nested_scripts: 0,
        inputs,
        errors: Errors::default(),
    };
    line.required.iter().for_each(|name| search.require(0, name));
    search.visit_all(&line.items);
    // GNU ld closes the groups that the line leaves open.
    search.visit_all(&vec![Item::Group(false); search.group_starts.len()]);
    search.require_entry();
    if family == Family::Lld && !line.relocatable {
        search.open_dependent_libraries();
    }
    search.errors.check().map(|()| search.inputs)
}

/// The search goes in order, but the files that the line names can be read side by side.
fn read_ahead<'l, 'a>(
    line: &'l HostLine,
    files: &'a dyn Files,
    workers: &Workers,
) -> HashMap<&'l Path, &'a [u8]> {
    workers.expect(line.items.len() * TYPICAL_OBJECT_SIZE);
    let paths = line.items.iter().filter_map(|item| match item {
        Item::File { path, is_certain: true } => Some(path.as_path()),
        _ => None,
    });
    let paths = Vec::from_iter(indexmap::IndexSet::<_>::from_iter(paths));
    let contents = workers.map(&paths, |&path| Some((path, files.read(path).ok()?)));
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

fn in_sysroot_all(folders: &[PathBuf], line: &HostLine) -> Vec<PathBuf> {
    folders.iter().map(|folder| in_sysroot(folder, &line.sysroot)).collect()
}

impl Search<'_, '_> {
    fn visit_all(&mut self, items: &[Item]) {
        for item in items {
            let visited = self.visit(item);
            self.errors.keep(visited);
        }
    }

    fn visit(&mut self, item: &Item) -> Result<()> {
        match *item {
            Item::File { ref path, is_certain } => {
                let path =
                    self.scripts.last().map_or(path.clone(), |script| self.find_from(script, path));
                if is_certain || is_named_as_input(&path) && self.scripts.is_empty() {
                    self.open(path)?;
                } else if self.files.exists(&path) {
                    // Whatever this is, the host linker will say if it is wrong.
                    let _ = self.open(path);
                }
            }
            Item::Script(ref path) => {
                self.is_in_option = true;
                let opened = self.open(self.find_from(Path::new(""), path));
                self.is_in_option = false;
                opened?
            }
            Item::Definition(ref text) => {
                self.is_in_option = true;
                self.visit_all(&HostScript::parse(text).items);
                self.is_in_option = false;
            }
            Item::Statement(ref statement) => self.add_statement(statement.clone()),
            Item::Extern(ref name) => {
                let is_in_place =
                    !self.is_in_option && matches!(self.inputs.family, Family::Bfd | Family::Gold);
                self.require(if is_in_place { self.inputs.files.len() } else { 0 }, name)
            }
            Item::AsNeeded(is_on) => self.state.is_as_needed = is_on,
            Item::Library(ref name) => self.open(self.find_library(name)?)?,
            Item::Static(is_on) => self.state.is_static = is_on,
            Item::WholeArchive(is_on) => self.state.is_whole = is_on,
            Item::Lazy(is_on) => self.state.is_lazy = is_on,
            Item::Group(true) => self.group_starts.push(self.inputs.files.len()),
            Item::Group(false) => {
                let start = self.group_starts.pop().filter(|_| self.group_starts.is_empty());
                self.inputs.groups.extend(start.map(|start| start..self.inputs.files.len()));
            }
            Item::PushState => self.saved_states.push(self.state),
            Item::PopState => self.state = self.saved_states.pop().unwrap_or(self.state),
        }
        Ok(())
    }

    fn require(&mut self, position: usize, name: &[u8]) {
        let statement = Statement { refers: vec![name.into()], ..Statement::default() };
        self.inputs.statements.push((position, statement));
    }

    fn require_entry(&mut self) {
        let (line, family) = (self.line, self.inputs.family);
        let needs_none =
            line.relocatable && family != Family::Mold || line.shared && family == Family::Bfd;
        let implied = (!needs_none).then(|| self.entry.take().unwrap_or(b"_start".into()));
        if let Some(name) = line.entry.clone().or(implied) {
            self.require(if family == Family::Lld { usize::MAX } else { 0 }, &name);
        }
    }

    /// Each linker has its own moment at which an expression counts.
    fn add_statement(&mut self, mut statement: Statement) {
        let position = match self.inputs.family {
            Family::Lld | Family::Unknown => usize::MAX,
            Family::Gold if !self.is_in_option => self.inputs.files.len(),
            Family::Gold | Family::Mold => 0,
            Family::Bfd => {
                // It evaluates `DEFINED(x) ? x : 0` at once, and so never asks for `x`.
                statement.refers.retain(|name| !statement.tests.contains(name));
                self.inputs.files.len()
            }
        };
        if self.inputs.family == Family::Gold && statement.is_provided {
            statement.refers.iter().for_each(|name| self.require(position, name));
        }
        self.inputs.statements.push((position, statement));
    }

    /// lld adds the libraries that objects name with `#pragma comment(lib, ...)`, and is the judge of
    /// those that are missing.
    fn open_dependent_libraries(&mut self) {
        let (mut seen, mut done) = (HashSet::default(), 0);
        self.state = State { is_static: self.state.is_static, ..State::default() };
        while let Some(&InputFile { bytes, .. }) = self.inputs.files.get(done) {
            done += 1;
            let names =
                Elf::peek(bytes, object::elf::SHT_LLVM_DEPENDENT_LIBRARIES).unwrap_or_default();
            for name in
                names.split(|&byte| byte == 0).filter(|name| !name.is_empty() && seen.insert(*name))
            {
                let as_file = || self.find_from(Path::new(""), os_str(name).as_ref());
                let _ = self.open(self.find_library(os_str(name)).unwrap_or_else(|_| as_file()));
            }
        }
    }

    fn open(&mut self, path: PathBuf) -> Result<()> {
        if !self.state.is_whole && self.archives.contains(&path) {
            self.inputs.name_again(path);
            return Ok(());
        }
        let ready = self.read_ahead.get(&*path).copied();
        let bytes = ready.map_or_else(|| self.files.open(&path), Ok)?;
        let (kind, family) = (FileKind::of(bytes), self.inputs.family);
        let extraction = match self.state {
            _ if kind == FileKind::Other => return self.open_script(path, bytes),
            State { is_whole: true, .. } if kind == FileKind::Archive || family == Family::Gold => {
                Extraction::Always
            }
            State { is_lazy: true, .. } => Extraction::OnDemand,
            _ => Extraction::Usual,
        };
        // For lld's common symbols, it matters at which of its places an archive offers a member.
        let is_place_bound = family == Family::Lld && self.inputs.replaces_commons;
        if kind == FileKind::Archive && extraction != Extraction::Always && !is_place_bound {
            self.archives.insert(path.clone());
        }
        for mut file in input::open(path.into(), bytes, extraction, self.files)? {
            if is_shared_library(&file) {
                // gold and lld heed the symbols of a library even if they drop it in the end.
                file.on_demand =
                    self.state.is_as_needed && matches!(family, Family::Bfd | Family::Mold);
            }
            self.inputs.files.push(file);
        }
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
        self.folders.extend(in_sysroot_all(&script.library_paths, self.line));
        self.entry = script.entry.or(self.entry.take());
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
            let real = self.files.real_path(sysroot).zip(self.files.real_path(script));
            let is_inside = real.is_some_and(|(root, script)| script.starts_with(root));
            return if is_inside { joined(sysroot, path).into() } else { path };
        }
        let near = script.parent().into_iter().chain([Path::new("")]);
        let folders = near.chain(self.folders.iter().map(PathBuf::as_path));
        let found = folders.map(|folder| folder.join(&path)).find(|path| self.files.exists(path));
        found.unwrap_or(path)
    }

    fn find_library(&self, name: &OsStr) -> Result<PathBuf> {
        let files = match name.as_encoded_bytes().strip_prefix(b":") {
            Some(exact) => vec![os_str(exact).to_owned()],
            None if self.state.is_static => vec![joined(joined("lib", name), ".a")],
            None => [".so", ".a"].map(|end| joined(joined("lib", name), end)).into(),
        };
        let find = |folders: &[PathBuf]| {
            let mut paths =
                folders.iter().flat_map(|folder| files.iter().map(|file| folder.join(file)));
            paths.find(|path| self.files.exists(path) && !self.is_for_another_host(path))
        };
        let defaults = || match self.line.no_default_paths {
            true => Vec::new(),
            false => in_sysroot_all(&(self.ask_default_folders)(), self.line),
        };
        let found =
            find(&self.folders).or_else(|| find(self.default_folders.get_or_init(defaults)));
        let error =
            Diagnostic::error(Code::Io, format!("cannot find the library -l{}", name.display()));
        found.ok_or(error.help("add its folder with -L").into())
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
        *self.is_foreign.borrow_mut().entry(path.into()).or_insert_with(|| differs() == Some(true))
    }
}
