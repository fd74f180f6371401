//! The `--image=KEY=VALUE,...` options of the commands that make containers.

use gpuld_linker::base::path::os_str;
use gpuld_linker::{Code, Diagnostic, Result};
use indexmap::IndexMap;
use std::ffi::OsStr;
use std::path::Path;

pub struct ImageOption<'a> {
    text: &'a OsStr,
    /// The values of a repeated key are joined by commas.
    fields: IndexMap<&'a [u8], Vec<u8>>,
}

impl<'a> ImageOption<'a> {
    /// A piece without `=` continues the value before it, so that a file's name may have commas.
    pub fn parse(text: &'a OsStr) -> Self {
        let mut fields: IndexMap<&[u8], Vec<u8>> = IndexMap::new();
        let mut key: &[u8] = b"";
        for mut value in text.as_encoded_bytes().split(|&byte| byte == b',') {
            match memchr::memchr(b'=', value) {
                Some(equals) => (key, value) = (&value[..equals], &value[equals + 1..]),
                None if value.is_empty() => continue,
                None => {}
            }
            let join = |values: &mut Vec<u8>| values.extend(b",".iter().chain(value));
            fields.entry(key).and_modify(join).or_insert_with(|| value.to_vec());
        }
        Self { text, fields }
    }

    pub fn fields(&self) -> impl Iterator<Item = (&[u8], &[u8])> {
        self.fields.iter().map(|(key, value)| (*key, &value[..]))
    }

    pub fn get(&self, key: &str) -> Option<&[u8]> {
        self.fields.get(key.as_bytes()).map(Vec::as_slice)
    }

    pub fn require(&self, key: &str) -> Result<&[u8]> {
        self.get(key).ok_or_else(|| self.error(format!("'{key}=' is missing")).into())
    }

    pub fn file(&self) -> Result<&Path> {
        Ok(Path::new(os_str(self.require("file")?)))
    }

    pub fn error(&self, problem: impl AsRef<str>) -> Diagnostic {
        let message = format!("image '{}': {}", self.text.display(), problem.as_ref());
        Diagnostic::error(Code::Usage, message)
    }
}
