//! The functions of `include/gpuld.h`, which documents them and states what callers must uphold.
//!
//! Each is a thin layer over the Rust library. Whatever reads the caller's bytes runs inside
//! [`guarded`], so that a defect becomes a diagnostic.

// The header is the contract of every function: pointers are null, or valid for the stated size.
#![allow(clippy::missing_safety_doc)]

mod options;
mod report;
mod result;

use gpuld::{Input, SlimOptions, ViewOptions};
use options::{Options, or_default};
use result::{Failure, Outcome};
use std::borrow::Cow;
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

#[unsafe(no_mangle)]
pub extern "C" fn gpuld_version() -> *const c_char {
    concat!(env!("CARGO_PKG_VERSION"), "\0").as_ptr().cast()
}

/// The calls that take a list of inputs.
macro_rules! export {
    ($($name:ident = $operation:path, $options:ty;)*) => {$(
        #[unsafe(no_mangle)]
        pub unsafe extern "C" fn $name(
            inputs: *const RawInput,
            count: usize,
            options: Option<&Options<$options>>,
        ) -> Box<Outcome> {
            unsafe { call(inputs, count, |inputs| Ok($operation(inputs, &*or_default(options)?)?)) }
        }
    )*};
}

export! {
    gpuld_link = gpuld::link, gpuld::Options;
    gpuld_bundle = gpuld::bundle, gpuld::Options;
    gpuld_fatbin = gpuld::fatbin, gpuld::Options;
    gpuld_wrap = gpuld::wrap, gpuld::Options;
    gpuld_dlink = gpuld::dlink, gpuld::Options;
    gpuld_inspect = gpuld::inspect, ViewOptions;
    gpuld_check = gpuld::check, ViewOptions;
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn gpuld_slim(
    input: *const RawInput,
    options: Option<&Options<SlimOptions>>,
) -> Box<Outcome> {
    unsafe { call(input, 1, |inputs| Ok(gpuld::slim(inputs[0], &*or_default(options)?)?)) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn gpuld_locate(
    input: *const RawInput,
    places: *const *const c_char,
    count: usize,
    options: Option<&Options<ViewOptions>>,
) -> Box<Outcome> {
    let locate = |inputs: &[Input]| {
        let places = unsafe { array(places, count, "the array of places") }?.iter();
        let places = places.map(|&place| unsafe { text(place, "a place") });
        let places = places.collect::<Result<Vec<_>, _>>()?;
        Ok(gpuld::locate(inputs[0], &places, &*or_default(options)?)?)
    };
    unsafe { call(input, 1, locate) }
}

unsafe fn call<T: Into<Outcome>>(
    inputs: *const RawInput,
    count: usize,
    operation: impl FnOnce(&[Input]) -> Result<T, Failure>,
) -> Box<Outcome> {
    let made = guarded(|| {
        let mut files = Vec::new();
        for input in unsafe { array(inputs, count, "the array of inputs") }? {
            let name = unsafe { text(input.name, "an input's name") }?;
            files.push((name, unsafe { array(input.data, input.size, "an input's data") }?));
        }
        let inputs: Vec<_> = files.iter().map(|(name, bytes)| Input::new(name, bytes)).collect();
        Ok(operation(&inputs)?.into())
    });
    Box::new(made.unwrap_or_else(Outcome::from))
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

unsafe fn text<'a>(start: *const c_char, what: &'static str) -> Result<Cow<'a, str>, Failure> {
    Ok(unsafe { string(start, what) }?.to_string_lossy())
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
