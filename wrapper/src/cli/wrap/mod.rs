//! `gpuld wrap`: links the device code of a host link's inputs, and adds its registration to that link.

mod compiler_options;
mod device;
mod host_linker;
use crate::sys::old_output;
mod options;

use super::{Invocation, args, console};
use crate::driver::side_files::dependency_rule;
use crate::offload::hostlink::{line::HostLine, search};
use crate::offload::{self, Container, Host, HostInputs, Object, Plan, Target};
use crate::sys::process::Scratch;
use crate::sys::{Disk, write_file};
use gpuld_formats::bundle;
use gpuld_linker::base::path::joined;
use gpuld_linker::base::workers::Workers;
use gpuld_linker::{Code, Diagnostic, Result};
use host_linker::HostLinker;
pub use options::Options;
use std::ffi::OsStr;
use std::mem::ManuallyDrop;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

/// One run of the command, as far as it is known before any device code is looked at.
struct Wrap<'a> {
    options: Options,
    line: HostLine,
    linker: HostLinker,
    inputs: HostInputs<'a>,
    disk: &'a Disk,
}

pub fn run(invocation: Invocation) -> Result<()> {
    // The process is about to end, which frees the inputs faster than we could.
    let disk: &Disk = &ManuallyDrop::new(Disk::default());
    let (own, host) =
        options::partition(crate::flags::args::expand_response_files(invocation.args, disk)?);
    let Some(options) = args::parse::<Options>(own, disk)? else { return Ok(()) };
    // With a host linker named, a build system is asking which one it is.
    if options.linker_path.is_none() && host.iter().any(|word| word == "--version") {
        return console::print(format!("gpuld {}\n", env!("CARGO_PKG_VERSION")));
    }
    let mut threads = None;
    let tokens = crate::sys::jobs::claim(&mut threads);
    let workers = Workers::new(threads);
    let wrap = Wrap::new(options, HostLine::parse(host), disk, &workers)?;
    let plan_options = wrap.plan_options();
    let plan = Plan::new(&wrap.inputs, &plan_options, disk, &workers)?;
    console::report(&plan.warnings);
    let links = device::prepare(&wrap, &plan)?;
    if wrap.options.dry_run {
        wrap.show_steps(&plan, &links);
        return Ok(());
    }
    let images = device::link_all(&wrap, &plan, links, threads)?;
    // The host linker may have a use for them.
    drop(tokens);
    let containers = match &wrap.options.override_image[..] {
        [] => plan.containers(&images.iter().map(|image| &**image).collect::<Vec<_>>())?,
        given => given.iter().map(|word| wrap.ready_made(word)).collect::<Result<_>>()?,
    };
    wrap.finish(&plan, containers)?;
    wrap.write_dependencies()
}

/// Reads a command line, and each of `files` as a host linker's script.
#[cfg(fuzzing)]
pub fn parse_only(
    words: Vec<std::ffi::OsString>,
    files: &super::fuzzing::Files,
    disk: &Disk,
) -> Result<()> {
    let scripts = files.iter().map(|(_, text)| offload::hostlink::script::HostScript::parse(text));
    let (own, host) = options::partition(crate::flags::args::expand_response_files(words, disk)?);
    std::hint::black_box((Vec::from_iter(scripts), HostLine::parse(host)));
    let Some(options) = args::parse::<Options>(own, disk)? else { return Ok(()) };
    options.check()?;
    compiler_options::CompilerOptions::new(&options, Target::Nvptx(None)).map(drop)
}

impl<'a> Wrap<'a> {
    fn new(options: Options, line: HostLine, disk: &'a Disk, workers: &Workers) -> Result<Self> {
        options.check()?;
        let runs_linker = !options.emit_object && !options.emit_fatbin_only;
        if line.items.is_empty() && (!runs_linker || options.linker_path.is_none()) {
            return Err(usage("no input files", "gpuld wrap --help shows an example"));
        }
        if line.relocatable && options.emit_object {
            let help = "run the relocatable link through gpuld wrap, which seals its output";
            return Err(usage("--emit-object cannot be used with -r", help));
        }
        let linker = match &options.linker_path {
            Some(path) if !options.emit_fatbin_only => HostLinker::at(path)?,
            None if runs_linker => HostLinker::at(Path::new("ld"))?,
            _ => HostLinker::unknown(),
        };
        let host = options.host_triple.as_deref().and_then(Host::from_triple);
        let searcher = search::Linker {
            family: linker.family,
            default_folders: &|| linker.default_folders(),
            real_path: &|path| path.canonicalize().ok(),
        };
        let inputs = search::open_inputs(&line, &searcher, host, disk, workers)?;
        Ok(Self { options, line, linker, inputs, disk })
    }

