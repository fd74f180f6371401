//! nvlink's `--options-file`.

use crate::flags::args::split_words;
use gpuld_linker::base::path::os_str;
use gpuld_linker::{Code, Diagnostic, Files, Result};
use std::ffi::OsString;
use std::path::Path;

const MOST_FILES: usize = 10_000;

/// Replaces each `--options-file` with the words in its files.
pub fn expand(words: Vec<OsString>, files: &dyn Files) -> Result<Vec<OsString>> {
    let (mut expanded, mut pending) = (Vec::with_capacity(words.len()), words);
    let mut files_read = 0;
    pending.reverse();
    while let Some(word) = pending.pop() {
        let name = word.as_encoded_bytes().strip_prefix(b"-").unwrap_or_default();
        let name = name.strip_prefix(b"-").unwrap_or(name);
        let lacks_file = || Diagnostic::error(Code::Usage, "--options-file needs a file");
        let list = match name.strip_prefix(b"options-file").or(name.strip_prefix(b"optf")) {
            Some([]) => pending.pop().ok_or_else(lacks_file)?,
            Some([b'=', list @ ..]) => os_str(list).to_owned(),
            _ => {
                expanded.push(word);
                continue;
            }
        };
        // The value is a list, unless a file has this very name.
        let is_list = !files.exists(Path::new(&list));
        for name in list.as_encoded_bytes().rsplit(|&byte| byte == b',' && is_list).map(os_str) {
            files_read += 1;
            if files_read > MOST_FILES {
                let message =
                    format!("{}: options files include each other without end", name.display());
                return Err(Diagnostic::error(Code::Usage, message).into());
            }
            pending.extend(split_words(files.open(Path::new(name))?).into_iter().rev());
        }
    }
    Ok(expanded)
}
