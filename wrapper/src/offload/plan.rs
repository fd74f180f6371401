//! Everything that is known before the device links run, and what is made of their results.

use super::emit::{self, Object};
use super::explain;
use super::hostlink::check::{self, Expected};
use super::hostlink::members::Family;
use super::hostlink::members::HostInputs;
use super::jobs::{Carrier, Job, jobs};
use super::pack::{self, Container, Linked};
use super::register::fatbin::{self, Runtime};
use super::register::program::{Program, Section};
use super::register::table::Table;
use super::register::{openmp, pin};
use super::scan::{self, Contents};
use super::target::{Host, Language, Target};
use elsa::sync::FrozenVec;
use gpuld_formats::bundle;
use gpuld_formats::offload_binary::OffloadKind;
use gpuld_linker::base::workers::Workers;
use gpuld_linker::input::InputFile;
use gpuld_linker::{Code, Diagnostic, Errors, Result};
use std::cell::LazyCell;
use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::num::NonZeroUsize;
use twox_hash::XxHash3_64;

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
    /// Host sections to page-lock.
    pub pin: Vec<String>,
    /// How to compress HIP's bundle. With any value, CUDA's cubins are compressed too.
    pub compression: Option<bundle::Compression>,
}

pub struct Plan<'a> {
    pub jobs: Vec<Job<'a>>,
    pub host: Option<Host>,
    /// What makes the tables of a relocatable link its own.
    pub seal: Option<u64>,
    /// Some table has no global symbol by which the registration object could keep it alive.
    has_nameless_table: bool,
    pub inputs: &'a HostInputs<'a>,
    options: &'a Options,
    tables: BTreeSet<Table>,
    /// The tables of the files with OpenMP code, each with one such file.
    openmp_tables: BTreeMap<Table, &'a InputFile<'a>>,
    roots: Vec<&'a [u8]>,
    pinned: Vec<Section>,
    /// Problems of members that the host link leaves alone. They matter only if a device link fails.
    unreadable: Errors,
    /// Each input, and what the host linker should do with it.
    expected: Vec<(&'a InputFile<'a>, Expected)>,
}

impl<'a> Plan<'a> {
    /// `arena` keeps the few images that cannot be borrowed from `inputs`.
    pub fn new(
        inputs: &'a HostInputs<'a>,
        options: &'a Options,
        arena: &'a FrozenVec<Vec<u8>>,
        workers: &Workers,
        warnings: &mut Vec<Diagnostic>,
    ) -> Result<Self> {
        let mut plan = Self::empty(inputs, options);
        let carriers = plan.read_inputs(arena, workers, warnings)?;
        plan.host = plan.host.or(options.host);
        if !options.skips_device_links {
            plan.jobs = jobs(&carriers, &options.requested)?;
        }
        warnings.extend(plan.jobs.iter().filter_map(explain::left_out));
        plan.seal = (options.relocatable && carriers.iter().any(|it| it.is_taken))
            .then(|| fingerprint(&carriers));
        for name in BTreeSet::from_iter(&options.pin) {
            plan.pinned.push(pin::section(name, PIN_ALIGN, &inputs.files, warnings)?);
        }
        Ok(plan)
    }

    fn empty(inputs: &'a HostInputs<'a>, options: &'a Options) -> Self {
        Self {
            jobs: Vec::new(),
            host: None,
            seal: None,
            has_nameless_table: false,
            inputs,
            options,
            tables: BTreeSet::new(),
            openmp_tables: BTreeMap::new(),
            roots: Vec::new(),
            pinned: Vec::new(),
            unreadable: Errors::default(),
            expected: Vec::new(),
        }
    }

