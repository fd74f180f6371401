//! `gpuld_options`, `gpuld_view_options` and `gpuld_slim_options`

use crate::result::Failure;
use crate::{array, guarded, string};
use gpuld::{SlimOptions, Toolchain, ViewOptions};
use gpuld_linker::base::path::os_str;
use std::borrow::Cow;
use std::ffi::{OsStr, c_char};

/// A setter's failure is kept for the calls, so that C has one place to look for errors.
pub struct Options<T>(Result<T, Failure>);

/// Null stands for new options.
pub fn or_default<T: Clone + Default>(options: Option<&Options<T>>) -> Result<Cow<'_, T>, Failure> {
    match options {
        Some(Options(state)) => state.as_ref().map(Cow::Borrowed).map_err(Failure::clone),
        None => Ok(Cow::default()),
    }
}

fn update<T: Default>(
    options: Option<&mut Options<T>>,
    change: impl FnOnce(T) -> Result<T, Failure>,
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

macro_rules! export_new_and_free {
    ($($new:ident, $free:ident = $type:ty;)*) => {$(
        #[unsafe(no_mangle)]
        pub extern "C" fn $new() -> Box<Options<$type>> {
            Box::new(Options(Ok(<$type>::new())))
        }

        #[unsafe(no_mangle)]
        pub extern "C" fn $free(_: Option<Box<Options<$type>>>) {}
    )*};
}

export_new_and_free! {
    gpuld_options_new, gpuld_options_free = gpuld::Options;
    gpuld_view_options_new, gpuld_view_options_free = ViewOptions;
    gpuld_slim_options_new, gpuld_slim_options_free = SlimOptions;
}

macro_rules! export_add_flags {
    ($($name:ident = $type:ty, $add:expr;)*) => {$(
        #[unsafe(no_mangle)]
        pub unsafe extern "C" fn $name(
            options: Option<&mut Options<$type>>,
            flags: *const *const c_char,
            count: usize,
        ) {
            let add: fn($type, Vec<&OsStr>) -> Result<$type, gpuld::Error> = $add;
            update(options, |options| {
                let flags = unsafe { array(flags, count, "the array of flags") }?;
                let words = flags.iter().map(|&flag| unsafe { word(flag, "a flag") });
                Ok(add(options, words.collect::<Result<_, _>>()?)?)
            });
        }
    )*};
}

export_add_flags! {
    gpuld_options_add_flags = gpuld::Options, |options, words| options.flags(words);
    gpuld_options_add_dlink_flags = gpuld::Options, |options, words| options.dlink_flags(words);
    gpuld_view_options_add_flags = ViewOptions, |options, words| Ok(options.flags(words));
    gpuld_slim_options_add_flags = SlimOptions, |options, words| options.flags(words);
}

macro_rules! export_add_file {
    ($($name:ident = $type:ty;)*) => {$(
        #[unsafe(no_mangle)]
        pub unsafe extern "C" fn $name(
            options: Option<&mut Options<$type>>,
            name: *const c_char,
            data: *const u8,
            size: usize,
        ) {
            update(options, |options| {
                let name = unsafe { word(name, "a file's name") }?;
                Ok(options.file(name, unsafe { array(data, size, "a file's data") }?))
            });
        }
    )*};
}

export_add_file! {
    gpuld_options_add_file = gpuld::Options;
    gpuld_view_options_add_file = ViewOptions;
}

#[unsafe(no_mangle)]
pub extern "C" fn gpuld_options_set_map(options: Option<&mut Options<gpuld::Options>>, map: bool) {
    update(options, |options| Ok(options.map(map)));
}

#[unsafe(no_mangle)]
pub extern "C" fn gpuld_options_set_compress(
    options: Option<&mut Options<gpuld::Options>>,
    compress: bool,
) {
    update(options, |options| Ok(options.compress(compress)));
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn gpuld_options_set_toolchain(
    options: Option<&mut Options<gpuld::Options>>,
    llvm: *const c_char,
    cuda: *const c_char,
    ptxas: *const c_char,
) {
    let [llvm, cuda, ptxas] = [llvm, cuda, ptxas].map(|path| unsafe { word(path, "a path") }.ok());
    let toolchain = llvm.into_iter().fold(Toolchain::new(), Toolchain::llvm);
    let toolchain = cuda.into_iter().fold(toolchain, Toolchain::cuda);
    let toolchain = ptxas.into_iter().fold(toolchain, Toolchain::ptxas);
    update(options, |options| Ok(options.toolchain(toolchain)));
}
