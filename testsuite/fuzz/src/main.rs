//! Every fuzz target in one program; `$GPULD_FUZZ_TARGET` picks one.
//!
//! With `$GPULD_FUZZ_PANICS` set to a folder, a panic does not end the run: the first input for each
//! place in the code is kept there.

#![no_main]

mod folder;
mod mutate;
mod targets;

use libfuzzer_sys::{Corpus, fuzz_mutator, fuzz_target};
use std::path::PathBuf;
use std::sync::{LazyLock, Mutex};
use std::{env, fs, panic};

static TARGET: LazyLock<targets::Target> = LazyLock::new(|| {
    let name = env::var("GPULD_FUZZ_TARGET").unwrap_or_default();
    let found = targets::ALL.iter().find(|(known, _)| *known == name);
    found.expect("GPULD_FUZZ_TARGET names a target").1
});

/// The place and the message of the latest panic.
static PANIC: Mutex<(String, String)> = Mutex::new((String::new(), String::new()));

static PANICS: LazyLock<Option<PathBuf>> = LazyLock::new(|| {
    let folder = env::var_os("GPULD_FUZZ_PANICS")?;
    panic::set_hook(Box::new(|panic| {
        let place = panic.location().map(ToString::to_string).unwrap_or_default();
        let place = Vec::from_iter(place.rsplitn(4, '/').take(3)).join("-");
        *PANIC.lock().unwrap() = (place, panic.to_string());
    }));
    Some(folder.into())
});

fn run(input: &[u8]) -> Corpus {
    let (target, panics) = (*TARGET, &*PANICS);
    let Some(folder) = panics else {
        target(input);
        return Corpus::Keep;
    };
    if panic::catch_unwind(|| target(input)).is_ok() {
        return Corpus::Keep;
    }
    let (place, message) = &*PANIC.lock().unwrap();
    let kept = folder.join(format!("panic-{place}"));
    if !kept.exists() {
        eprintln!("{message}");
        fs::write(kept, input).expect("the folder for panics can be written");
    }
    Corpus::Reject
}

fuzz_target!(|input: &[u8]| -> Corpus { run(input) });

fuzz_mutator!(|data: &mut [u8], size: usize, max_size: usize, seed: u32| {
    let mutated = mutate::input(&data[..size], &mut fastrand::Rng::with_seed(seed.into()));
    let size = mutated.len().min(max_size);
    data[..size].copy_from_slice(&mutated[..size]);
    size
});
