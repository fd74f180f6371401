//! The names that ROCm gives to loaded code objects, such as `file:///lib/a.so#offset=0x2000&size=904`.
//!
//! LLVM's "User Guide for AMDGPU Backend" has the grammar, under "Loaded Code Object Path Uniform
//! Resource Identifier".

use gpuld_formats::FileKind;
use gpuld_linker::base::path::os_string;
use gpuld_linker::{Code, Diagnostic, Files, Result};
use std::path::{Path, PathBuf};

/// The bytes that `name` stands for, and the file that they are in. Any other name is a plain path.
pub fn open<'f>(name: &Path, files: &'f dyn Files) -> Result<(PathBuf, &'f [u8])> {
    let error = |problem: &str| {
        Diagnostic::error(Code::Usage, format!("{}: {problem}", name.display()))
            .file(name.display())
    };
    let text = name.as_os_str().as_encoded_bytes();
    if text.starts_with(b"memory://") {
        let help = "name the library that it came from, with --arch; a compressed one is loaded so";
        return Err(error("this code object is in a process's memory, which is not read")
            .help(help)
            .into());
    }
    let Some(uri) = text.strip_prefix(b"file://") else {
        return Ok((name.into(), files.open(name)?));
    };
    let (path, fragment) = uri.split_at(memchr::memchr2(b'#', b'?', uri).unwrap_or(uri.len()));
    let path = PathBuf::from(os_string(percent_encoding::percent_decode(path).collect()));
    let (offset, size) = range(fragment.get(1..).unwrap_or_default())
        .ok_or_else(|| error("what follows the path is not #offset=NUMBER&size=NUMBER"))?;
    let whole = files.open(&path)?;
    let part = whole.get(offset..).and_then(|rest| rest.get(..size.unwrap_or(rest.len())));
    let problem = match part {
        None => format!("the file has only {} bytes", whole.len()),
        Some(part) if FileKind::of(part) == FileKind::Other => "no code object starts there".into(),
        Some(part) => return Ok((path, part)),
    };
    Err(error(&problem).help("is it the same build as the one that ran?").into())
}

/// The offset, and the size if there is one.
fn range(fragment: &[u8]) -> Option<(usize, Option<usize>)> {
    let (mut offset, mut size) = (0, None);
    for pair in str::from_utf8(fragment).ok()?.split('&').filter(|pair| !pair.is_empty()) {
        match pair.split_once('=')? {
            ("offset", value) => offset = c_number(value)?,
            ("size", value) => size = Some(c_number(value)?),
            _ => return None,
        }
    }
    Some((offset, size))
}

/// Hexadecimal after `0x`, octal after `0`, and otherwise decimal.
fn c_number(text: &str) -> Option<usize> {
    match text.strip_prefix("0x").or_else(|| text.strip_prefix("0X")) {
        Some(digits) => usize::from_str_radix(digits, 16).ok(),
        None => usize::from_str_radix(text, if text.starts_with('0') { 8 } else { 10 }).ok(),
    }
}
