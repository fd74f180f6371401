//! One device link for each of several targets, side by side: what `wrap` and `dlink` share.

use super::host_tools::Image;
use super::toolchain::Toolchain;
use super::{link, side_files};
use crate::flags::link::Request;
use crate::offload::Target;
use gpuld_linker::base::path::{joined, os_str};
use gpuld_linker::base::workers::Workers;
use gpuld_linker::{Diagnostic, Errors, Extraction, Files, Input, Result, Severity, Source};
use indexmap::{IndexMap, IndexSet};
use std::ffi::{OsStr, OsString};
use std::iter;
use std::num::NonZeroUsize;
use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread::available_parallelism;

/// Takes a result, in pieces, under the name that the user gave it. `-` is the standard output.
pub type Deliver<'d> = &'d (dyn Fn(&Path, &[&[u8]]) -> Result<()> + Sync);

/// All that `wrap` and `dlink` can reach. Their results can be gigabytes that borrow from the linked
/// images, so they are delivered as they arise and are not a part of the report.
#[derive(Clone, Copy)]
pub struct Environment<'e> {
    pub files: &'e dyn Files,
    pub toolchain: &'e dyn Toolchain,
    pub deliver: Deliver<'e>,
}

pub struct Report {
    pub warnings: Vec<Diagnostic>,
    pub result: Result<()>,
}

impl Report {
    /// Runs an operation that adds its warnings to a list.
    pub fn of(operation: impl FnOnce(&mut Vec<Diagnostic>) -> Result<()>) -> Self {
        let mut warnings = Vec::new();
        Self { result: operation(&mut warnings), warnings }
    }
}

/// The result of one target's link.
pub struct Linked {
    pub image: Box<dyn Image>,
    /// The IDs of the nvcc modules in it.
    pub modules: Vec<String>,
    pub warnings: Vec<Diagnostic>,
}

/// The result of another program's link.
impl From<Vec<u8>> for Linked {
    fn from(image: Vec<u8>) -> Self {
        Self { image: Box::new(image), modules: Vec::new(), warnings: Vec::new() }
    }
}

impl Linked {
    pub fn bytes(&self) -> &[u8] {
        (*self.image).as_ref()
    }
}

impl Environment<'_> {
    /// Links in memory, and delivers the map and the other side files.
    pub fn link(&self, request: &Request, inputs: &[Input]) -> Result<Linked> {
        let mut image = self.toolchain.new_image();
        let link::Linked { report, side_files } =
            link::link(request, inputs, self.files, self.toolchain, &mut *image);
        side_files.iter().try_for_each(|file| (self.deliver)(&file.path, &[&file.bytes]))?;
        if report.failed() {
            return Err(Errors(report.diagnostics));
        }
        let wants_statistics = request.reports.verbose && report.cuda.arch.is_some();
        if let Some(map) = report.map.filter(|_| wants_statistics) {
            self.toolchain.tell(&side_files::statistics(&map));
        }
        Ok(Linked { image, modules: report.cuda.modules, warnings: report.diagnostics })
    }

    /// Prints a link as a `gpuld link` command. `given` are the user's words, which `request` does
    /// not have yet.
    pub fn show(&self, request: &Request, inputs: &[Input], given: &[OsString]) {
        let (options, mut words) = (&request.options, vec![OsString::from("link")]);
        words.extend(match options.cuda.arch {
            Some(arch) => vec![format!("-arch={arch}").into()],
            None => vec!["-shared".into(), "--no-undefined".into()],
        });
        words.extend(options.cuda.debug.then(|| "-g".into()));
        words.extend(options.library_paths.iter().map(|folder| joined("-L", folder)));
        words.extend(request.reports.map_file.iter().map(|file| joined("--Map=", file)));
        words.extend(["-o".into(), request.output().into()]);
        for Input { source, extraction } in inputs {
            let word = match source {
                Source::Bytes { name, .. } => name.into(),
                Source::Path(path) => path.into(),
                Source::Library(name) => joined("-l", name),
                Source::Script(path) => joined("--script=", path),
            };
            let is_lazy = *extraction == Extraction::OnDemand;
            words.extend(is_lazy.then(|| "--start-lib".into()).into_iter().chain([word]));
            words.extend(is_lazy.then(|| "--end-lib".into()));
        }
        self.toolchain.show(Path::new("gpuld"), &[&words, given].concat());
    }
}

