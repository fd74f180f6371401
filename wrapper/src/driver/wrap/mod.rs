//! Links the device code of a host link's inputs, and adds its registration to that link.

mod device;
mod request;

pub use request::Request;

use super::host_tools::HostLinker;
use super::targets::{Environment, Linked, Report};
use crate::offload::hostlink::command::Command;
use crate::offload::hostlink::search;
use crate::offload::{self, Container, Plan};
use device::DeviceLinks;
use gpuld_linker::base::path::os_str;
use gpuld_linker::base::workers::Workers;
use gpuld_linker::{Diagnostic, Result};
use request::usage;
use std::ffi::OsStr;
use std::path::Path;

const REGISTRATION: &str = "registration.o";

pub fn wrap(request: &Request, environment: Environment) -> Report {
    Report::of(|warnings| {
        let (Request { options, line, .. }, Environment { files, toolchain, .. }) =
            (request, environment);
        request.check()?;
        let linker = &*toolchain.host_linker(request.linker_name(), options.wrapper_verbose)?;
        let mut threads = request.link.options.threads;
        let tokens = toolchain.claim_threads(&mut threads);
        let (workers, settings, arena) =
            (Workers::new(threads), request.settings(), Default::default());

        let folders = || linker.default_folders();
        let mut inputs =
            search::open_inputs(line, linker.family(), &folders, settings.host, files, &workers)?;
        inputs.files.extend(request.objects.iter().cloned());
        let plan = &Plan::new(&inputs, &settings, &arena, &workers, warnings)?;
        let images = DeviceLinks { request, environment, linker, plan }.run(threads, warnings)?;
        // The host linker may have a use for them.
        drop(tokens);

        let host = HostStep { request, environment, linker, plan };
        if options.dry_run {
            host.show();
            return Ok(());
        }
        host.finish(match &options.override_image[..] {
            [] => plan.containers(&Vec::from_iter(images.iter().map(Linked::bytes)))?,
            given => given.iter().map(|word| host.ready_made(word)).collect::<Result<_>>()?,
        })
    })
}

/// What follows the device links.
struct HostStep<'a> {
    request: &'a Request<'a>,
    environment: Environment<'a>,
    linker: &'a dyn HostLinker,
    plan: &'a Plan<'a>,
}

impl<'a> HostStep<'a> {
    fn ready_made(&self, word: &OsStr) -> Result<Container<'a>> {
        let mut parts = word.as_encoded_bytes().splitn(2, |&byte| byte == b'=');
        let (Some(language), Some(path)) = (parts.next(), parts.next()) else {
            return usage("--override-image lacks a language", "write it as hip=FILE");
        };
        let path = Path::new(os_str(path));
        let container = Container::ready_made(language, self.environment.files.open(path)?);
        Ok(container.map_err(|error| Diagnostic::bad_input(path.display(), error))?)
    }

    /// Makes the output that was asked for.
    fn finish(&self, containers: Vec<Container<'a>>) -> Result<()> {
        let (Request { options, line, .. }, deliver) = (self.request, self.environment.deliver);
        for container in &containers {
            self.request.save(container.extension(), &container.contents.slices(), deliver)?;
        }
        match &containers[..] {
            _ if options.emit_object => {
                deliver(&line.output, &self.plan.object(containers)?.contents.slices())
            }
            _ if !options.emit_fatbin_only => self.link_program(containers),
            [only] => deliver(&line.output, &only.contents.slices()),
            [] => usage("no input holds device code", "compile with --offload-new-driver"),
            _ => usage("the inputs are in several languages", "a fat binary serves one runtime"),
        }
    }

    fn link_program(&self, containers: Vec<Container<'a>>) -> Result<()> {
        let Self { request: request @ Request { options, line, .. }, plan, .. } = *self;
        let mut command = Command::for_program(line);
        if !containers.is_empty() || !options.pin.is_empty() {
            let object = plan.object(containers)?;
            command.before.extend(plan.host_options(&object)?);
            request.save(REGISTRATION, &object.contents.slices(), self.environment.deliver)?;
            match options.save_temps {
                true => command.before.push(request.saved_name(REGISTRATION).into()),
                false => command.objects.push((REGISTRATION.into(), object.contents)),
            }
        }
        self.linker.link_program(&command, &line.output, &plan.inputs.files, &|output| {
            plan.check_host_link(output)?;
            let sealed = plan.seal.map(|seal| offload::seal(output, seal)).transpose();
            Ok(sealed.map_err(|error| Diagnostic::bad_input(line.output.display(), error))?)
        })
    }

    fn show(&self) {
        let Self { request, environment, linker, plan } = *self;
        if request.runs_linker() {
            let is_needed = !plan.jobs.is_empty() || !request.options.pin.is_empty();
            let object = is_needed.then(|| request.saved_name(REGISTRATION));
            environment
                .toolchain
                .show(linker.path(), &Command::for_program(&request.line).words(object));
        }
    }
}
