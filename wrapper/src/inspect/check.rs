//! `gpuld check`: which assertions of a script fail on finished files, and for which kernels.

use super::code_object::best_symbols;
use super::images::{self, File, Format, Image, Reader};
use super::kernels::{self, Kernel};
use super::text::{self, Table, count, plain};
use crate::flags::view::Choice;
use gpuld_formats::elf::Elf;
use gpuld_formats::names::demangle;
use gpuld_linker::report::{budgets, map};
use gpuld_linker::script::check::{self, Assertion, Checker, Outcome, Wanted};
use gpuld_linker::script::eval::Failure as Reason;
use gpuld_linker::script::{Script, shown};
use gpuld_linker::{Code, Diagnostic, Errors, Input, Options, Result, Severity, Source};
use serde::Serialize;
use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::path::PathBuf;

/// The scripts, as one.
pub struct Budgets(Script);

impl Budgets {
    /// Reads them as a link does, with all that they include or name.
    pub fn read(scripts: &[PathBuf], library_paths: &[PathBuf], reader: &Reader) -> Result<Self> {
        let inputs =
            Vec::from_iter(scripts.iter().map(|path| Input::from(Source::Script(path.clone()))));
        let options = Options { library_paths: library_paths.to_vec(), ..Options::default() };
        Ok(Self(gpuld_linker::load(&inputs, &options, reader.files, &reader.workers)?.script))
    }
}

#[derive(Debug, Clone, Serialize)]
pub struct Verdict {
    pub passed: bool,
    /// How many were applied, and to how much.
    assertions: usize,
    kernels: usize,
    images: usize,
    targets: Vec<String>,
    /// How many images of each kind have no final figures, such as PTX.
    not_checked: BTreeMap<String, usize>,
    pub failures: Vec<Failure>,
    #[serde(skip)]
    has_several_files: bool,
    #[serde(skip)]
    pub warnings: Vec<Diagnostic>,
}

/// An assertion that does not hold.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Failure {
    /// The script that has it.
    pub script: String,
    /// From 1.
    pub line: usize,
    /// The assertion's own text.
    pub message: String,
    /// Every kernel that breaks it, the neediest first.
    pub kernels: Vec<KernelOver>,
    /// Every image that it fails on, if it looks at sections or symbols.
    pub images: Vec<ImageOver>,
}

/// A kernel that is over its budget.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[non_exhaustive]
pub struct KernelOver {
    /// `registers`, `stack` or `shared`.
    pub resource: &'static str,
    /// As the script sees it. A stack that a recursion makes unknown in a cubin is `u32::MAX`.
    pub value: u64,
    /// As the image spells it.
    pub name: String,
    /// As people read it.
    pub demangled: String,
    /// Such as `gfx90a:xnack+` or `sm_80`.
    pub target: String,
    /// The file that holds its image.
    pub file: String,
    /// That image's place among the file's, from 0.
    pub image: usize,
}

/// An image that an assertion fails on.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct ImageOver {
    /// The file that holds it.
    pub file: String,
    /// Its place among that file's images, from 0.
    pub image: usize,
    /// Such as `gfx90a:xnack+` or `sm_80`.
    pub target: String,
    /// The values that the assertion looked at.
    pub notes: Vec<String>,
}

/// The linked images for one target.
#[derive(Default)]
struct Target<'i> {
    images: Vec<(&'i Image<'i>, check::Image)>,
    kernels: Vec<map::Kernel>,
    /// By kernel.
    owners: Vec<&'i Image<'i>>,
}

/// What became of one assertion on all targets.
#[derive(Default)]
struct Tally {
    failure: Option<Failure>,
    /// The targets that have no image with all that it names, each with what one of them lacks.
    absences: Vec<(String, Reason)>,
}

impl Verdict {
    pub fn of(
        mut files: Vec<File>,
        budgets: &Budgets,
        choice: &Choice,
        reader: &Reader,
    ) -> Result<Self> {
        let Budgets(script) = budgets;
        let assertions = script.assertions()?;
        if assertions.is_empty() {
            let error = Diagnostic::error(
                Code::Script,
                "the script has no ASSERT, so there is nothing to check",
            );
            return Err(error
                .help("write one such as ASSERT(KERNEL_STACK(*) == 0, \"a stack\")")
                .into());
        }
        images::choose(&mut files, choice)?;
        let wanted = Wanted::by(script);
        let mut warnings = Vec::from_iter(files.iter().flat_map(File::warnings));
        let (targets, not_checked) = gather(&files, &wanted, reader, &mut warnings)?;
        let mut tallies = Vec::from_iter(assertions.iter().map(|_| Tally::default()));
        for target in targets.values() {
            let checker = Checker::new(script, budgets::Budgets::new(script, &target.kernels));
            let each = assertions.iter().zip(&mut tallies);
            Errors::gather(
                each.map(|(assertion, tally)| tally.add(script, &checker, assertion, target)),
            )?;
        }
        let failures =
            tallies.into_iter().map(|tally| tally.conclude(script, targets.len(), &mut warnings));
        let failures = Vec::from_iter(Errors::gather(failures)?.into_iter().flatten());
        warnings.extend(unchecked_parts(script, &wanted, &targets));
        Ok(Self {
            passed: failures.is_empty(),
            assertions: assertions.len(),
            kernels: targets.values().map(|target| target.kernels.len()).sum(),
            images: targets.values().map(|target| target.images.len()).sum(),
            targets: targets.keys().map(|name| name.to_string()).collect(),
            not_checked,
            has_several_files: files.len() > 1,
            failures,
            warnings,
        })
    }