/// The words for `target` among words of the form `[TARGET=]WORD`, where TARGET is a triple or a processor.
pub fn words_for(target: Target, scoped: &[OsString]) -> impl Iterator<Item = OsString> {
    let covers =
        move |scope| scope == target || scope == target.platform() || target.narrows(scope);
    scoped.iter().filter_map(move |word| match split_scope(word) {
        None => Some(word.clone()),
        Some((scope, rest)) => covers(scope).then(|| rest.to_owned()),
    })
}

fn split_scope(word: &OsStr) -> Option<(Target, &OsStr)> {
    let mut halves = word.as_encoded_bytes().splitn(2, |&byte| byte == b'=');
    let (prefix, rest) = (str::from_utf8(halves.next()?).ok()?, halves.next()?);
    Some((Target::from_arch(prefix).or_else(|| Target::parse(prefix, "").ok())?, os_str(rest)))
}

/// How the threads are shared out among the links.
pub struct Schedule {
    pub at_once: Option<NonZeroUsize>,
    pub threads: Option<NonZeroUsize>,
    /// Of all the inputs. Small links are over before a thread has started.
    pub bytes: usize,
}

impl Schedule {
    /// Runs `link` on each request, with its index. What several targets say alike is said once.
    pub fn link_all(
        self,
        mut links: Vec<(Target, Request)>,
        warnings: &mut Vec<Diagnostic>,
        link: impl Fn(usize, &Request) -> Result<Linked> + Sync,
    ) -> Result<Vec<Linked>> {
        let cores = self.threads.or_else(|| available_parallelism().ok()).map_or(1, usize::from);
        let at_once = self.at_once.map_or(cores, usize::from).min(links.len()).max(1);
        let workers = Workers::new(NonZeroUsize::new(at_once));
        workers.expect(self.bytes);
        separate_reports(&mut links);
        let each = NonZeroUsize::new(cores / at_once).unwrap_or(NonZeroUsize::MIN);
        links.iter_mut().for_each(|(_, request)| _ = request.options.threads.get_or_insert(each));
        // A thread that waits for its link's own threads takes up other work. So there are only as
        // many pieces of work as links may run at once.
        let next = AtomicUsize::new(0);
        let link_next = || {
            let index = next.fetch_add(1, Ordering::Relaxed);
            links.get(index).map(|(target, request)| (index, *target, link(index, request)))
        };
        let lanes = workers.map_indices(at_once, |_| Vec::from_iter(iter::from_fn(link_next)));
        let mut results = Vec::from_iter(lanes.into_iter().flatten());
        results.sort_by_key(|&(index, ..)| index);

        let (mut images, mut said) = (Vec::new(), IndexMap::new());
        for (_, target, mut result) in results {
            let (Ok(Linked { warnings: diagnostics, .. }) | Err(Errors(diagnostics))) = &mut result;
            for diagnostic in diagnostics.drain(..) {
                let key = (diagnostic.message.clone(), diagnostic.file.clone());
                let (_, targets) = said.entry(key).or_insert((diagnostic, IndexSet::new()));
                targets.insert(target.to_string());
            }
            images.extend(result.ok());
        }
        let diagnostics = Vec::from_iter(said.into_values().map(|(diagnostic, targets)| {
            let targets = Vec::from_iter(targets).join(", ");
            diagnostic.note(format!("in the device link for {targets}"))
        }));
        if diagnostics.iter().any(|diagnostic| diagnostic.severity == Severity::Error) {
            return Err(Errors(diagnostics));
        }
        warnings.extend(diagnostics);
        Ok(images)
    }
}

/// Where several links would write the same report, each gets its target into the name.
fn separate_reports(links: &mut [(Target, Request)]) {
    let all = links.iter_mut().flat_map(|(_, request)| request.reports.files());
    let all: Vec<_> = all.map(|path| path.clone()).collect();
    for (target, request) in links {
        for path in request.reports.files() {
            if all.iter().filter(|&other| other == path).count() > 1 {
                side_files::add_target(path, &target);
            }
        }
    }
}
