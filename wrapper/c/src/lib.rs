//! The functions of `include/gpuld.h`, which documents them and states what callers must uphold.
//!
//! Each is a thin layer over the Rust library. Whatever reads the caller's bytes runs inside
//! [`guarded`], so that a defect becomes a diagnostic.

// The header is the contract of every function: pointers are null, or valid for the stated size.
#![allow(clippy::missing_safety_doc)]

mod options;
mod result;

use gpuld::{Input, Output};
use options::Options;
use result::{Failure, Outcome};
use std::ffi::{CStr, c_char};
use std::panic::{self, AssertUnwindSafe};
use std::sync::Once;

/// `gpuld_input`
#[repr(C)]
pub struct RawInput {
    name: *const c_char,
    data: *const u8,
    size: usize,
}

type Operation = fn(&[Input], &gpuld::Options) -> Result<Output, gpuld::Error>;

#[unsafe(no_mangle)]
pub extern "C" fn gpuld_version() -> *const c_char {
    concat!(env!("CARGO_PKG_VERSION"), "\0").as_ptr().cast()
}

macro_rules! export {
    ($($name:ident = $operation:path;)*) => {$(
        #[unsafe(no_mangle)]
        pub unsafe extern "C" fn $name(
            inputs: *const RawInput,
            count: usize,
            options: Option<&Options>,
        ) -> Box<Outcome> {
            let made = guarded(|| unsafe { call($operation, inputs, count, options) }.map(Outcome::from));
            Box::new(made.unwrap_or_else(Outcome::from))
        }
    )*};
}

export! {
    gpuld_link = gpuld::link;
    gpuld_bundle = gpuld::bundle;
    gpuld_fatbin = gpuld::fatbin;
    gpuld_wrap = gpuld::wrap;
}

unsafe fn call(
    operation: Operation,
    inputs: *const RawInput,
    count: usize,
    options: Option<&Options>,
) -> Result<Output, Failure> {
    let mut files = Vec::new();
    for input in unsafe { array(inputs, count, "the array of inputs") }? {
        let name = unsafe { string(input.name, "an input's name") }?.to_string_lossy();
        files.push((name, unsafe { array(input.data, input.size, "an input's data") }?));
    }
    let inputs: Vec<_> = files.iter().map(|(name, bytes)| Input::new(name, bytes)).collect();
    let made = match options {
        Some(options) => operation(&inputs, options.get()?),
        None => operation(&inputs, &gpuld::Options::new()),
    };
    made.map_err(Failure::Refused)
}

/// Turns a panic into a failure.
fn guarded<T>(work: impl FnOnce() -> Result<T, Failure>) -> Result<T, Failure> {
    // The default hook prints. The libraries that scripts/release makes have a private copy of Rust's
    // runtime, so this does not silence other Rust code in the process.
    static SILENCE: Once = Once::new();
    SILENCE.call_once(|| panic::set_hook(Box::new(|_| {})));
    panic::catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|payload| {
        let text = payload.downcast_ref::<String>().map(String::as_str);
        let text = text.or_else(|| payload.downcast_ref::<&str>().copied());
        Err(Failure::Panic(text.unwrap_or_default().to_owned()))
    })
}

unsafe fn array<'a, T>(
    start: *const T,
    count: usize,
    what: &'static str,
) -> Result<&'a [T], Failure> {
    match count {
        0 => Ok(&[]),
        _ if start.is_null() => Err(Failure::Null(what)),
        _ => Ok(unsafe { std::slice::from_raw_parts(start, count) }),
    }
}

unsafe fn string<'a>(start: *const c_char, what: &'static str) -> Result<&'a CStr, Failure> {
    if start.is_null() { Err(Failure::Null(what)) } else { Ok(unsafe { CStr::from_ptr(start) }) }
}

#[cfg(test)]
mod tests {
    use super::{Outcome, guarded, result};
    use std::process::Command;

    /// It runs itself again, since only a process's own standard error shows what a hook prints.
    #[test]
    fn a_panic_is_a_silent_failure() {
        const IS_CHILD: &str = "GPULD_TEST_PANIC";
        if std::env::var_os(IS_CHILD).is_some() {
            let outcome = Outcome::from(guarded::<()>(|| panic!("a defect")).unwrap_err());
            assert!(!result::gpuld_result_ok(Some(&outcome)));
            let text = result::gpuld_result_diagnostic(Some(&outcome), 0).unwrap().text;
            return println!("{:?}", unsafe { std::ffi::CStr::from_ptr(text) });
        }
        let mut child = Command::new(std::env::current_exe().unwrap());
        child.args(["a_panic_is_a_silent_failure", "--nocapture"]).env(IS_CHILD, "1");
        let output = child.output().unwrap();
        assert!(output.status.success());
        assert!(
            String::from_utf8_lossy(&output.stdout).contains("error: gpuld has a defect: a defect")
        );
        assert_eq!(String::from_utf8_lossy(&output.stderr), "");
    }
}