    fn plan_options(&self) -> offload::Options {
        let Self { options, line, .. } = self;
        let compression = || {
            let usual = super::containers::bundle::compression_from_environment(
                bundle::Compression::default(),
            );
            bundle::Compression { level: options.compression_level.unwrap_or(usual.level), ..usual }
        };
        offload::Options {
            host: options.host_triple.as_deref().and_then(Host::from_triple),
            requested: options
                .should_extract
                .iter()
                .filter_map(|it| Target::from_arch(it))
                .collect(),
            relocatable: line.relocatable,
            collects_garbage: line.gc_sections || options.emit_object,
            skips_device_links: !options.override_image.is_empty(),
            pin: options.pin.clone(),
            compression: options.compress.then(compression),
        }
    }

    fn ready_made(&self, word: &OsStr) -> Result<Container<'a>> {
        let mut parts = word.as_bytes().splitn(2, |&byte| byte == b'=');
        let (Some(language), Some(path)) = (parts.next(), parts.next()) else {
            return Err(usage("--override-image lacks a language", "write it as hip=FILE"));
        };
        let path = Path::new(OsStr::from_bytes(path));
        let container = Container::ready_made(language, self.disk.open(path)?);
        Ok(container.map_err(|error| Diagnostic::bad_input(path.display(), error))?)
    }

    /// Makes the output that was asked for.
    fn finish(&self, plan: &Plan, containers: Vec<Container>) -> Result<()> {
        let output = &self.line.output;
        for container in &containers {
            self.save(container.extension(), &container.contents().slices())?;
        }
        if self.options.emit_fatbin_only {
            return match &containers[..] {
                [only] => write_file(output, &only.contents().slices()),
                [] => Err(usage("no input holds device code", "compile with --offload-new-driver")),
                _ => Err(usage(
                    "the inputs are in several languages",
                    "a fat binary serves one runtime",
                )),
            };
        }
        if self.options.emit_object {
            return write_file(output, &plan.object(containers)?.contents.slices());
        }
        let is_needed = !containers.is_empty() || !self.options.pin.is_empty();
        self.link_program(plan, is_needed.then(|| plan.object(containers)).transpose()?)
    }

    fn link_program(&self, plan: &Plan, object: Option<Object>) -> Result<()> {
        let scratch = object.as_ref().map(|_| Scratch::new()).transpose()?;
        let mut added = Vec::new();
        if let Some((object, scratch)) = object.zip(scratch.as_ref()) {
            added = self.linker.options_for(plan, &object, &self.options.pin)?;
            let parts = object.contents.slices();
            let saved = self.save(REGISTRATION, &parts)?;
            added.push(saved.map_or_else(|| scratch.write(REGISTRATION, &parts), Ok)?.into());
        }
        let link = self.linker.program_link(&self.line, &added);
        if self.options.wrapper_verbose {
            link.show();
        }
        let output = &self.line.output;
        old_output::protect(output, &self.inputs.files, || {
            link.run()?;
            if !output.is_file() {
                return Ok(());
            }
            // Its own owner, since the output is no dependency.
            let disk = Disk::default();
            let linked = disk.open(output)?;
            plan.check_host_link(linked)?;
            let Some(seal) = plan.seal else { return Ok(()) };
            let sealed = offload::seal(linked, seal)
                .map_err(|error| Diagnostic::bad_input(output.display(), error))?;
            write_file(output, &sealed.slices())
        })
    }

    fn show_steps(&self, plan: &Plan, links: &[device::Link]) {
        links.iter().for_each(|link| link.show(self));
        if !self.options.emit_object && !self.options.emit_fatbin_only {
            let is_needed = !plan.jobs.is_empty() || !self.options.pin.is_empty();
            let added = Vec::from_iter(is_needed.then(|| self.saved_name(REGISTRATION).into()));
            self.linker.program_link(&self.line, &added).show();
        }
    }

    /// The output's name without its folder, a dot, and `ending`.
    fn saved_name(&self, ending: &str) -> PathBuf {
        joined(self.line.output.file_name().unwrap_or_default(), format!(".{ending}")).into()
    }

    /// Writes an intermediate result under `--save-temps`, and returns where.
    fn save(&self, ending: &str, parts: &[&[u8]]) -> Result<Option<PathBuf>> {
        let path = self.options.save_temps.then(|| self.saved_name(ending));
        path.map(|path| write_file(&path, parts).map(|()| path)).transpose()
    }

    fn write_dependencies(&self) -> Result<()> {
        let Some(path) = &self.options.dependency_file else { return Ok(()) };
        self.line.side_files.iter().try_for_each(|file| self.disk.open(file).map(drop))?;
        write_file(path, &[&dependency_rule(&self.line.output, &self.disk.paths())])
    }
}

const REGISTRATION: &str = "registration.o";

fn usage(message: &str, help: &str) -> gpuld_linker::Errors {
    Diagnostic::error(Code::Usage, message).help(help).into()
}
