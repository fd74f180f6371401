//! The device links of `wrap`, one for each job of the plan.

use super::request::Request;
use crate::driver::host_tools::HostLinker;
use crate::driver::link::host_objects;
use crate::driver::targets::{Environment, Linked, Schedule, words_for};
use crate::flags::clang::{self, ForLinker};
use crate::flags::link;
use crate::offload::hostlink::command::Command;
use crate::offload::{Host, Job, Plan, Target, is_spirv, uses_of_other_links};
use gpuld_formats::FileKind;
use gpuld_linker::amdgpu::Kind;
use gpuld_linker::base::path::{joined, os_str};
use gpuld_linker::input::Vendor;
use gpuld_linker::{Code, Diagnostic, Input, Result, Source};
use std::ffi::OsString;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

pub struct DeviceLinks<'a> {
    pub request: &'a Request<'a>,
    pub environment: Environment<'a>,
    pub linker: &'a dyn HostLinker,
    pub plan: &'a Plan<'a>,
}

impl DeviceLinks<'_> {
    /// The image of each job, or none in a dry run.
    pub fn run(
        &self,
        threads: Option<NonZeroUsize>,
        warnings: &mut Vec<Diagnostic>,
    ) -> Result<Vec<Linked>> {
        let (jobs, options) = (&self.plan.jobs, &self.request.options);
        let (links, words): (Vec<_>, Vec<_>) =
            jobs.iter().map(|job| self.prepare(job)).collect::<Result<_>>()?;
        if options.dry_run {
            return Ok(Vec::new());
        }
        // Any code generation takes long enough to be worth a thread.
        let sizes = (jobs.iter().flat_map(|job| &job.files))
            .map(|file| if file.kind == FileKind::Bitcode { usize::MAX } else { file.bytes.len() });
        let schedule = Schedule {
            at_once: options.jobs(),
            threads,
            bytes: sizes.fold(0, usize::saturating_add),
        };
        schedule.link_all(links, warnings, |index, link| {
            let linked = self.link(&jobs[index], link, &words[index]);
            linked.map_err(|errors| self.plan.explain(&jobs[index], errors))
        })
    }

    /// A job's link, and the user's words for it if another program does that link.
    fn prepare(&self, job: &Job) -> Result<((Target, link::Request), Vec<OsString>)> {
        let (options, target) = (&self.request.options, job.target);
        let mut link = self.for_target(job);
        let compiler_words = words_for(target, &options.device_compiler);
        if target == Target::Spirv {
            // Clang does this link, so it gets its options as they are.
            let for_linker = words_for(target, &options.device_linker)
                .flat_map(|word| ["-Xlinker".into(), word]);
            return Ok(((target, link), compiler_words.chain(for_linker).collect()));
        }
        let ForLinker { mut words, resource_folder, is_profiled } =
            clang::apply(options, compiler_words, &mut link)?;
        words.extend(words_for(target, &options.device_linker));
        let words = clang::take_llvm_options(words, &mut link.codegen);
        if let Target::Host(_) = target {
            if options.dry_run {
                let names = job.files.iter().map(ToString::to_string);
                self.environment
                    .toolchain
                    .show(self.linker.path(), &self.image_command(&words).words(names));
            }
            return Ok(((target, link), words));
        }
        if options.dry_run || options.wrapper_verbose {
            self.environment.show(&link, &Vec::from_iter(job.inputs()), &words);
        }
        link.apply(words, self.environment.files)?;
        let is_runtime = |input: &Input| matches!(&input.source, Source::Library(name) if name.to_string_lossy().contains("clang_rt."));
        if is_profiled || link.inputs.iter().any(is_runtime) {
            let resources = resource_folder
                .or_else(|| self.environment.toolchain.resource_folder(&link.codegen));
            let folders = Vec::from_iter(
                resources.iter().flat_map(|resources| for_triple(&resources.join("lib"), job)),
            );
            let mut profilers = folders.iter().map(|folder| folder.join("libclang_rt.profile.a"));
            let profiler =
                profilers.find(|path| is_profiled && self.environment.files.exists(path));
            link.inputs.extend(profiler.map(|path| Source::Path(path).into()));
            link.options.library_paths.extend(folders);
        }
        if link.inputs.iter().any(|input| matches!(input.source, Source::Library(_))) {
            link.options.library_paths.extend(self.library_paths(job));
        }
        Ok(((target, link), Vec::new()))
    }

    /// What the link is before the user has said anything about it.
    fn for_target(&self, job: &Job) -> link::Request {
        let Request { options, line, link, .. } = self.request;
        let mut link = link.clone();
        let link::Request { options: linker, codegen, output, .. } = &mut link;
        (codegen.processor, codegen.features) = job.target.llvm_names();
        linker.vendor = Some(Vendor::Amdgpu);
        match job.target {
            Target::Amdgpu(_) => {
                linker.amdgpu.kind = Kind::Shared;
                linker.amdgpu.symbols.report_undefined.get_or_insert(true);
            }
            Target::Nvptx(arch) => (linker.vendor, linker.cuda.arch) = (Some(Vendor::Cuda), arch),
            Target::Spirv => {}
            Target::Host(host) => codegen.host = Some(host.to_string()),
        }
        // An AMDGPU image's own list may name a feature that this target sets otherwise.
        for features in job.features.iter().filter(|_| !matches!(job.target, Target::Amdgpu(_))) {
            codegen.llvm_option(&format!("mattr={}", String::from_utf8_lossy(features)));
        }
        (codegen.llvm, codegen.toolkit) = (options.llvm.clone(), options.cuda_path.clone());
        (codegen.save_temps, codegen.verbose) = (options.save_temps, options.wrapper_verbose);
        *output = line.output.file_name().map(|_| self.request.saved_name(&image_name(job)));
        link
    }

    /// Device libraries such as `libompdevice.a` lie in a folder named after the triple.
    fn library_paths(&self, job: &Job) -> Vec<PathBuf> {
        let clang = self.environment.toolchain.calling_clang();
        let beside_clang = clang.and_then(|clang| Some(clang.parent()?.parent()?.join("lib")));
        let host = &self.request.line.library_paths;
        let by_triple = host.iter().chain(&beside_clang).flat_map(|folder| for_triple(folder, job));
        by_triple.chain(host.iter().cloned()).collect()
    }

    fn link(&self, job: &Job, link: &link::Request, words: &[OsString]) -> Result<Linked> {
        let save =
            |ending: String, bytes| self.request.save(&ending, &[bytes], self.environment.deliver);
        for (index, file) in
            job.files.iter().enumerate().filter(|_| self.request.options.save_temps)
        {
            let extension = if file.kind == FileKind::Bitcode { "bc" } else { "o" };
            save(format!("{}.input{index}.{extension}", image_name(job)), file.bytes)?;
        }
        let linked = match job.target {
            Target::Spirv => self.link_spirv(job, link, words)?,
            Target::Host(host) => self.link_for_host(job, host, link, words)?,
            _ => self
                .environment
                .link(link, &Vec::from_iter(job.inputs().chain(link.inputs.clone())))?,
        };
        job.check(linked.bytes())?;
        save(image_name(job), linked.bytes())?;
        Ok(linked)
    }

    fn link_spirv(&self, job: &Job, link: &link::Request, words: &[OsString]) -> Result<Linked> {
        let taken = job.taken().filter_map(|(file, is_taken)| is_taken.then_some(file.bytes));
        Ok(Linked::from(match Vec::from_iter(taken)[..] {
            [image] if is_spirv(image) => image.to_vec(),
            ref modules => self.environment.toolchain.link_spirv(modules, words, &link.codegen)?,
        }))
    }

    fn image_command<'c>(&self, words: &[OsString]) -> Command<'c> {
        Command::for_image(
            &self.request.line,
            &self.plan.inputs.files,
            words,
            self.environment.files,
        )
    }

    /// GNU ld has no way to take single objects on demand, so they are chosen here.
    fn link_for_host(
        &self,
        job: &Job,
        host: Host,
        link: &link::Request,
        words: &[OsString],
    ) -> Result<Linked> {
        if let Some(own) = self.plan.host.filter(|&own| own != host) {
            let message = format!(
                "cannot link device code for {host}: the inputs are for another host, {own}"
            );
            return Err(Diagnostic::error(Code::Unsupported, message).into());
        }
        let arena = Default::default();
        let objects = host_objects(link, job.files.clone(), self.environment.toolchain, &arena)?;
        // The link sees the host's libraries, and would quietly take a device symbol's host copy from them.
        uses_of_other_links(&objects, &self.plan.inputs.files).check()?;
        let mut command = self.image_command(words);
        for (index, file) in objects.iter().enumerate() {
            // The host linker's messages name the copy, so it keeps the name of its origin.
            let origin = file.member.map_or(&*file.path, |member| Path::new(os_str(member)));
            let name = origin.file_name().filter(|name| name.len() < 100).unwrap_or_default();
            command.objects.push((joined(format!("device{index}-"), name), file.bytes.into()));
        }
        self.linker.link_image(&command).map(Linked::from)
    }
}

/// The folders in `parent` for the job's triple. AMDGPU has two names since LLVM 23.
fn for_triple(parent: &Path, job: &Job) -> Vec<PathBuf> {
    let others = ["amdgcn-amd-amdhsa", "amdgpu-amd-amdhsa"].into_iter();
    let others =
        others.filter(|&name| name != job.triple && matches!(job.target, Target::Amdgpu(_)));
    [job.triple].into_iter().chain(others).map(|triple| parent.join(triple)).collect()
}

fn image_name(job: &Job) -> String {
    format!("{}.img", job.target)
}