    pub fn json(&self) -> String {
        text::json(self)
    }
}

type Targets<'i> = BTreeMap<&'i str, Target<'i>>;

/// The linked images by target, and the number of the others by kind.
fn gather<'i>(
    files: &'i [File],
    wanted: &Wanted,
    reader: &Reader,
    warnings: &mut Vec<Diagnostic>,
) -> Result<(Targets<'i>, BTreeMap<String, usize>)> {
    let (mut targets, mut others, mut unfinished) =
        (Targets::new(), BTreeMap::new(), Errors::default());
    for file in files {
        let is_for_gpu = |image: &&Image| matches!(image.format, Format::Amdgpu | Format::Cubin);
        let (code, rest): (Vec<_>, Vec<_>) = file.images.iter().partition(is_for_gpu);
        rest.iter().for_each(|image| *others.entry(image.format.name().into()).or_default() += 1);
        let read = |image: &Image, bytes: &[u8]| {
            finished(image.format, bytes, wanted).map_err(|error| image.blame(error))
        };
        let read = images::map(code.iter().copied(), &reader.workers, read)?;
        if read.iter().all(Option::is_none) {
            let message = format!("{} has no linked device code to check", file.path.display());
            let help =
                "a kernel's figures are final only after the device link; give the script to that";
            unfinished.push(
                Diagnostic::error(Code::BadInput, message).file(file.path.display()).help(help),
            );
        }
        for (image, read) in code.into_iter().zip(read) {
            let Some((parts, kernels)) = read else {
                *others.entry(format!("relocatable {}", image.format.name())).or_default() += 1;
                continue;
            };
            let target = targets.entry(&image.target).or_default();
            target.images.push((image, parts));
            target.owners.extend(kernels.iter().map(|_| image));
            target.kernels.extend(kernels);
        }
    }
    if targets.is_empty() {
        return Err(unfinished);
    }
    warnings.extend(unfinished.into_iter().map(as_warning));
    Ok((targets, others))
}

/// `None` for a relocatable image.
fn finished(
    format: Format,
    bytes: &[u8],
    wanted: &Wanted,
) -> gpuld_formats::Result<Option<(check::Image, Vec<map::Kernel>)>> {
    let file = Elf::parse(bytes)?;
    if !kernels::is_linked(&file) {
        return Ok(None);
    }
    let kernels = kernels::of_elf(format, &file)?.into_iter().filter_map(record).collect();
    Ok(Some((check::Image::read(&file, best_symbols(&file)?, wanted), kernels)))
}

/// The kernel as a link's budgets see it.
fn record(kernel: Kernel) -> Option<map::Kernel> {
    let granted = kernel.granted?;
    let figures = [
        ("registers", kernel.registers.unwrap_or(0).into()),
        ("stack", granted.stack.into()),
        ("shared", granted.shared),
    ];
    let resource = |(name, value)| map::Resource {
        name,
        value,
        declared: value,
        set_by: Vec::new(),
        note: None,
    };
    Some(map::Kernel {
        name: kernel.name,
        file: String::new(),
        resources: figures.map(resource).into(),
    })
}

impl Tally {
    fn add<'s>(
        &mut self,
        script: &Script,
        checker: &Checker<'s>,
        assertion: &Assertion<'s>,
        target: &Target,
    ) -> Result<()> {
        let is_per_image = target.images.iter().any(|(_, parts)| assertion.looks_at(parts));
        let images = if is_per_image { &target.images[..] } else { &target.images[..1] };
        let (mut absence, mut applies, mut culprits) = (None, false, BTreeSet::new());
        for (image, parts) in images {
            match checker.apply(assertion, parts) {
                Outcome::Holds => {}
                Outcome::Absent(reason) => {
                    absence.get_or_insert((image.target.clone(), reason));
                    continue;
                }
                Outcome::Error(reason) => {
                    let note = format!("in {}, {}", image.file.display(), image.describe());
                    return Err(script.error(reason.span, reason.message).note(note).into());
                }
                Outcome::Fails(reason, over) => {
                    let failure = self.failure.get_or_insert_with(|| Failure::new(script, &reason));
                    failure.images.extend(is_per_image.then(|| ImageOver {
                        file: image.file.to_string_lossy().into(),
                        image: image.index,
                        target: image.target.clone(),
                        notes: reason.notes,
                    }));
                    culprits.extend(over);
                }
            }
            applies = true;
        }
        self.absences.extend(absence.filter(|_| !applies));
        if let Some(failure) = &mut self.failure {
            failure.kernels.extend(
                culprits.into_iter().map(|(kernel, resource)| target.over(kernel, resource)),
            );
        }
        Ok(())
    }

    /// An assertion that applies nowhere is an error, as in a link. One that applies to only some
    /// targets is named in a warning.
    fn conclude(
        mut self,
        script: &Script,
        targets: usize,
        warnings: &mut Vec<Diagnostic>,
    ) -> Result<Option<Failure>> {
        if let Some((_, reason)) = self.absences.first() {
            let problem = script.error(reason.span, &reason.message);
            if self.absences.len() == targets {
                return Err(problem.into());
            }
            let names = Vec::from_iter(self.absences.iter().map(|(target, _)| target.as_str()));
            warnings.push(as_warning(
                problem.note(format!("it is not applied for {}", names.join(" "))),
            ));
        }
        if let Some(failure) = &mut self.failure {
            failure.kernels.sort_by_key(|kernel| (kernel.resource, Reverse(kernel.value)));
        }
        Ok(self.failure)
    }
}

