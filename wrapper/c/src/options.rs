//! `gpuld_options`

use crate::result::Failure;
use crate::{array, guarded, string};
use gpuld_linker::base::path::os_str;
use std::ffi::{OsStr, c_char};

/// A setter's failure is kept for the calls, so that C has one place to look for errors.
pub struct Options(Result<gpuld::Options, Failure>);

impl Options {
    pub fn get(&self) -> Result<&gpuld::Options, Failure> {
        self.0.as_ref().map_err(Failure::clone)
    }
}

fn update(
    options: Option<&mut Options>,
    change: impl FnOnce(gpuld::Options) -> Result<gpuld::Options, Failure>,
) {
    if let Some(Options(state)) = options
        && let Ok(current) = state
    {
        *state = guarded(|| change(std::mem::take(current)));
    }
}

unsafe fn word<'a>(start: *const c_char, what: &'static str) -> Result<&'a OsStr, Failure> {
    Ok(os_str(unsafe { string(start, what) }?.to_bytes()))
}

#[unsafe(no_mangle)]
pub extern "C" fn gpuld_options_new() -> Box<Options> {
    Box::new(Options(Ok(gpuld::Options::new())))
}

#[unsafe(no_mangle)]
pub extern "C" fn gpuld_options_free(_: Option<Box<Options>>) {}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn gpuld_options_add_flags(
    options: Option<&mut Options>,
    flags: *const *const c_char,
    count: usize,
) {
    update(options, |options| {
        let flags = unsafe { array(flags, count, "the array of flags") }?;
        let words = flags.iter().map(|&flag| unsafe { word(flag, "a flag") });
        options.flags(words.collect::<Result<Vec<_>, _>>()?).map_err(Failure::Refused)
    });
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn gpuld_options_add_file(
    options: Option<&mut Options>,
    name: *const c_char,
    data: *const u8,
    size: usize,
) {
    update(options, |options| {
        let name = unsafe { word(name, "a file's name") }?;
        Ok(options.file(name, unsafe { array(data, size, "a file's data") }?))
    });
}

#[unsafe(no_mangle)]
pub extern "C" fn gpuld_options_set_map(options: Option<&mut Options>, map: bool) {
    update(options, |options| Ok(options.map(map)));
}

#[unsafe(no_mangle)]
pub extern "C" fn gpuld_options_set_compress(options: Option<&mut Options>, compress: bool) {
    update(options, |options| Ok(options.compress(compress)));
}
