//! `gpuld inspect`: what is in some files, as a listing, a summary, JSON or a page.

mod file;
mod listing;
mod page;
mod summary;

pub use file::{Duplicate, FileReport, ImageReport, Sizes, Symbol};

use super::images::{self, File, Reader};
use super::kernels::Kernel;
use super::text;
use crate::flags::view::{Inspect, Names, Sort};
use crate::slim::{Cause, estimate};
use gpuld_linker::{Diagnostic, Errors, Result};
use serde::Serialize;
use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::fmt;
use summary::Summary;

#[derive(Debug, Clone)]
pub struct Report {
    /// With only the images, kernels and symbols that the options ask for.
    pub files: Vec<FileReport>,
    view: View,
    /// Whether the options may have left something out.
    is_filtered: bool,
    pub warnings: Vec<Diagnostic>,
}

#[derive(Debug, Clone)]
enum View {
    /// Each image with its kernels.
    Images,
    /// One table of the kernels of all images.
    Kernels(Sort),
    Summary(Box<Summary>),
}

impl Report {
    pub fn of(mut files: Vec<File>, options: &Inspect, reader: &Reader) -> Result<Self> {
        images::choose(&mut files, &options.choice)?;
        let mut warnings = files.iter().flat_map(File::warnings).collect();
        let mut reports =
            Errors::gather(files.iter().map(|file| FileReport::of(file, &reader.workers)))?;
        if options.names.is_given() {
            reports.iter_mut().for_each(|report| keep_named(report, &options.names));
        }
        for image in reports.iter_mut().flat_map(|report| &mut report.images) {
            image.kernels.sort_by_key(|kernel| rank(kernel, options.sort));
        }
        let is_filtered = options.choice.is_made() || options.names.is_given();
        let view = match (options.summary, options.top) {
            (true, rows) => {
                // What slim would save is a figure for whole files.
                let savings = (!is_filtered).then(|| savings(&files, reader, &mut warnings));
                View::Summary(Box::new(Summary::of(&reports, rows, savings.flatten())))
            }
            (false, Some(count)) => {
                keep_first(&mut reports, options.sort, count.get());
                View::Kernels(options.sort)
            }
            (false, None) if options.names.is_given() => View::Kernels(options.sort),
            (false, None) => View::Images,
        };
        Ok(Self { files: reports, view, is_filtered, warnings })
    }

    pub fn json(&self) -> String {
        #[derive(Serialize)]
        struct Several<'r> {
            files: Vec<text::Versioned<&'r FileReport>>,
        }
        match (&self.view, &self.files[..]) {
            (View::Summary(summary), _) => text::json(summary),
            (_, [file]) => text::json(file),
            (_, files) => {
                text::json(Several { files: files.iter().map(text::versioned).collect() })
            }
        }
    }

    /// One page that needs nothing else.
    pub fn html(&self) -> String {
        page::html(&self.files)
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let nothing = if self.is_filtered { "nothing matches" } else { "no device code" };
        let is_empty = self.files.iter().all(|file| file.images.is_empty());
        match &self.view {
            View::Images => listing::images(f, &self.files, nothing),
            View::Summary(_) if is_empty => listing::images(f, &self.files, nothing),
            View::Kernels(sort) => listing::kernels(f, &self.files, |kernel| rank(kernel, *sort)),
            View::Summary(summary) => summary.fmt(f),
        }
    }
}

/// What slim would save, by cause; `None` if it takes none of the files.
fn savings(
    files: &[File],
    reader: &Reader,
    warnings: &mut Vec<Diagnostic>,
) -> Option<Vec<(Cause, u64)>> {
    let mut sum = None::<BTreeMap<Cause, u64>>;
    let is_bare = |file: &&File| file.images.iter().all(|image| image.is_bare());
    for file in files.iter().filter(|file| !is_bare(file)) {
        match estimate(&file.path.to_string_lossy(), file.bytes, &reader.workers) {
            Ok(savings) => {
                let sum = sum.get_or_insert_default();
                savings.rows().for_each(|(cause, bytes)| *sum.entry(cause).or_default() += bytes);
            }
            Err(errors) => warnings.extend(errors.into_iter().map(|error| {
                let message = format!("what gpuld slim would save is left out: {}", error.message);
                Diagnostic::warning(error.code, message)
            })),
        }
    }
    sum.map(Vec::from_iter)
}

/// The kernel that deserves a look most has the lowest rank. Among equals that is the largest.
fn rank(kernel: &Kernel, sort: Sort) -> Reverse<(Option<u64>, Option<u64>)> {
    let figure = match sort {
        Sort::Code => kernel.code_size,
        Sort::Registers => kernel.registers.map(u64::from),
        Sort::Stack => kernel.stack.or(kernel.dynamic_stack.then_some(u32::MAX)).map(u64::from),
        Sort::Shared => kernel.shared,
        Sort::Spills => (kernel.spills)
            .map(|spills| u64::from(spills) << 32 | u64::from(kernel.sgpr_spills.unwrap_or(0))),
        Sort::Occupancy => (kernel.occupancy)
            .map(|most| u64::from(1000 - 1000 * most.waves.min(most.max_waves) / most.max_waves)),
    };
    Reverse((figure, kernel.code_size))
}

fn keep_named(report: &mut FileReport, names: &Names) {
    report.images.retain_mut(|image| {
        image.kernels.retain(|kernel| names.admit(&kernel.name, &kernel.demangled));
        image.symbols.retain(|symbol| names.admit(&symbol.name, &symbol.demangled));
        !image.kernels.is_empty() || !image.symbols.is_empty()
    });
    report.duplicates.retain(|duplicate| names.admit(&duplicate.name, &duplicate.demangled));
}

/// Keeps the first `count` kernels of all the files, and their images. Each image's are in order.
fn keep_first(reports: &mut [FileReport], sort: Sort, count: usize) {
    let images = reports.iter().flat_map(|report| &report.images).enumerate();
    let mut ranked: Vec<_> = images
        .flat_map(|(at, image)| image.kernels.iter().map(move |kernel| (rank(kernel, sort), at)))
        .collect();
    ranked.sort_unstable();
    let mut kept = foldhash::HashMap::<usize, usize>::default();
    ranked.iter().take(count).for_each(|&(_, at)| *kept.entry(at).or_default() += 1);
    for (at, image) in reports.iter_mut().flat_map(|report| &mut report.images).enumerate() {
        image.kernels.truncate(kept.get(&at).copied().unwrap_or(0));
        image.symbols.clear();
    }
    for report in reports {
        report.images.retain(|image| !image.kernels.is_empty());
        let kernels = report.images.iter().flat_map(|image| {
            image.kernels.iter().map(move |kernel| (&kernel.name, &image.target))
        });
        let kernels = foldhash::HashSet::from_iter(kernels);
        report
            .duplicates
            .retain(|duplicate| kernels.contains(&(&duplicate.name, &duplicate.target)));
    }
}