impl Target<'_> {
    fn over(&self, kernel: usize, resource: &'static str) -> KernelOver {
        let (map::Kernel { name, resources, .. }, image) =
            (&self.kernels[kernel], self.owners[kernel]);
        KernelOver {
            resource,
            value: resources.iter().find(|need| need.name == resource).map_or(0, |need| need.value),
            name: name.clone(),
            demangled: demangle(name.as_bytes()),
            target: image.target.clone(),
            file: image.file.to_string_lossy().into(),
            image: image.index,
        }
    }
}

impl Failure {
    fn new(script: &Script, reason: &Reason) -> Self {
        let (name, line) = script.line(reason.span);
        let (script, message) = (name.to_string_lossy().into(), reason.message.clone());
        Self { script, line, message, kernels: Vec::new(), images: Vec::new() }
    }
}

/// What would pass without anyone having looked.
fn unchecked_parts(script: &Script, wanted: &Wanted, targets: &Targets) -> Vec<Diagnostic> {
    let images = || targets.values().flat_map(|target| &target.images);
    let is_missing = |name: &&&[u8]| !images().any(|(_, parts)| parts.has_section(name));
    let missing = BTreeSet::from_iter(wanted.sections.iter().filter(is_missing));
    let missing = missing
        .into_iter()
        .map(|name| format!("no image has the section {}, so its size counts as 0", shown(name)));
    let has_regions =
        script.sections().any(|rule| rule.region.is_some() || rule.load_region.is_some());
    let rules = [
        (has_regions, "whether sections fit their memory regions"),
        (!script.no_cross_references.is_empty(), "NOCROSSREFS"),
    ];
    let rules = rules.into_iter().filter(|&(is_used, _)| is_used);
    let rules = rules.map(|(_, what)| format!("only a link checks {what}"));
    missing.chain(rules).map(|message| Diagnostic::warning(Code::Script, message)).collect()
}

fn as_warning(mut diagnostic: Diagnostic) -> Diagnostic {
    diagnostic.severity = Severity::Warning;
    diagnostic
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.failures.iter().try_for_each(|failure| self.write_failure(f, failure))?;
        let assertions = count(self.assertions, "assertion");
        match self.failures.len() {
            0 => write!(f, "passed: {assertions}")?,
            failed => write!(f, "failed: {failed} of {assertions}")?,
        }
        let (kernels, images) = (count(self.kernels, "kernel"), count(self.images, "image"));
        writeln!(f, ", on {kernels} in {images} for {}", self.targets.join(" "))?;
        if !self.not_checked.is_empty() {
            let kinds = self.not_checked.iter().map(|(kind, number)| format!("{number} {kind}"));
            writeln!(f, "images that have no final figures: {}", Vec::from_iter(kinds).join(", "))?;
        }
        Ok(())
    }
}

impl Verdict {
    fn write_failure(&self, f: &mut fmt::Formatter, failure: &Failure) -> fmt::Result {
        let place = |file, image| text::image(self.has_several_files.then_some(file), image);
        writeln!(f, "{}:{}: {}", plain(&failure.script), failure.line, plain(&failure.message))?;
        for ImageOver { file, image, target, notes } in &failure.images {
            let notes = String::from_iter(notes.iter().map(|note| format!("; {}", plain(note))));
            writeln!(f, "  image {} for {target}{notes}", place(file.as_str(), *image))?;
        }
        let rows = failure.kernels.iter().map(|kernel| {
            let is_unknown = (kernel.resource, kernel.value) == ("stack", u32::MAX.into());
            let value = if is_unknown { "unknown".into() } else { kernel.value.to_string() };
            let (image, name) = (place(&kernel.file, kernel.image), plain(&kernel.demangled));
            vec![kernel.resource.into(), value, kernel.target.clone(), image, name]
        });
        if !failure.kernels.is_empty() {
            write!(f, "{}", Table::new(["resource", "needs", "target", "image", "kernel"], rows))?;
        }
        writeln!(f)
    }
}
