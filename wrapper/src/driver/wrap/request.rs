//! What `wrap` is asked to do.

use crate::driver::host_tools::HostLinker;
use crate::driver::targets::Environment;
use crate::flags::{link, wrap::Options};
use crate::offload::hostlink::command::Command;
use crate::offload::hostlink::line::HostLine;
use crate::offload::{self, Compression, Host, Plan, Target};
use gpuld_linker::base::path::joined;
use gpuld_linker::input::InputFile;
use gpuld_linker::{Code, Diagnostic, Result};
use std::path::{Path, PathBuf};

#[derive(Default)]
pub struct Request<'a> {
    pub options: Options,
    pub line: HostLine,
    /// Inputs that are already in memory. They follow those of the line.
    pub objects: Vec<InputFile<'a>>,
    /// What each device link starts from.
    pub link: link::Request,
    pub compression: Option<Compression>,
}

impl Request<'_> {
    pub(super) fn check(&self) -> Result<()> {
        let Self { options, line, .. } = self;
        options.check()?;
        // A bundle is the same for every host.
        Host::check_option(options.host_triple.as_deref().filter(|_| !options.emit_fatbin_only))?;
        if line.relocatable && options.emit_object {
            let help = "run the relocatable link through gpuld wrap, which seals its output";
            return usage("--emit-object cannot be used with -r", help);
        }
        if options.no_device_link && (line.relocatable || self.runs_linker() && !line.shared) {
            let help = "add -shared; a program has the device link of its libraries";
            return usage("--no-device-link is for a shared library", help);
        }
        Ok(())
    }

    /// A warning for each option that only a device link would act on. Those for the compiler are left
    /// out, since clang sends them by itself.
    pub(super) fn unused_options(&self) -> impl Iterator<Item = Diagnostic> {
        let options = &self.options;
        let words = options.device_linker.iter();
        let words = words.map(|word| format!("--device-linker={}", word.display()));
        let words = words.chain(options.compress.then(|| "--compress".into()));
        words.filter(|_| options.no_device_link).map(|word| {
            Diagnostic::warning(Code::Usage, format!("{word} has no effect with --no-device-link"))
                .help("give it to the link of the program")
        })
    }

    /// Whether the device link takes the code of shared libraries that wait for one.
    pub(super) fn takes_libraries(&self) -> bool {
        !self.options.no_device_link && !self.line.relocatable
    }

    pub fn runs_linker(&self) -> bool {
        !self.options.emit_object && !self.options.emit_fatbin_only
    }

    pub(super) fn linker_name(&self) -> Option<&Path> {
        let named = self.options.linker_path.as_deref().filter(|_| !self.options.emit_fatbin_only);
        named.or(self.runs_linker().then_some(Path::new("ld")))
    }

    pub(super) fn settings(&self) -> offload::Options {
        let Self { options, line, compression, .. } = self;
        let requested = options.should_extract.iter().filter_map(|arch| Target::from_arch(arch));
        let name = line.output.file_name().unwrap_or_default();
        offload::Options {
            host: options.host_triple.as_deref().and_then(Host::from_triple),
            requested: requested.collect(),
            relocatable: line.relocatable,
            collects_garbage: line.gc_sections || options.emit_object,
            skips_device_links: !options.override_image.is_empty(),
            waits_as: options.no_device_link.then(|| name.to_string_lossy().into_owned()),
            pin: options.pin.clone(),
            pins_on_call: options.pin_on_call,
            compression: *compression,
        }
    }
}

/// One run, from the time when its inputs are known.
pub(super) struct Run<'a> {
    pub request: &'a Request<'a>,
    pub environment: Environment<'a>,
    pub linker: HostLinker,
    pub plan: &'a Plan<'a>,
}

impl<'a> Run<'a> {
    /// The user's host link.
    pub fn command(&self) -> Command<'a> {
        Command::for_program(&self.request.line, &self.plan.inputs.files)
    }

    /// The output's name without its folder, a dot, and `ending`.
    pub fn saved_name(&self, ending: &str) -> PathBuf {
        joined(self.request.line.output.file_name().unwrap_or_default(), format!(".{ending}"))
            .into()
    }

    /// Delivers an intermediate result under `--save-temps`.
    pub fn save(&self, ending: &str, parts: &[&[u8]]) -> Result<()> {
        let path = self.request.options.save_temps.then(|| self.saved_name(ending));
        path.map_or(Ok(()), |path| (self.environment.deliver)(&path, parts))
    }
}

pub(super) fn usage<T>(message: &str, help: &str) -> Result<T> {
    Err(Diagnostic::error(Code::Usage, message).help(help).into())
}
