//! Everything that is known before the device links run, and what is made of their results.

use super::across::clang::{self, Waiting};
use super::emit::{self, Object};
use super::explain;
use super::hostlink::check::check;
use super::hostlink::members::{Family, HostInputs};
use super::jobs::{Job, jobs};
use super::pack::{Compression, Container};
use super::register::fatbin::{Fatbin, Runtime};
use super::register::library_tables::{self, Libraries};
use super::register::program::{Program, Section, Symbol};
use super::register::{openmp, pin};
use super::scan::entry_symbols;
use super::survey::{Arena, Survey};
use super::target::{Host, Language, Target};
use gpuld_formats::bundle;
use gpuld_linker::base::workers::Workers;
use gpuld_linker::{Code, Diagnostic, Errors, Result};
use std::cell::LazyCell;
use std::collections::BTreeSet;
use std::ffi::OsString;

/// The registration object comes first in the host link, so this makes a pinned section start a page.
const PIN_ALIGN: u64 = 4096;
/// Large payloads start here, above all that the host's code can reach.
const FAR_ADDRESS: u64 = 1 << 31;
/// The largest page of any host.
const PAGE: u64 = 64 << 10;

#[derive(Default)]
pub struct Options {
    /// Used if no input tells.
    pub host: Option<Host>,
    /// Targets to link even if only archive members have code for them.
    pub requested: Vec<Target>,
    /// The host link is `-r`, and its output will be [sealed](super::seal()).
    pub relocatable: bool,
    /// The host link may be one with `--gc-sections`.
    pub collects_garbage: bool,
    /// The caller has containers of its own.
    pub skips_device_links: bool,
    /// The output is a shared library of this name, whose device code waits for the program's link.
    pub waits_as: Option<String>,
    /// Host sections to page-lock.
    pub pin: Vec<String>,
    pub pins_on_call: bool,
    pub compression: Option<Compression>,
}

pub struct Plan<'a> {
    pub jobs: Vec<Job<'a>>,
    pub host: Option<Host>,
    /// What makes the tables of a relocatable link its own.
    pub seal: Option<u64>,
    pub inputs: &'a HostInputs<'a>,
    options: &'a Options,
    survey: Survey<'a>,
    waiting: &'a Waiting<'a>,
    arena: &'a Arena,
    /// For each file with a table, the symbols by which the registration object keeps its entries alive.
    roots: Vec<Vec<&'a [u8]>>,
    pinned: Vec<Section>,
}

impl<'a> Plan<'a> {
    pub fn new(
        inputs: &'a HostInputs<'a>,
        waiting: &'a Waiting<'a>,
        options: &'a Options,
        arena: &'a Arena,
        workers: &Workers,
        warnings: &mut Vec<Diagnostic>,
    ) -> Result<Self> {
        let mut survey = Survey::of(inputs, arena, workers)?;
        waiting.add_to(&mut survey.carriers, warnings)?;
        let carriers = if options.skips_device_links { &[] } else { &survey.carriers[..] };
        let jobs = jobs(carriers, &options.requested)?;
        warnings.extend(survey.warnings.drain(..).chain(jobs.iter().filter_map(explain::left_out)));
        warnings.extend(waiting.warnings.iter().cloned());
        let owners = survey.table_owners.iter().filter(|_| options.collects_garbage);
        let roots = owners.map(|file| entry_symbols(file)).collect::<Result<_>>()?;
        let pinned = pin::sections(&options.pin, PIN_ALIGN, &inputs.files, warnings)?;
        let seal = options.relocatable.then(|| survey.fingerprint()).flatten();
        let host = survey.host.or(options.host);
        Ok(Self { jobs, host, seal, inputs, options, survey, waiting, arena, roots, pinned })
    }

    /// Adds what the wrapper knows to the errors of a failed job.
    pub fn explain(&self, job: &Job, errors: Errors) -> Errors {
        explain::failure(job, errors, &self.inputs.files, &self.survey.unreadable)
    }

    /// Fails if the host linker's `output` has a file whose device code is in no device link.
    pub fn check_host_link(&self, output: &[u8]) -> Result<()> {
        if self.options.skips_device_links {
            return Ok(());
        }
        let taken = LazyCell::new(|| Vec::from_iter(self.jobs.iter().flat_map(Job::taken)));
        check(output, &self.survey.expected, |member| {
            let images = taken
                .iter()
                .filter(|(image, _)| (&image.path, image.member) == (&member.path, member.member));
            images.map(|&(_, is_taken)| is_taken).reduce(|all, next| all && next) == Some(true)
        })
    }

