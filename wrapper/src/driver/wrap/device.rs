//! The device links of `wrap`, one for each job of the plan.

use super::request::{Request, Run};
use crate::driver::link::host_objects;
use crate::driver::targets::{Environment, Linked, Schedule, words_for};
use crate::flags::clang::{self, ForLinker};
use crate::flags::link;
use crate::offload::{Job, Target, is_spirv, uses_of_other_links};
use gpuld_formats::FileKind;
use gpuld_linker::amdgpu::Kind;
use gpuld_linker::base::path::{joined, os_str};
use gpuld_linker::input::Vendor;
use gpuld_linker::{Code, Diagnostic, Result, Source};
use std::ffi::OsString;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

type Threads = Option<NonZeroUsize>;

impl Run<'_> {
    /// The image of each job, or none in a dry run and under `--no-device-link`.
    pub fn link_devices(
        &self,
        threads: Threads,
        warnings: &mut Vec<Diagnostic>,
    ) -> Result<Vec<Linked>> {
        let (jobs, options) = (&self.plan.jobs, &self.request.options);
        if options.no_device_link {
            return Ok(Vec::new());
        }
        let mut links = Vec::from_iter(jobs.iter().map(|job| (job.target, self.for_target(job))));
        let words = jobs.iter().zip(&mut links).map(|(job, (_, link))| self.configure(job, link));
        let words: Vec<_> = words.collect::<Result<_>>()?;
        if options.dry_run {
            return Ok(Vec::new());
        }
        // Any code generation takes long enough to be worth a thread.
        let sizes = (jobs.iter().flat_map(|job| &job.files))
            .map(|file| if file.kind == FileKind::Bitcode { usize::MAX } else { file.bytes.len() });
        let (at_once, bytes) = (options.jobs(), sizes.fold(0, usize::saturating_add));
        Schedule { at_once, threads, bytes }.link_all(links, warnings, |index, link| {
            let linked = self.link(&jobs[index], link, &words[index]);
            linked.map_err(|errors| self.plan.explain(&jobs[index], errors))
        })
    }

    /// Applies the user's options. Returns those for the other program, if one does this job's link.
    fn configure(&self, job: &Job, link: &mut link::Request) -> Result<Vec<OsString>> {
        let (options, Environment { files, toolchain, .. }) =
            (&self.request.options, self.environment);
        let for_compiler = words_for(job.target, &options.device_compiler);
        let for_linker = words_for(job.target, &options.device_linker);
        if job.target == Target::Spirv {
            if options.dry_run {
                let names = job.files.iter().map(|file| file.to_string().into());
                let words = [format!("--target={}", job.triple).into()].into_iter().chain(names);
                toolchain.show(Path::new("clang"), &Vec::from_iter(words));
            }
            // Clang does this link, so it gets its options as they are.
            return Ok(for_compiler
                .chain(for_linker.flat_map(|word| ["-Xlinker".into(), word]))
                .collect());
        }
        let mut clang = clang::apply(options, for_compiler, link)?;
        let words =
            clang::take_llvm_options(clang.words.drain(..).chain(for_linker), &mut link.codegen);
        if let Target::Host(_) = job.target {
            let names = job.files.iter().map(ToString::to_string);
            if options.dry_run {
                toolchain
                    .show(&self.linker.path, &self.command().for_image(&words, files).words(names));
            }
            return Ok(words);
        }
        if options.dry_run || options.wrapper_verbose {
            self.environment.show(link, &Vec::from_iter(job.inputs()), &words);
        }
        link.apply(words, files)?;
        self.add_libraries(job, link, clang);
        Ok(Vec::new())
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
            Target::Nvptx(arch) => {
                (linker.vendor, linker.cuda.arch) = (Some(Vendor::Cuda), arch);
                linker.cuda.has_unseen_host_code = true;
            }
            Target::Spirv => {}
            Target::Host(host) => codegen.host = Some(host.to_string()),
        }
        // An AMDGPU image's own list may name a feature that this target sets otherwise.
        for features in job.features.iter().filter(|_| !matches!(job.target, Target::Amdgpu(_))) {
            codegen.llvm_option(&format!("mattr={}", String::from_utf8_lossy(features)));
        }
        (codegen.llvm, codegen.toolkit) = (options.llvm.clone(), options.cuda_path.clone());
        (codegen.save_temps, codegen.verbose) = (options.save_temps, options.wrapper_verbose);
        *output = line.output.file_name().map(|_| self.saved_name(&image_name(job)));
        link
    }

    /// Device libraries such as `libompdevice.a` lie in a folder named after the triple.
    fn add_libraries(&self, job: &Job, link: &mut link::Request, clang: ForLinker) {
        let Environment { files, toolchain, .. } = self.environment;
        let libraries =
            Vec::from_iter(link.inputs.iter().filter_map(|input| match &input.source {
                Source::Library(name) => Some(name.to_string_lossy().into_owned()),
                _ => None,
            }));
        if clang.is_profiled || libraries.iter().any(|name| name.contains("clang_rt.")) {
            let root = clang.resource_folder.or_else(|| toolchain.resource_folder(&link.codegen));
            let folders = root.map_or(Vec::new(), |root| for_triple(&root.join("lib"), job));
            let mut paths = folders.iter().map(|folder| folder.join("libclang_rt.profile.a"));
            let profiler = paths.find(|path| clang.is_profiled && files.exists(path));
            link.inputs.extend(profiler.map(|path| Source::Path(path).into()));
            link.options.library_paths.extend(folders);
        }
        if !libraries.is_empty() {
            let (host, clang) = (&self.request.line.library_paths, toolchain.calling_clang());
            let of_clang = clang.and_then(|clang| Some(clang.parent()?.parent()?.join("lib")));
            let by_triple = host.iter().chain(&of_clang).flat_map(|folder| for_triple(folder, job));
            link.options.library_paths.extend(by_triple.chain(host.iter().cloned()));
        }
    }

    fn link(&self, job: &Job, link: &link::Request, words: &[OsString]) -> Result<Linked> {
        for (index, file) in job.files.iter().filter(|_| link.codegen.save_temps).enumerate() {
            let extension = if file.kind == FileKind::Bitcode { "bc" } else { "o" };
            self.save(&format!("{}.input{index}.{extension}", image_name(job)), &[file.bytes])?;
        }
        let inputs = job.inputs().chain(link.inputs.clone());
        let linked = match job.target {
            Target::Spirv => self.link_spirv(job, link, words)?,
            Target::Host(_) => self.link_for_host(job, link, words)?,
            _ => self.environment.link(link, &Vec::from_iter(inputs))?,
        };
        job.check(linked.bytes())?;
        self.save(&image_name(job), &[linked.bytes()])?;
        Ok(linked)
    }

    fn link_spirv(&self, job: &Job, link: &link::Request, words: &[OsString]) -> Result<Linked> {
        let taken = job.taken().filter_map(|(file, is_taken)| is_taken.then_some(file.bytes));
        Ok(Linked::from(match Vec::from_iter(taken)[..] {
            [image] if is_spirv(image) => image.to_vec(),
            ref modules => self.environment.toolchain.link_spirv(modules, words, &link.codegen)?,
        }))
    }

    /// GNU ld has no way to take single objects on demand, so they are chosen here.
    fn link_for_host(&self, job: &Job, link: &link::Request, words: &[OsString]) -> Result<Linked> {
        let (target, Environment { files, toolchain, .. }) = (job.target, self.environment);
        if self.plan.host.is_some_and(|host| Target::Host(host) != target) {
            let message =
                format!("cannot link device code for {target}: the link is for another host");
            return Err(Diagnostic::error(Code::Unsupported, message).into());
        }
        let arena = Default::default();
        let objects = host_objects(link, job.files.clone(), toolchain, &arena)?;
        // The link sees the host's libraries, and would quietly take a device symbol's host copy from them.
        uses_of_other_links(&objects, &self.plan.inputs.files).check()?;
        let mut command = self.command().for_image(words, files);
        for (index, file) in objects.iter().enumerate() {
            // The host linker's messages name the copy, so it keeps the name of its origin.
            let origin = file.member.map_or(&*file.path, |member| Path::new(os_str(member)));
            let name = origin.file_name().filter(|name| name.len() < 100).unwrap_or_default();
            command.objects.push((joined(format!("device{index}-"), name), file.bytes.into()));
        }
        toolchain.link_image(&self.linker, &command).map(Linked::from)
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
