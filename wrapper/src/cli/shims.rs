//! `gpuld shims`: folders of links that make compiler drivers call gpuld in place of the usual tools.

use super::{COMMANDS, Invocation, args};
use crate::sys::{Disk, OutputFile, symlink};
use gpuld_linker::{Code, Diagnostic, Output, Result};
use std::path::{Path, PathBuf};
use std::{env, fs, io};

/// The toolkit's programs that gpuld replaces.
const REPLACED: [&str; 2] = ["nvlink", "fatbinary"];
/// Marks a folder as an overlay, which makes it safe to fill again.
const OVERLAY_MARK: &str = ".gpuld-overlay";

/// Fill a folder with links to gpuld under the names of the tools that it replaces
#[derive(clap::Parser)]
#[command(
    name = "gpuld shims",
    after_help = "Examples:\n  gpuld shims shims && clang++ -B shims -x hip app.cpp\n  \
                  gpuld shims --cuda-overlay=/usr/local/cuda cuda && cuda/bin/nvcc -rdc=true app.cu"
)]
pub struct Options {
    /// Make DIR a view of this CUDA toolkit, in which nvcc uses gpuld
    #[arg(long, value_name = "TOOLKIT")]
    cuda_overlay: Option<PathBuf>,
    /// The folder to make or to bring up to date
    dir: PathBuf,
}

pub fn run(invocation: Invocation) -> Result<()> {
    let disk = Disk::default();
    let Some(Options { cuda_overlay, dir }) = args::parse(invocation.args, &disk)? else {
        return Ok(());
    };
    let gpuld = env::current_exe().map_err(failed("find", Path::new("gpuld's own executable")))?;
    if let Some(toolkit) = cuda_overlay {
        Overlay::new(&toolkit, &dir, &gpuld, &disk)?.mirror(Path::new(""))?;
    }
    fs::create_dir_all(&dir).map_err(failed("create", &dir))?;
    let names = COMMANDS.iter().flat_map(|command| command.aliases);
    let paths: Vec<_> = names.map(|name| dir.join(name)).collect();
    // Checked first, so that a folder of real tools is left whole.
    paths.iter().try_for_each(|path| check_replaceable(path))?;
    paths.iter().try_for_each(|path| link(&gpuld, path))
}

fn failed(action: &str, path: &Path) -> impl FnOnce(io::Error) -> Diagnostic {
    move |error| Diagnostic::io(action, path, error)
}

fn refuse<T>(path: &Path, problem: &str, help: &str) -> Result<T> {
    let error = Diagnostic::error(Code::Usage, format!("{} {problem}", path.display()));
    Err(error.file(path.display()).help(help).into())
}

fn check_replaceable(path: &Path) -> Result<()> {
    if path.exists() && !path.is_symlink() {
        return refuse(path, "exists and is not a link", "give the shims a folder of their own");
    }
    Ok(())
}

/// Makes a link, or changes one without a moment in which a running build would miss it.
fn link(target: &Path, path: &Path) -> Result<()> {
    check_replaceable(path)?;
    let folder = path.parent().unwrap_or(Path::new("."));
    let made = tempfile::Builder::new().make_in(folder, |temporary| symlink(target, temporary));
    Ok(made
        .and_then(|link| link.persist(path).map_err(|failure| failure.error))
        .map_err(failed("create", path))?)
}

/// nvcc finds its helpers from the real path of its own executable. So the overlay has a copy of nvcc,
/// real folders on the way to each name for it, and links into the toolkit for all else.
struct Overlay<'a> {
    toolkit: PathBuf,
    root: PathBuf,
    gpuld: &'a Path,
    disk: &'a Disk,
    /// The real path of the toolkit's nvcc.
    nvcc: PathBuf,
    /// The folders that hold nvcc or a link to it, from the toolkit's root.
    tool_folders: Vec<PathBuf>,
}

impl<'a> Overlay<'a> {
    fn new(toolkit: &Path, root: &Path, gpuld: &'a Path, disk: &'a Disk) -> Result<Self> {
        let (Ok(nvcc), Ok(toolkit)) =
            (toolkit.join("bin/nvcc").canonicalize(), toolkit.canonicalize())
        else {
            return refuse(
                toolkit,
                "has no bin/nvcc",
                "name a toolkit's root, such as /usr/local/cuda",
            );
        };
        // If `bin` is a link into another tree, that tree is the one that nvcc really uses.
        let toolkit = match nvcc.ancestors().nth(2) {
            Some(real) if !nvcc.starts_with(&toolkit) && real.join("bin/nvcc") == nvcc => {
                real.to_owned()
            }
            _ => toolkit,
        };
        let mut entries = fs::read_dir(root).into_iter().flatten().flatten();
        let is_in_use = entries.any(|entry| !entry.path().is_symlink());
        if is_in_use && !root.join(OVERLAY_MARK).exists() {
            return refuse(root, "holds other files", "give the overlay a folder of its own");
        }
        fs::create_dir_all(root).map_err(failed("create", root))?;
        fs::write(root.join(OVERLAY_MARK), "").map_err(failed("write in", root))?;
        let root = root.canonicalize().map_err(failed("open", root))?;

        let targets = fs::read_dir(toolkit.join("targets")).into_iter().flatten().flatten();
        let folders =
            targets.map(|target| Path::new("targets").join(target.file_name()).join("bin"));
        let tool_folders =
            folders.chain(["bin".into()]).filter(|folder| toolkit.join(folder).is_dir()).collect();
        Ok(Self { toolkit, root, gpuld, disk, nvcc, tool_folders })
    }

    fn mirror(&self, folder: &Path) -> Result<()> {
        let (from, to) = (self.toolkit.join(folder), self.root.join(folder));
        if to.is_symlink() {
            fs::remove_file(&to).map_err(failed("replace", &to))?;
        }
        fs::create_dir_all(&to).map_err(failed("create", &to))?;
        for entry in fs::read_dir(&from).map_err(failed("read", &from))? {
            let name = entry.map_err(failed("read", &from))?.file_name();
            let (relative, original, path) = (folder.join(&name), from.join(&name), to.join(&name));
            if self.tool_folders.iter().any(|tools| tools.starts_with(&relative)) {
                self.mirror(&relative)?;
            } else if relative == Path::new("bin/nvcc") {
                self.copy_nvcc(&path)?;
            } else if original.canonicalize().is_ok_and(|real| real == self.nvcc) {
                link(&self.root.join("bin/nvcc"), &path)?;
            } else if name != OVERLAY_MARK && original != self.root {
                link(&original, &path)?;
            }
        }
        if self.tool_folders.iter().any(|tools| tools == folder) {
            REPLACED.iter().try_for_each(|name| link(self.gpuld, &to.join(name)))?;
        }
        Ok(())
    }

    fn copy_nvcc(&self, path: &Path) -> Result<()> {
        let nvcc = self.disk.open(&self.nvcc)?;
        let mut copy = OutputFile::new(path).executable();
        copy.allocate(nvcc.len()).map_err(failed("write", path))?.copy_from_slice(nvcc);
        copy.commit()
    }
}