    /// The container of each language, given the result of each job.
    pub fn containers(&'a self, images: &[&'a [u8]]) -> Result<Vec<Container<'a>>> {
        let compression = self.options.compression.map(|Compression { version, level }| {
            let usual = || if self.survey.is_from_llvm_19() { 2 } else { 3 };
            bundle::Compression { version: version.unwrap_or_else(usual), level }
        });
        let languages: BTreeSet<_> = self.jobs.iter().flat_map(|job| &job.languages).collect();
        let pack = |&language: &Language| {
            let linked = self.jobs.iter().zip(images.iter().copied());
            let linked = linked.filter(|(job, _)| job.languages.contains(&language));
            Container::pack(language, linked, compression)
        };
        languages.into_iter().map(pack).collect()
    }

    /// The registration object for these containers.
    pub fn object(&self, containers: Vec<Container<'a>>) -> Result<Object<'a>> {
        let mut program = Program { roots: self.roots.concat(), ..Program::default() };
        self.register(&mut program, containers)?;
        if let Some(name) = self.options.waits_as.as_ref().filter(|_| !self.jobs.is_empty()) {
            let unlinked = clang::pack(&self.survey.carriers, &self.jobs, self.arena)?;
            library_tables::offer(
                &mut program,
                unlinked.code,
                name,
                unlinked.digest,
                &self.survey.tables,
            );
        }
        let runtimes = self.pinning_runtimes();
        let pinning =
            pin::pin_all(&mut program, &self.pinned, &runtimes, self.options.pins_on_call);
        if !pinning.is_empty() {
            program.constructor("pin", pinning);
        }
        let host = self.host.ok_or_else(|| {
            Diagnostic::error(Code::Unsupported, "the host is neither x86-64 nor AArch64")
                .help("if no input is a host object, name the host with --host-triple")
                .unknown()
        })?;
        emit::write(program, host)
    }

    fn register(&self, program: &mut Program<'a>, containers: Vec<Container<'a>>) -> Result<()> {
        let Self { survey, seal, .. } = self;
        let libraries = Libraries::new(program, &self.waiting.libraries);
        let (mut registration, mut at_exit) = (Vec::new(), Vec::new());
        for Container { language, contents, images } in containers {
            let runtime = match language {
                Language::OpenMp => {
                    openmp::register(program, contents, &images, survey.openmp_table()?, *seal);
                    continue;
                }
                Language::Cuda => Runtime::Cuda,
                Language::Hip => Runtime::Hip,
            };
            let fatbin = Fatbin::embed(program, runtime, contents, None);
            let mut entries =
                Vec::from_iter(libraries.iter().flat_map(|them| them.entries(program, &fatbin)));
            for table in survey.tables_of(language) {
                let bounds = table.bounds(program, *seal).each_ref().map(Symbol::address);
                entries.extend(fatbin.register_table(table, bounds));
            }
            registration.extend(fatbin.register(entries));
            at_exit.push(fatbin.unregister_at_exit(program));
        }
        if let Some(libraries) = libraries {
            registration = vec![libraries.once(program, registration)];
        }
        // A library may have had the registration done, but only now is the exit handler sure to run
        // before the runtime's own.
        if !registration.is_empty() {
            program.constructor("register", [registration, at_exit].concat());
        }
        Ok(())
    }

    /// The host linker's options for what the registration object cannot ask of it by itself.
    pub fn host_options(&self, object: &Object) -> Result<Vec<OsString>> {
        let (family, mut options) = (self.inputs.family, Vec::new());
        // Nothing else can keep a table whose entries have no global symbols.
        if self.roots.iter().any(Vec::is_empty) && family == Family::Lld {
            options.extend(["-z".into(), "nostart-stop-gc".into()]);
        }
        // They do not read dependencies, and so do not see what those ask of the program.
        if self.waiting.has_dependency && matches!(family, Family::Lld | Family::Mold) {
            options.push(format!("--export-dynamic-symbol={}", library_tables::ANY_PROGRAM).into());
        }
        if family == Family::Mold || self.host == Some(Host::Aarch64) {
            let mut address = FAR_ADDRESS;
            for (name, size) in &object.large_sections {
                options.push(format!("--section-start={name}={address:#x}").into());
                address += size.next_multiple_of(PAGE);
            }
        }
        for section in self.options.pin.iter().filter(|name| !pin::has_bounds(name)) {
            let [start, size] = pin::measures(section);
            if family == Family::Lld {
                options.push(format!("--defsym={start}=ADDR({section})").into());
                options.push(format!("--defsym={size}=SIZEOF({section})").into());
            } else if family == Family::Mold {
                let message = format!("mold cannot tell where the section '{section}' is");
                let error = Diagnostic::error(Code::Unsupported, message);
                return Err(error.help("name the pinned section like a C identifier").into());
            }
        }
        Ok(options)
    }

    /// The runtimes of the GPUs in the link. With none, the program may still have either.
    fn pinning_runtimes(&self) -> Vec<Runtime> {
        let has = |platform| self.jobs.iter().any(|job| job.target.vendor() == platform);
        match (has(Target::Nvptx(None)), has(Target::Amdgpu(None))) {
            (true, false) => vec![Runtime::Cuda],
            (false, true) => vec![Runtime::Hip],
            _ => vec![Runtime::Cuda, Runtime::Hip],
        }
    }
}
