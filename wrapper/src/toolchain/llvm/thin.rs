//! ThinLTO, in which `llvm-lto2` compiles each module on its own, on several threads.
//!
//! Only LLVM knows what a module's code depends on, so its own cache decides what to compile again.
//! But that cache trusts its files, and its keys leave out `-mllvm` options. So it gets a fresh folder
//! for each run, which we fill from our cache with the objects that the same modules had before.

use super::job::Job;
use crate::toolchain::cache::Entry;
use crate::toolchain::session::Outcome;
use crate::toolchain::step::{Files, Made, Step};
use foldhash::HashMap;
use gpuld_linker::Result;

/// The start of the names of LLVM's cache files, each of which is an object.
const PREFIX: &str = "llvmcache-";
/// A module that is in several programs may have other code in each.
const MOST_VARIANTS: usize = 4;

/// Runs `lto2`. `bare` is that step without its inputs.
pub fn generate(job: &Job, bare: &Step, lto2: &Step) -> Result<Files> {
    let session = job.session;
    let make = || {
        let limit = session.threads();
        let threads = job.options.thin_jobs.map_or(limit, |jobs| jobs.min(limit));
        let mut step = lto2.clone();
        step.tool.arg(format!("-thinlto-threads={threads}"));
        match entries(job, bare) {
            Some(entries) => reusing(job, &step, &entries),
            None => session.execute(&step),
        }
    };
    session.conclude(lto2, session.cached(lto2, make))
}

/// Where each ThinLTO module's objects are kept, if they are.
fn entries<'j>(job: &Job<'j>, bare: &Step) -> Option<Vec<Entry<'j>>> {
    // LLVM saves no stages of a module that it does not compile.
    let saves_stages = job.saved_stages().next().is_some() || job.options.emit.is_some();
    let cache = job.session.cache().filter(|_| !saves_stages)?;
    let of_module =
        |bytes| cache.entry(&Step { inputs: vec![("thin module".into(), bytes)], ..bare.clone() });
    job.thin_modules().map(|module| of_module(module.file.bytes)).collect()
}

fn reusing(job: &Job, step: &Step, entries: &[Entry]) -> Outcome {
    let known = Vec::from_iter(entries.iter().map(|entry| entry.load().unwrap_or_default().files));
    let mut step = step.clone();
    step.inputs.extend(known.iter().flatten().map(|(name, object)| (name.clone(), &object[..])));
    step.tool.arg("-cache-dir=.");
    let Made { files, messages } = job.session.execute(&step)?;
    let (fresh, files): (Files, Files) =
        files.into_iter().partition(|(name, _)| name.starts_with(PREFIX));

    // Nothing tells which module a message is about, so it can be repeated only by compiling all of
    // these again. lld lets it fall silent instead.
    if messages.is_empty() || job.options.cache.is_as_in_lld {
        let names = HashMap::from_iter(fresh.iter().map(|(name, object)| (object, name)));
        // `out.0` is for the ordinary modules.
        for (number, (entry, older)) in (1..).zip(entries.iter().zip(&known)) {
            let object = files.get(&format!("out.{number}"));
            let Some((&object, &name)) = object.and_then(|object| names.get_key_value(object))
            else {
                continue;
            };
            let variants = [(name, object)].into_iter().chain(older).take(MOST_VARIANTS);
            let files = variants.map(|(name, object)| (name.clone(), object.clone())).collect();
            entry.store(&Made { files, messages: Vec::new() });
        }
    }
    Ok(Made { files, messages })
}
