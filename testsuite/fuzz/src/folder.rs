//! An input that stands for a command line and several files: the line, and then each file after a
//! heading such as `\n==> a.o <==\n`.

use memchr::memmem;
use std::ffi::OsStr;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

const OPEN: &[u8] = b"\n==> ";
const CLOSE: &[u8] = b" <==\n";

/// The name and the place of each part. The first has no name, and may be the whole input.
pub fn parts(input: &[u8]) -> Vec<(&Path, Range<usize>)> {
    let mut parts = Vec::new();
    let (mut name, mut start) = (&b""[..], 0);
    loop {
        let find = |text, from: usize| memmem::find(&input[from..], text).map(|at| from + at);
        let heading = find(OPEN, start).and_then(|at| Some((at, find(CLOSE, at + OPEN.len())?)));
        let end = heading.map_or(input.len(), |(open, _)| open);
        parts.push((Path::new(OsStr::from_bytes(name)), start..end));
        let Some((open, close)) = heading else { return parts };
        (name, start) = (&input[open + OPEN.len()..close], close + CLOSE.len());
    }
}

/// The command line and the files.
pub fn open(input: &[u8]) -> (&[u8], Vec<(&Path, &[u8])>) {
    let mut files = Vec::from_iter(parts(input).into_iter().map(|(name, at)| (name, &input[at])));
    (files.remove(0).1, files)
}
