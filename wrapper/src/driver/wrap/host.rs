//! What follows the device links: the containers, the registration object and the host link.

use super::request::{Run, usage};
use crate::driver::targets::Linked;
use crate::offload::{self, Container};
use gpuld_linker::base::path::os_str;
use gpuld_linker::{Diagnostic, Result};
use std::ffi::OsStr;
use std::path::Path;

const REGISTRATION: &str = "registration.o";

impl<'a> Run<'a> {
    /// Makes the output that was asked for.
    pub fn finish(&self, images: &'a [Linked]) -> Result<()> {
        let (options, plan) = (&self.request.options, self.plan);
        let needs_object =
            !plan.jobs.is_empty() || !options.override_image.is_empty() || !options.pin.is_empty();
        if options.dry_run {
            let object = needs_object.then(|| self.saved_name(REGISTRATION));
            if self.request.runs_linker() {
                self.environment.toolchain.show(&self.linker.path, &self.command().words(object));
            }
            return Ok(());
        }
        let containers = match &options.override_image[..] {
            [] if options.no_device_link => Vec::new(),
            [] => plan.containers(&Vec::from_iter(images.iter().map(Linked::bytes)))?,
            given => given.iter().map(|word| self.ready_made(word)).collect::<Result<_>>()?,
        };
        for container in &containers {
            self.save(container.extension(), &container.contents.slices())?;
        }
        let deliver =
            |parts: &[&[u8]]| (self.environment.deliver)(&self.request.line.output, parts);
        match &containers[..] {
            _ if options.emit_object => deliver(&plan.object(containers)?.contents.slices()),
            _ if !options.emit_fatbin_only => self.link_program(needs_object.then_some(containers)),
            [only] => deliver(&only.contents.slices()),
            [] => usage("no input holds device code", "compile with --offload-new-driver"),
            _ => usage("the inputs are in several languages", "a fat binary serves one runtime"),
        }
    }

    fn ready_made(&self, word: &OsStr) -> Result<Container<'a>> {
        let mut parts = word.as_encoded_bytes().splitn(2, |&byte| byte == b'=');
        let (Some(language), Some(path)) = (parts.next(), parts.next()) else {
            return usage("--override-image lacks a language", "write it as hip=FILE");
        };
        let path = Path::new(os_str(path));
        let container = Container::ready_made(language, self.environment.files.open(path)?);
        Ok(container.map_err(|error| Diagnostic::bad_input(path.display(), error))?)
    }

    fn link_program(&self, containers: Option<Vec<Container<'a>>>) -> Result<()> {
        let (plan, mut command) = (self.plan, self.command());
        if let Some(object) = containers.map(|containers| plan.object(containers)).transpose()? {
            command.before.extend(plan.host_options(&object)?);
            self.save(REGISTRATION, &object.contents.slices())?;
            match self.request.options.save_temps {
                true => command.before.push(self.saved_name(REGISTRATION).into()),
                false => command.objects.push((REGISTRATION.into(), object.contents)),
            }
        }
        self.environment.toolchain.link_program(&self.linker, &command, &|output| {
            plan.check_host_link(output)?;
            let sealed = plan.seal.map(|seal| offload::seal(output, seal)).transpose();
            Ok(sealed
                .map_err(|error| Diagnostic::bad_input(command.line.output.display(), error))?)
        })
    }
}
