//! The device links: each is a `gpuld link` command line that runs in this process.

use super::Wrap;
use super::compiler_options::CompilerOptions;
use crate::cli::console;
use crate::cli::targets::{self, Image, Outcome, Schedule, words_for};
use crate::driver;
use crate::flags::link::Request;
use crate::offload::{Host, Job, Plan, Target};
use crate::sys::process::{Scratch, Tool, calling_clang};
use crate::toolchain::Installed;
use gpuld_formats::FileKind;
use gpuld_linker::base::path::joined;
use gpuld_linker::input::Vendor;
use gpuld_linker::{Code, Diagnostic, Result, Source};
use std::ffi::{OsStr, OsString};
use std::num::NonZeroUsize;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

pub struct Link<'p> {
    job: &'p Job<'p>,
    /// What the request was parsed from.
    words: Vec<OsString>,
    request: Request,
    /// The user's words for the host linker, if that is what links this target.
    host_words: Vec<OsString>,
}

pub fn prepare<'p>(wrap: &Wrap, plan: &'p Plan) -> Result<Vec<Link<'p>>> {
    let mut links: Vec<_> =
        plan.jobs.iter().map(|job| Link::new(wrap, job)).collect::<Result<_>>()?;
    let mut requests: Vec<_> =
        links.iter_mut().map(|it| (it.job.target, &mut it.request)).collect();
    targets::separate_reports(&mut requests);
    Ok(links)
}

pub fn link_all(
    wrap: &Wrap,
    plan: &Plan,
    links: Vec<Link>,
    threads: Option<NonZeroUsize>,
) -> Result<Vec<Image>> {
    // Any code generation takes long enough to be worth a thread.
    let files = plan.jobs.iter().flat_map(|job| &job.files);
    let sizes =
        files.map(|it| if it.kind == FileKind::Bitcode { usize::MAX } else { it.bytes.len() });
    let schedule = Schedule {
        at_once: wrap.options.jobs(),
        threads,
        bytes: sizes.fold(0, usize::saturating_add),
    };
    targets::conclude(schedule.run(links, |mut link, threads| {
        link.request.options.threads.get_or_insert(threads);
        (link.job.target, link.run(wrap, plan).map_err(|errors| plan.explain(link.job, errors)))
    }))
}

impl<'p> Link<'p> {
    fn new(wrap: &Wrap, job: &'p Job) -> Result<Self> {
        let compiler = CompilerOptions::new(&wrap.options, job.target)?;
        let mut words = match job.target {
            Target::Nvptx(_) => {
                let toolkit = wrap.options.cuda_path.iter().map(|it| joined("--cuda-path=", it));
                let debug = compiler.debugs_device().then(|| "-g".into());
                [format!("-arch={}", job.target).into()]
                    .into_iter()
                    .chain(toolkit)
                    .chain(debug)
                    .collect()
            }
            _ => vec!["-shared".into(), "--no-undefined".into()],
        };
        words.extend(["-o".into(), wrap.saved_name(&image_name(job)).into()]);
        words.extend(code_generation(wrap, job, &compiler));
        let mut host_words = Vec::new();
        let mut given = compiler
            .linker_words
            .into_iter()
            .chain(words_for(job.target, &wrap.options.device_linker));
        while let Some(word) = given.next() {
            match job.target {
                _ if word == "-mllvm" => words.extend([word].into_iter().chain(given.next())),
                Target::Host(_) => host_words.push(word),
                _ => words.push(word),
            }
        }

        let is_nvidia = job.target.platform() == Target::Nvptx(None);
        let mut request =
            Request::for_vendor(if is_nvidia { Vendor::Cuda } else { Vendor::Amdgpu });
        request.apply(words.clone(), wrap.disk)?;
        if request.inputs.iter().any(|input| matches!(input.source, Source::Library(_))) {
            request.options.library_paths.extend(library_paths(wrap, job));
        }
        request.codegen.verbose = wrap.options.wrapper_verbose;
        request.codegen.ptxas_options.extend(compiler.ptxas_options);
        if let Target::Host(host) = job.target {
            request.codegen.host = Some(host.to_string());
        }
        Ok(Self { job, words, request, host_words })
    }

    pub fn show(&self, wrap: &Wrap) {
        let names = self.job.files.iter().map(|file| OsString::from(file.to_string()));
        if let Target::Host(_) = self.job.target {
            let objects: Vec<_> = names.chain(self.host_words.iter().cloned()).collect();
            let output = wrap.saved_name(&image_name(self.job));
            return wrap
                .linker
                .image_link(&wrap.line, &wrap.inputs.files, &objects, &output)
                .show();
        }
        let mut tool = Tool::new("the device linker", "gpuld");
        tool.arg("link").args(&self.words);
        for (file, name) in self.job.files.iter().zip(names) {
            tool.args(file.on_demand.then_some("--start-lib")).arg(name);
            tool.args(file.on_demand.then_some("--end-lib"));
        }
        tool.show();
    }

