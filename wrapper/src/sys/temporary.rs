//! A file that gets its name only when it is whole.

use crate::sys::interrupt;
use rustix::fs::{AtFlags, CWD, Mode, OFlags, RenameFlags};
use std::fs::{self, File};
use std::io::{self, Seek};
use std::os::fd::AsRawFd;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use tempfile::NamedTempFile;

pub enum Temporary {
    /// The kernel frees it however the process ends.
    Unnamed(File),
    /// For file systems without `O_TMPFILE`, such as NFS.
    Named { file: NamedTempFile, _removal: interrupt::Guard },
}

impl Temporary {
    /// A file that can take the place of `path`.
    pub fn beside(path: &Path, mode: u32) -> io::Result<Self> {
        interrupt::survive_size_limit();
        let flags = OFlags::TMPFILE | OFlags::RDWR | OFlags::CLOEXEC;
        match rustix::fs::open(folder_of(path), flags, Mode::from_raw_mode(mode)) {
            Ok(file) => Ok(Self::Unnamed(file.into())),
            Err(_) => Self::named(path, fs::Permissions::from_mode(mode)),
        }
    }

    fn named(path: &Path, permissions: fs::Permissions) -> io::Result<Self> {
        let (file, _removal) = interrupt::guard(|| {
            let file = builder().permissions(permissions).tempfile_in(folder_of(path));
            // The crate's message names the temporary file, which means nothing to the user.
            let file = file.map_err(|error| error.kind())?;
            let name = file.path().to_owned();
            Ok((file, move || drop(fs::remove_file(name))))
        })?;
        Ok(Self::Named { file, _removal })
    }

    pub fn file(&self) -> &File {
        match self {
            Self::Unnamed(file) => file,
            Self::Named { file, .. } => file.as_file(),
        }
    }

    /// Takes the place of `path` in one step.
    pub fn replace(self, path: &Path) -> io::Result<()> {
        let mut file = match self {
            Self::Named { file, _removal } => return rename(file, path),
            Self::Unnamed(file) => file,
        };
        match link(&file, path) {
            Ok(()) => Ok(()),
            // A link cannot replace a file, so ours has another name for a moment.
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {
                interrupt::postpone(|| {
                    let named = builder().make_in(folder_of(path), |name| link(&file, name));
                    rename(named.map_err(|error| error.kind())?, path)
                })
            }
            // There is no /proc, say, and the kernel is too old to do without.
            Err(_) => {
                let copy = Self::named(path, file.metadata()?.permissions())?;
                file.rewind()?;
                io::copy(&mut file, &mut copy.file())?;
                copy.replace(path)
            }
        }
    }
}

fn builder() -> tempfile::Builder<'static, 'static> {
    let mut builder = tempfile::Builder::new();
    builder.prefix(".gpuld");
    builder
}

pub(super) fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// ext4 starts to write a file out when it is renamed over another, which takes as long as a small
/// link. It does not when the two are exchanged, and dropping `file` then removes the old one.
fn rename<F>(file: NamedTempFile<F>, path: &Path) -> io::Result<()> {
    let is_file = fs::symlink_metadata(path).is_ok_and(|old| old.is_file());
    if is_file
        && rustix::fs::renameat_with(CWD, file.path(), CWD, path, RenameFlags::EXCHANGE).is_ok()
    {
        return Ok(());
    }
    file.persist(path).map(drop).map_err(|failure| failure.error)
}

fn link(file: &File, name: &Path) -> io::Result<()> {
    Ok(match rustix::fs::linkat(file, "", CWD, name, AtFlags::EMPTY_PATH) {
        // Before Linux 6.10, only a privileged process may link a descriptor.
        Err(rustix::io::Errno::NOENT) => {
            let own = format!("/proc/self/fd/{}", file.as_raw_fd());
            rustix::fs::linkat(CWD, own, CWD, name, AtFlags::SYMLINK_FOLLOW)
        }
        linked => linked,
    }?)
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::io::Write;

    #[test]
    fn either_kind_replaces_the_old_file_or_leaves_no_trace() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("out");
        let makers: [fn(&Path) -> io::Result<Temporary>; 2] = [
            |path| Temporary::beside(path, 0o600),
            |path| Temporary::named(path, fs::Permissions::from_mode(0o600)),
        ];
        for make in makers {
            fs::write(&path, "old").unwrap();
            drop(make(&path).unwrap());
            let temporary = make(&path).unwrap();
            temporary.file().write_all(b"new").unwrap();
            assert_eq!(fs::read(&path).unwrap(), b"old");
            temporary.replace(&path).unwrap();
            assert_eq!(fs::read(&path).unwrap(), b"new");
            assert_eq!(fs::metadata(&path).unwrap().permissions().mode() & 0o777, 0o600);
            assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 1);
        }
    }
}
