//! One link for each of several targets, in memory and side by side: what `wrap` and `dlink` share.

use super::console;
use crate::flags::link::{Reports, Request};
use crate::offload::Target;
use gpuld_linker::base::path::joined;
use gpuld_linker::base::workers::Workers;
use gpuld_linker::{Diagnostic, Errors, Output, Result, Severity};
use memmap2::{Advice, MmapMut};
use std::ffi::{OsStr, OsString};
use std::num::NonZeroUsize;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::{io, ops, thread};

/// From this size, filling an image is dominated by page faults unless its pages are huge ones.
const HUGE_PAGE: usize = 2 << 20;

/// The words for `target` among words of the form `[TARGET=]WORD`, where TARGET is a triple or a processor.
pub fn words_for(target: Target, scoped: &[OsString]) -> impl Iterator<Item = OsString> {
    scoped.iter().filter_map(move |word| match split_scope(word) {
        None => Some(word.clone()),
        Some((scope, rest)) => covers(scope, target).then(|| rest.to_owned()),
    })
}

fn covers(scope: Target, target: Target) -> bool {
    scope == target || scope == target.platform() || target.narrows(scope)
}

fn split_scope(word: &OsStr) -> Option<(Target, &OsStr)> {
    let at = word.as_bytes().iter().position(|&byte| byte == b'=')?;
    let prefix = str::from_utf8(&word.as_bytes()[..at]).ok()?;
    let scope = Target::from_arch(prefix).or_else(|| Target::parse(prefix, "").ok())?;
    Some((scope, OsStr::from_bytes(&word.as_bytes()[at + 1..])))
}

/// Where several links would write the same report, each gets its target into the name:
/// `app.map` becomes `app.sm_80.map`.
pub fn separate_reports(links: &mut [(Target, &mut Request)]) {
    let files: [fn(&mut Reports) -> &mut Option<PathBuf>; 3] =
        [|it| &mut it.map_file, |it| &mut it.why_extract, |it| &mut it.time_trace];
    for file in files {
        let paths: Vec<_> =
            links.iter_mut().filter_map(|it| file(&mut it.1.reports).clone()).collect();
        let is_shared = |path: &Path| paths.iter().filter(|&it| it == path).count() > 1;
        for (target, request) in links.iter_mut() {
            if let Some(path) = file(&mut request.reports)
                && is_shared(path)
                && *path != Path::new("-")
                && !path.starts_with("/dev")
            {
                let extension = path.extension().map(|it| joined(".", it)).unwrap_or_default();
                path.set_extension(joined(target.to_string(), extension));
            }
        }
    }
}

/// How a number of threads is shared out among links.
#[derive(Clone, Copy)]
pub struct Schedule {
    pub at_once: Option<NonZeroUsize>,
    pub threads: Option<NonZeroUsize>,
    /// Of all the inputs. Small links are over before a thread has started.
    pub bytes: usize,
}

impl Schedule {
    /// Runs `link` on each item, with the number of threads that it may use.
    pub fn run<T: Send, R: Send>(
        self,
        items: Vec<T>,
        link: impl Fn(T, NonZeroUsize) -> R + Sync,
    ) -> Vec<R> {
        let cores =
            self.threads.or_else(|| thread::available_parallelism().ok()).map_or(1, usize::from);
        let at_once = self.at_once.map_or(cores, usize::from).min(items.len()).max(1);
        let each = NonZeroUsize::new(cores / at_once).unwrap_or(NonZeroUsize::MIN);
        let workers = Workers::new(NonZeroUsize::new(at_once));
        workers.expect(self.bytes);
        workers.map_owned(items, |item| link(item, each))
    }
}

/// A linked image in memory.
pub enum Image {
    Small(Vec<u8>),
    Large(MmapMut),
}

impl Default for Image {
    fn default() -> Self {
        Self::Small(Vec::new())
    }
}

impl ops::Deref for Image {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        match self {
            Self::Small(bytes) => bytes,
            Self::Large(bytes) => bytes,
        }
    }
}

impl Output for Image {
    fn allocate(&mut self, size: usize) -> io::Result<&mut [u8]> {
        if size >= HUGE_PAGE {
            let pages = MmapMut::map_anon(size)?;
            // Only advice: without huge pages the link is just slower.
            let _ = pages.advise(Advice::HugePage);
            *self = Self::Large(pages);
        }
        match self {
            Self::Small(bytes) => bytes.allocate(size),
            Self::Large(bytes) => Ok(bytes),
        }
    }
}

/// A link's value and its warnings, or all its diagnostics.
pub type Outcome<T> = Result<(T, Vec<Diagnostic>)>;

pub fn outcome<T>(value: T, report: gpuld_linker::Report) -> Outcome<T> {
    if report.failed() { Err(Errors(report.diagnostics)) } else { Ok((value, report.diagnostics)) }
}

/// Reports the warnings of all links and returns their values.
pub fn conclude<T>(outcomes: impl IntoIterator<Item = (Target, Outcome<T>)>) -> Result<Vec<T>> {
    let (values, warnings) = combine(outcomes)?;
    console::report(&warnings);
    Ok(values)
}

/// The outcome of all links together. What several targets say alike is said once.
pub fn combine<T>(outcomes: impl IntoIterator<Item = (Target, Outcome<T>)>) -> Outcome<Vec<T>> {
    let mut values = Vec::new();
    let mut said = indexmap::IndexMap::<_, (Diagnostic, Vec<String>)>::new();
    for (target, outcome) in outcomes {
        let diagnostics = match outcome {
            Ok((value, warnings)) => {
                values.push(value);
                warnings
            }
            Err(errors) => errors.0,
        };
        for diagnostic in diagnostics {
            let key = (diagnostic.message.clone(), diagnostic.file.clone());
            let (_, targets) = said.entry(key).or_insert((diagnostic, Vec::new()));
            targets.push(target.to_string());
            targets.dedup();
        }
    }
    let place = |(it, targets): (Diagnostic, Vec<_>)| {
        it.note(format!("in the device link for {}", targets.join(", ")))
    };
    let diagnostics: Vec<_> = said.into_values().map(place).collect();
    if diagnostics.iter().any(|it| it.severity == Severity::Error) {
        return Err(Errors(diagnostics));
    }
    Ok((values, diagnostics))
}