    fn run(&self, wrap: &Wrap, plan: &Plan) -> Outcome<Image> {
        let Job { target, files, .. } = self.job;
        let stem = image_name(self.job);
        for (index, file) in files.iter().enumerate().filter(|_| wrap.options.save_temps) {
            let extension = if file.kind == FileKind::Bitcode { "bc" } else { "o" };
            wrap.save(&format!("{stem}.input{index}.{extension}"), &[file.bytes])?;
        }
        let (image, warnings) = match *target {
            Target::Host(host) => (Image::Small(self.link_for_host(wrap, plan, host)?), Vec::new()),
            _ => self.link_for_gpu(wrap)?,
        };
        wrap.save(&stem, &[&image])?;
        Ok((image, warnings))
    }

    fn link_for_gpu(&self, wrap: &Wrap) -> Outcome<Image> {
        if wrap.options.wrapper_verbose {
            self.show(wrap);
        }
        let inputs = self.job.inputs().chain(self.request.inputs.iter().cloned());
        let mut image = Image::default();
        let inputs: Vec<_> = inputs.collect();
        let linked = driver::link::link(&self.request, &inputs, wrap.disk, &Installed, &mut image);
        console::deliver(&linked.side_files)?;
        let linked = targets::outcome(image, linked.report)?;
        self.job.check(&linked.0)?;
        Ok(linked)
    }

    /// GNU ld has no way to take single objects on demand, so they are chosen here.
    fn link_for_host(&self, wrap: &Wrap, plan: &Plan, host: Host) -> Result<Vec<u8>> {
        if let Some(file) = wrap
            .inputs
            .files
            .first()
            .filter(|file| Host::of(file.bytes).is_some_and(|it| it != host))
        {
            let message = format!("cannot link device code for {host}: {file} is for another host");
            return Err(Diagnostic::error(Code::Unsupported, message).into());
        }
        let arena = Default::default();
        let chosen =
            driver::link::host_objects(&self.request, self.job.files.clone(), &Installed, &arena)?;
        let chosen: Vec<_> = chosen.iter().collect();
        plan.check_self_contained(&chosen)?;
        let scratch = Scratch::new()?;
        let mut objects = Vec::new();
        for (index, file) in chosen.iter().enumerate() {
            // The host linker's messages name the copy, so it keeps the name of its origin.
            let name =
                Path::new(file.member.map_or(file.path.as_os_str(), OsStr::from_bytes)).file_name();
            let name = joined(
                format!("device{index}-"),
                name.filter(|it| it.len() < 100).unwrap_or_default(),
            );
            objects.push(scratch.write(name, &[file.bytes])?.into());
        }
        objects.extend(self.host_words.iter().cloned());
        let output = scratch.path("image");
        let tool = wrap.linker.image_link(&wrap.line, &wrap.inputs.files, &objects, &output);
        if wrap.options.wrapper_verbose {
            tool.show();
        }
        tool.run()?;
        Ok(std::fs::read(&output)
            .map_err(|it| Diagnostic::io("read", "the host linker's output".as_ref(), it))?)
    }
}

fn image_name(job: &Job) -> String {
    format!("{}.img", job.target)
}

/// The words that tell how to compile the job's bitcode, if it has any.
fn code_generation(wrap: &Wrap, job: &Job, compiler: &CompilerOptions) -> Vec<OsString> {
    let (processor, mut features) = job.target.llvm_names();
    // An image's own list may name a feature that this target sets otherwise.
    if job.target.platform() != Target::Amdgpu(None) {
        features.extend(job.features.iter().map(|it| String::from_utf8_lossy(it).into_owned()));
    }
    let plugin_options = (processor.map(|name| format!("mcpu={name}")).into_iter())
        .chain(features.iter().map(|feature| format!("-mattr={feature}")))
        .chain(compiler.level.map(|level| format!("O{level}")));
    let mut words: Vec<OsString> =
        plugin_options.map(|it| format!("-plugin-opt={it}").into()).collect();
    if let (Some(level), Target::Amdgpu(_)) = (compiler.level, job.target) {
        words.push(format!("--lto-CGO{level}").into());
    }
    words.extend(compiler.llvm_options.iter().map(|option| joined("--mllvm=", option)));
    words.extend(wrap.options.llvm.iter().map(|program| joined("--llvm=", program)));
    words.extend(wrap.options.save_temps.then(|| "--save-temps".into()));
    words
}

/// Device libraries such as `libompdevice.a` lie in a folder named after the triple.
fn library_paths(wrap: &Wrap, job: &Job) -> Vec<PathBuf> {
    let beside_clang =
        calling_clang().and_then(|clang| Some(clang.parent()?.parent()?.join("lib")));
    let host = &wrap.line.library_paths;
    let by_triple = host.iter().chain(&beside_clang).map(|folder| folder.join(job.triple));
    by_triple.chain(host.iter().cloned()).collect()
}
