//! Runs the host linker: for the program, and for OpenMP images whose device is the host.

use crate::offload::hostlink::line::HostLine;
use crate::offload::hostlink::members::Family;
use crate::offload::hostlink::script::HostScript;
use crate::offload::{Host, Object, Plan, is_shared_library, pin};
use crate::sys::process::{Tool, find_program, is_gpuld, real_program};
use gpuld_linker::base::path::joined;
use gpuld_linker::input::InputFile;
use gpuld_linker::{Code, Diagnostic, Result};
use indexmap::IndexSet;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::{env, process};

/// Large payloads start here, above all that the host's code can reach.
const FAR_ADDRESS: u64 = 1 << 31;
/// The largest page of any host.
const PAGE: u64 = 64 << 10;

pub struct HostLinker {
    path: PathBuf,
    pub family: Family,
}

impl HostLinker {
    /// The family is told by the name that the program's links lead to.
    pub fn at(path: &Path) -> Result<Self> {
        let found = find_program(path);
        // With `-fuse-ld=lld`, clang finds our shim for the host link too.
        if found.as_deref().is_some_and(is_gpuld) {
            let path = real_program("ld.lld").ok_or_else(|| {
                let message = format!("the host linker {} is gpuld itself", path.display());
                Diagnostic::error(Code::Tool, message)
                    .help("name the real one with clang's --ld-path")
            })?;
            return Ok(Self { path, family: Family::Lld });
        }
        let real = found.and_then(|found| found.canonicalize().ok());
        let name =
            real.as_deref().unwrap_or(path).file_name().unwrap_or_default().to_string_lossy();
        let is_named = |(word, _): &(&str, _)| name.split(['-', '.']).any(|part| part == *word);
        let families = [
            ("lld", Family::Lld),
            ("mold", Family::Mold),
            ("gold", Family::Gold),
            ("ld", Family::Bfd),
        ];
        let family = families.into_iter().find(is_named).map_or(Family::Unknown, |it| it.1);
        Ok(Self { path: path.to_owned(), family })
    }

    /// For `--emit-object`, when the build has not said which linker is to follow.
    pub fn unknown() -> Self {
        Self { path: "ld".into(), family: Family::Unknown }
    }

    /// The folders that are searched without `-L`. lld and mold have none, and gold does not say. A linker that we do not
    /// know may be a script around ld, or a compiler driver.
    pub fn default_folders(&self) -> Vec<PathBuf> {
        let ask = |program: &Path, question| {
            let answer = process::Command::new(program).arg(question).env("LC_ALL", "C").output();
            answer.map(|answer| answer.stdout).unwrap_or_default()
        };
        let of_ld = |program| HostScript::parse(&ask(program, "--verbose")).library_paths;
        match self.family {
            Family::Bfd => of_ld(&self.path),
            Family::Lld | Family::Mold => Vec::new(),
            Family::Gold | Family::Unknown => {
                let answer = ask("cc".as_ref(), "-print-search-dirs");
                let mut lines = answer.split(|&byte| byte == b'\n');
                let list =
                    lines.find_map(|line| line.strip_prefix(b"libraries: =")).unwrap_or_default();
                env::split_paths(OsStr::from_bytes(list)).chain(of_ld("ld".as_ref())).collect()
            }
        }
    }

    /// The user's link, with `added` before its inputs.
    pub fn program_link(&self, line: &HostLine, added: &[OsString]) -> Tool {
        let (before, after) = line.words.split_at(line.first_input);
        let mut tool = Tool::new("the host linker", &self.path);
        tool.args(before).args(added).args(after);
        tool
    }

    /// The options for what the registration object cannot ask of this linker by itself.
    pub fn options_for(
        &self,
        plan: &Plan,
        object: &Object,
        pinned: &[String],
    ) -> Result<Vec<OsString>> {
        let mut options = Vec::new();
        if plan.has_nameless_table && self.family == Family::Lld {
            options.extend(["-z".into(), "nostart-stop-gc".into()]);
        }
        if self.family == Family::Mold || plan.host == Some(Host::Aarch64) {
            let mut address = FAR_ADDRESS;
            for (name, size) in &object.large_sections {
                options.push(format!("--section-start={name}={address:#x}").into());
                address += size.next_multiple_of(PAGE);
            }
        }
        for section in pinned.iter().filter(|name| !pin::has_bounds(name)) {
            let [start, size] = pin::measures(section);
            match self.family {
                Family::Bfd | Family::Gold | Family::Unknown => {}
                Family::Lld => options.extend([
                    format!("--defsym={start}=ADDR({section})").into(),
                    format!("--defsym={size}=SIZEOF({section})").into(),
                ]),
                Family::Mold => {
                    let message = format!("mold cannot tell where the section '{section}' is");
                    let error = Diagnostic::error(Code::Unsupported, message);
                    return Err(error.help("name the pinned section like a C identifier").into());
                }
            }
        }
        Ok(options)
    }

    /// The link of a shared object that libomptarget loads as the host's image. It gets the program's
    /// libraries. A relocatable link has none yet, so its image leaves their symbols to the loader.
    pub fn image_link(
        &self,
        line: &HostLine,
        host_files: &[InputFile],
        objects: &[OsString],
        output: &Path,
    ) -> Tool {
        let is_library = |file: &&InputFile| file.member.is_some() || is_shared_library(file);
        let libraries: IndexSet<_> =
            host_files.iter().filter(is_library).map(|it| &*it.path).collect();
        let start_up = |name: &str| {
            let beside_inputs = host_files.iter().filter(|it| is_start_up_file(&it.path));
            let folders = beside_inputs.filter_map(|file| file.path.parent());
            let folders = folders.chain(line.library_paths.iter().map(PathBuf::as_path));
            folders.map(|folder| folder.join(name)).find(|path| path.is_file())
        };
        let mut tool = Tool::new("the host linker", &self.path);
        tool.args(&line.environment)
            .args(["-shared", "-Bsymbolic", "--eh-frame-hdr", "-o"])
            .arg(output);
        tool.args((!line.relocatable).then_some("--no-undefined"));
        tool.args((line.sysroot != Path::new("")).then(|| joined("--sysroot=", &line.sysroot)));
        tool.args(start_up("crti.o")).args(start_up("crtbeginS.o")).args(objects);
        tool.args(["--as-needed", "--start-group"]).args(libraries).arg("--end-group");
        tool.args(start_up("crtendS.o")).args(start_up("crtn.o"));
        tool
    }
}

fn is_start_up_file(path: &Path) -> bool {
    path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"crt"))
}
