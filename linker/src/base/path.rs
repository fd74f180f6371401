//! File names and arguments as bytes, which is how archives, scripts and response files hold them.
//! `OsStr::as_encoded_bytes` is the way back.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};

pub fn os_str(bytes: &[u8]) -> &OsStr {
    OsStr::from_bytes(bytes)
}

pub fn os_string(bytes: Vec<u8>) -> OsString {
    OsString::from_vec(bytes)
}

/// Two parts as one word, such as an option and its value.
pub fn joined(start: impl AsRef<OsStr>, end: impl AsRef<OsStr>) -> OsString {
    OsString::from_iter([start.as_ref(), end.as_ref()])
}
