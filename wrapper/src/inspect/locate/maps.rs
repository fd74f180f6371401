//! The text of `/proc/PID/maps`, and the files that it names.

use crate::sys::file_id;
use foldhash::{HashMap, HashSet};
use gpuld_linker::base::path::os_str;
use gpuld_linker::base::text;
use gpuld_linker::{Code, Diagnostic, Files, Result};
use std::ops::Range;
use std::path::{Path, PathBuf};

#[derive(Debug, PartialEq, Eq)]
pub struct Mapping {
    pub range: Range<u64>,
    /// Such as `r-xp`.
    pub permissions: String,
    pub offset: u64,
    pub inode: u64,
    /// A path, a name such as `[heap]`, or nothing.
    pub name: PathBuf,
}

impl Mapping {
    pub fn is_executable(&self) -> bool {
        self.permissions.contains('x')
    }

    /// The file, unless there is none or it has been deleted or replaced since.
    pub fn file(&self) -> Option<&Path> {
        (self.name.is_absolute() && !self.is_deleted()).then_some(&self.name)
    }

    pub fn is_deleted(&self) -> bool {
        self.name.as_os_str().as_encoded_bytes().ends_with(b" (deleted)")
    }

    /// The GPU driver that made the mapping, if one did.
    pub fn driver(&self) -> Option<&'static str> {
        const DEVICES: [(&str, &str); 3] =
            [("/dev/nvidia", "NVIDIA"), ("/dev/kfd", "AMD"), ("/dev/dri/", "GPU")];
        let name = self.name.as_os_str().as_encoded_bytes();
        DEVICES.iter().find(|(path, _)| name.starts_with(path.as_bytes())).map(|&(_, maker)| maker)
    }
}

/// The mappings, and where their files are to be found.
pub struct Maps {
    pub(super) mappings: Vec<Mapping>,
    /// By mapped path.
    pub(super) files: HashMap<PathBuf, PathBuf>,
    /// The mapped paths whose file here may be another build, as on another machine.
    pub(super) doubtful: HashSet<PathBuf>,
}

impl Maps {
    /// A mapped file is taken from `copy` if that has its name, and otherwise from under `root`.
    pub fn read(path: &Path, root: &Path, copy: Option<&Path>, disk: &dyn Files) -> Result<Self> {
        let mappings = parse(&text::decode(disk.open(path)?)).map_err(|line| {
            let message =
                format!("{}:{line}: this is not a line of /proc/PID/maps", path.display());
            Diagnostic::error(Code::BadInput, message).file(path.display())
        })?;
        let find = |mapped: &Path| {
            let copy = copy.filter(|copy| copy.file_name() == mapped.file_name());
            let under_root = || root.join(mapped.strip_prefix("/").unwrap_or(mapped));
            (mapped.to_owned(), copy.map_or_else(under_root, Path::to_owned))
        };
        let files: HashMap<_, _> = mappings.iter().filter_map(Mapping::file).map(find).collect();
        if let Some(copy) = copy.filter(|&copy| files.values().all(|used| used != copy)) {
            let message =
                format!("{} is neither an address nor the name of a mapped file", copy.display());
            return Err(Diagnostic::error(Code::Usage, message)
                .help("write an address as 0x7f001000")
                .into());
        }
        let is_doubtful = |mapping: &&Mapping| {
            let found = files.get(&mapping.name).filter(|&path| Some(path.as_path()) != copy);
            found.and_then(|path| file_id(path)).is_some_and(|(_, inode)| inode != mapping.inode)
        };
        let doubtful =
            mappings.iter().filter(is_doubtful).map(|mapping| mapping.name.clone()).collect();
        Ok(Self { mappings, files, doubtful })
    }
}

/// The mappings by address, or the number of the first line that is none.
fn parse(text: &[u8]) -> std::result::Result<Vec<Mapping>, usize> {
    // `/proc/PID/smaps` follows each mapping with lines such as `Rss: 4 kB`.
    let is_detail = |line: &[u8]| {
        line.split(|&byte| byte == b' ').next().is_some_and(|word| word.ends_with(b":"))
    };
    let lines = text.split(|&byte| byte == b'\n').map(<[u8]>::trim_ascii).zip(1usize..);
    let lines = lines.filter(|(line, _)| !line.is_empty() && !is_detail(line));
    let mappings = lines.map(|(line, number)| parse_line(line).ok_or(number));
    let mut mappings = mappings.collect::<std::result::Result<Vec<_>, _>>()?;
    mappings.sort_by_key(|mapping| mapping.range.start);
    Ok(mappings)
}

fn parse_line(mut rest: &[u8]) -> Option<Mapping> {
    let mut field = || {
        let (field, after) =
            rest.split_at(rest.iter().position(u8::is_ascii_whitespace).unwrap_or(rest.len()));
        rest = after.trim_ascii_start();
        str::from_utf8(field).ok().filter(|field| !field.is_empty())
    };
    let [range, permissions, offset, _device, inode] =
        [field()?, field()?, field()?, field()?, field()?];
    let hex = |digits| u64::from_str_radix(digits, 16).ok();
    let (start, end) = range.split_once('-')?;
    Some(Mapping {
        range: Some(hex(start)?..hex(end)?).filter(|range| !range.is_empty())?,
        permissions: permissions.to_owned(),
        offset: hex(offset)?,
        inode: inode.parse().ok()?,
        name: os_str(rest).into(),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keeps_spaces_in_paths_and_names_the_bad_line() {
        let text = b"2000-3000 r-xp 00001000 08:01 42   /opt/my app (deleted)\nRss: 4 kB\n1000-2000 rw-p 0 00:00 0\n";
        let [anonymous, file] = &parse(text).unwrap()[..] else { panic!("not two mappings") };
        assert_eq!((anonymous.name.as_os_str().len(), anonymous.range.end), (0, 0x2000));
        assert_eq!((file.name.to_str(), file.offset), (Some("/opt/my app (deleted)"), 0x1000));
        assert_eq!(file.file(), None);
        assert_eq!(parse(b"1000-2000 rw-p 0 00:00 0\n3000-2000 rw-p 0 00:00 0"), Err(2));
    }
}