    fn read_inputs(
        &mut self,
        arena: &'a FrozenVec<Vec<u8>>,
        workers: &Workers,
        warnings: &mut Vec<Diagnostic>,
    ) -> Result<Vec<Carrier<'a, 'a>>> {
        let files = &self.inputs.files;
        let scanned =
            workers.map(files, |file| file.blame(scan::scan(file, &|copy| arena.push_get(copy))));
        // Most links have no device code in archives, and need not read a single host symbol.
        let is_plain = |it: &Contents| it.images.is_empty() && it.tables.is_empty();
        let is_open_question = |(file, contents): (&InputFile, &Result<Contents>)| {
            file.on_demand && !contents.as_ref().is_ok_and(is_plain)
        };
        let taken = match files.iter().zip(&scanned).any(is_open_question) {
            true => self.inputs.taken(workers),
            false => files.iter().map(|file| !file.on_demand).collect(),
        };

        let mut errors = Errors::default();
        let mut carriers = Vec::new();
        for ((file, contents), is_taken) in files.iter().zip(scanned).zip(taken) {
            let expected = match &contents {
                _ if is_taken => Expected::Taken,
                Ok(contents) if is_plain(contents) => Expected::Irrelevant,
                _ => Expected::LeftOut,
            };
            self.expected.push((file, expected));
            let images = contents.and_then(|contents| {
                if is_taken {
                    self.note_taken(file, &contents, warnings)?;
                }
                contents.usable_images(file)
            });
            let errors = if is_taken { &mut errors } else { &mut self.unreadable };
            let images = errors.keep(images).filter(|images| !images.is_empty());
            carriers.extend(images.map(|images| Carrier { file, is_taken, images }));
        }
        errors.check().map(|()| carriers)
    }

    fn note_taken(
        &mut self,
        file: &'a InputFile<'a>,
        contents: &Contents,
        warnings: &mut Vec<Diagnostic>,
    ) -> Result<()> {
        self.host = self.host.or(contents.host);
        let has_openmp = contents.images.iter().any(|it| it.offload_kind == OffloadKind::OpenMp);
        for &table in &contents.tables {
            self.tables.insert(table);
            if has_openmp {
                self.openmp_tables.entry(table).or_insert(file);
            }
        }
        if self.options.collects_garbage && !contents.tables.is_empty() {
            let entries = scan::entry_symbols(file)?;
            self.has_nameless_table |= entries.is_empty();
            self.roots.extend(entries);
        }
        if contents.has_unusable_entry {
            let message = format!("{file}: its managed variables cannot be registered");
            let warning = Diagnostic::warning(Code::Unsupported, message).file(file);
            warnings.push(warning.help(
                "clang 19's new driver does not record them; use clang 22 or --no-offload-new-driver",
            ));
        }
        Ok(())
    }

    /// Adds what the wrapper knows to the errors of a failed job.
    pub fn explain(&self, job: &Job, errors: Errors) -> Errors {
        explain::failure(job, errors, &self.inputs.files, &self.unreadable)
    }

    /// For the objects of a link whose device is the host. That link sees the host's libraries, and
    /// would quietly take from them the host's copy of a device function or variable.
    pub fn check_self_contained(&self, objects: &[InputFile]) -> Result<()> {
        explain::uses_of_other_links(objects, &self.inputs.files).check()
    }

    /// Fails if the host linker's `output` has a file whose device code is in no device link.
    pub fn check_host_link(&self, output: &[u8]) -> Result<()> {
        if self.options.skips_device_links {
            return Ok(());
        }
        // Every image of every job, and whether the job takes it.
        let taken = LazyCell::new(|| {
            let taken = |job: &Job<'a>| {
                HostInputs { files: job.files.clone(), ..HostInputs::default() }
                    .taken(&Workers::new(Some(NonZeroUsize::MIN)))
            };
            Vec::from_iter(self.jobs.iter().flat_map(|job| job.files.iter().zip(taken(job))))
        });
        check::check(output, &self.expected, |member| {
            let images = taken
                .iter()
                .filter(|(image, _)| (&image.path, image.member) == (&member.path, member.member));
            images.map(|&(_, is_taken)| is_taken).reduce(|all, next| all && next) == Some(true)
        })
    }

    /// The container of each language, given the result of each job.
    pub fn containers(&'a self, images: &[&'a [u8]]) -> Result<Vec<Container<'a>>> {
        let languages: BTreeSet<_> = self.jobs.iter().flat_map(|job| &job.languages).collect();
        let pack = |&language: &Language| {
            let linked = self.jobs.iter().zip(images.iter().copied());
            let linked: Vec<_> = linked.filter(|it| it.0.languages.contains(&language)).collect();
            self.pack(language, &linked)
        };
        languages.into_iter().map(pack).collect()
    }

    fn pack(&self, language: Language, linked: &[Linked<'a>]) -> Result<Container<'a>> {
        match language {
            Language::OpenMp => Ok(Container::OpenMp(pack::offload_binaries(linked))),
            Language::Cuda => {
                let cubins = linked.iter().filter_map(|&(job, cubin)| match job.target {
                    Target::Nvptx(arch) => Some((arch?, cubin)),
                    _ => None,
                });
                let style = pack::FatbinStyle {
                    is_compressed: self.options.compression.is_some(),
                    is_debug: false,
                };
                pack::fatbin(cubins, style).map(Container::Cuda)
            }
            Language::Hip => pack::bundle(linked, self.options.compression).map(Container::Hip),
        }
    }

    /// The registration object for these containers.
    pub fn object<'c>(&self, containers: Vec<Container<'c>>) -> Result<Object<'c>>
    where
        'a: 'c,
    {
        let mut program = Program { roots: self.roots.clone(), ..Program::default() };
        for container in containers {
            self.register(&mut program, container)?;
        }
        if !self.pinned.is_empty() {
            let runtimes = self.pinning_runtimes();
            let steps =
                self.pinned.iter().map(|it| pin::pin(&mut program, it, &runtimes)).collect();
            program.constructor("pin", steps);
        }
        let host = self.host.ok_or_else(|| {
            Diagnostic::error(Code::Unsupported, "the host is neither x86-64 nor AArch64")
                .help("if no input is a host object, name the host with --host-triple")
        })?;
        emit::write(program, host)
    }

    /// The host linker's options for what the registration object cannot ask of it by itself.
    pub fn host_options(&self, object: &Object) -> Result<Vec<OsString>> {
        let (family, mut options) = (self.inputs.family, Vec::new());
        if self.has_nameless_table && family == Family::Lld {
            options.extend(["-z".into(), "nostart-stop-gc".into()]);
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
                let error = Diagnostic::error(
                    Code::Unsupported,
                    format!("mold cannot tell where the section '{section}' is"),
                );
                return Err(error.help("name the pinned section like a C identifier").into());
            }
        }
        Ok(options)
    }

    fn register<'c>(&self, program: &mut Program<'c>, container: Container<'c>) -> Result<()> {
        let (runtime, language, contents) = match container {
            Container::Cuda(contents) => (Runtime::Cuda, Language::Cuda, contents),
            Container::Hip(contents) => (Runtime::Hip, Language::Hip, contents),
            Container::OpenMp(binaries) => {
                openmp::register(program, binaries, self.openmp_table()?, self.seal);
                return Ok(());
            }
        };
        fatbin::register(program, runtime, contents, &self.tables_of(language), self.seal);
        Ok(())
    }

    /// The tables that may have entries of a language. With none, an empty one stands in.
    fn tables_of(&self, language: Language) -> Vec<Table> {
        let mut tables = vec![Table::Separate(language), Table::Shared];
        tables.retain(|table| self.tables.contains(table));
        if tables.is_empty() { vec![Table::Shared] } else { tables }
    }

    /// libomptarget reads the table itself, and takes only one.
    fn openmp_table(&self) -> Result<Table> {
        let user_of = |table| self.openmp_tables.get(&table);
        if let (Some(old), Some(new)) =
            (user_of(Table::Separate(Language::OpenMp)), user_of(Table::Shared))
        {
            let message = "OpenMP objects of two clang versions cannot be registered together";
            let error = Diagnostic::error(Code::Unsupported, message)
                .note(format!("{old} has the entry layout of clang 19 and older"))
                .note(format!("{new} has the newer one"));
            return Err(error.help("compile all of them with one version").into());
        }
        Ok(self.tables_of(Language::OpenMp)[0])
    }

    /// The runtimes of the GPUs in the link. With none, the program may still have either.
    fn pinning_runtimes(&self) -> Vec<Runtime> {
        let has = |platform| self.jobs.iter().any(|job| job.target.platform() == platform);
        match (has(Target::Nvptx(None)), has(Target::Amdgpu(None))) {
            (true, false) => vec![Runtime::Cuda],
            (false, true) => vec![Runtime::Hip],
            _ => vec![Runtime::Cuda, Runtime::Hip],
        }
    }
}

/// Differs between any two relocatable links that can meet in one program.
fn fingerprint(carriers: &[Carrier]) -> u64 {
    let taken = carriers.iter().filter(|carrier| carrier.is_taken);
    taken.fold(0, |seed, carrier| XxHash3_64::oneshot_with_seed(seed, carrier.file.bytes))
}
