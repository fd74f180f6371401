//! nvcc's device link in one step, with the host object written directly.

use super::link::grade;
use super::targets::{Environment, Linked, Report, Schedule, words_for};
use crate::flags::dlink::{Options, Packing};
use crate::flags::link::Request;
use crate::offload::across::nvcc::Waiting;
use crate::offload::dlink::{self, FatbinStyle, Registered};
use crate::offload::{Host, Target, pin};
use foldhash::HashMap;
use gpuld_formats::cuda::Arch;
use gpuld_linker::base::path::{joined, os_str};
use gpuld_linker::base::workers::Workers;
use gpuld_linker::input::{InputFile, Vendor};
use gpuld_linker::{Code, Diagnostic, Errors, Input, Result, Severity, Source};
use indexmap::IndexSet;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

/// Where toolkits keep `libcudadevrt.a`.
const TOOLKIT_LIBRARIES: [&str; 4] =
    ["lib64", "lib", "targets/x86_64-linux/lib", "targets/sbsa-linux/lib"];

pub fn dlink(options: &Options, environment: Environment) -> Report {
    Report::of(|warnings| {
        Host::check_option(options.host_triple.as_deref())?;
        let mut threads = options.link.options.threads;
        let _tokens = environment.toolchain.claim_threads(&mut threads);
        let mut common = first_request(options);
        add_inputs(&mut common, options);
        if options.no_device_link {
            return draw_in_members(options, &common, &Workers::new(threads), environment);
        }
        let searched = [common.inputs.clone(), Vec::from_iter(device_runtime(options))].concat();
        let waiting = &Waiting::find(&searched, &common.options, environment.files)?;
        let (inputs, workers) = (&waiting.inputs(&common.inputs), &Workers::new(threads));
        let files = gpuld_linker::load(inputs, &common.options, environment.files, workers)?.files;
        warnings.extend(files.iter().find_map(dlink::from_new_driver));
        let mut archs = Vec::from_iter(options.architectures()?);
        archs.extend(options.link.options.cuda.arch.filter(|_| archs.is_empty()));
        if archs.is_empty() {
            archs.extend(dlink::architectures(&files, |file| waiting.has(file))?);
        }
        let links = archs.iter().map(|&arch| prepare(options, arch, waiting, environment));
        let links: Vec<_> = links.collect::<Result<_>>()?;
        let mut of_libraries = waiting.warnings.clone();
        links.first().inspect(|(_, link)| grade(&link.reports, &mut of_libraries));
        if of_libraries.iter().any(|said| said.severity == Severity::Error) {
            return Err(Errors(of_libraries));
        }
        warnings.extend(of_libraries);
        if options.dry_run {
            return Ok(());
        }

        // All the links share one copy of each object.
        let objects = files.iter().filter(|file| file.member.is_none());
        let opened: HashMap<_, _> = objects.map(|file| (&*file.path, file.bytes)).collect();
        // Any code generation takes long enough to be worth a thread.
        let bytes = match options.dlto || dlink::may_compile_ptx(&files, &archs) {
            true => usize::MAX,
            false => files.iter().map(|file| file.bytes.len()).sum(),
        };
        let schedule = Schedule { at_once: None, threads, bytes };
        let cubins = schedule.link_all(links, warnings, |_, link| {
            let inputs =
                waiting.inputs(&link.inputs).into_iter().map(|input| reuse(input, &opened));
            environment.link(link, &Vec::from_iter(inputs))
        })?;
        let cubins = Vec::from_iter(archs.into_iter().zip(cubins));
        finish(options, &cubins, &files, waiting, threads, environment, warnings)
    })
}

fn draw_in_members(
    options: &Options,
    link: &Request,
    workers: &Workers,
    Environment { files, deliver, .. }: Environment,
) -> Result<()> {
    let files = gpuld_linker::load(&link.inputs, &link.options, files, workers)?.files;
    let object = dlink::references_to_members(&files, host(options, &files)?)?;
    if options.dry_run { Ok(()) } else { deliver(&options.output(), &object.contents.slices()) }
}

fn first_request(options: &Options) -> Request {
    let mut link = options.link.clone();
    link.options.vendor = Some(Vendor::Cuda);
    link
}

fn add_inputs(link: &mut Request, options: &Options) {
    let toolkit =
        options.cuda_path.iter().flat_map(|root| TOOLKIT_LIBRARIES.map(|folder| root.join(folder)));
    // nvcc takes a list of folders, though one folder's name may have a comma.
    let folders = options.library_path.iter().flat_map(|list| {
        let parts = list.as_os_str().as_encoded_bytes().split(|&byte| byte == b',');
        let parts = parts.map(|part| os_str(part).into());
        IndexSet::<PathBuf>::from_iter([list.clone()].into_iter().chain(parts))
    });
    link.options.library_paths.extend(folders.chain(toolkit));
    options.library.iter().for_each(|name| link.add(Source::Library(name.clone())));
    options.files.iter().for_each(|path| link.add(Source::Path(path.clone())));
}

/// It is linked only if it is found and something refers to it.
fn device_runtime(options: &Options) -> Option<Input<'static>> {
    let is_wanted = options.cudadevrt.as_deref() != Some("none");
    is_wanted.then(|| Source::Library("cudadevrt".into()).into())
}

/// The link that nvcc would ask of nvlink, in nvcc's order, and after that gpuld's own options.
fn prepare(
    options: &Options,
    arch: Arch,
    waiting: &Waiting,
    environment: Environment,
) -> Result<(Target, Request)> {
    let target = Target::Nvptx(Some(arch));
    let configure = |mut link: Request| {
        add_inputs(&mut link, options);
        link.inputs.extend(device_runtime(options));
        words_for(target, &options.script)
            .for_each(|script| link.add(Source::Script(script.into())));
        if let Some(map) = words_for(target, &options.map).last() {
            link.wants_map().map_file = Some(map.into());
        }
        link.reports.no_warnings |= options.disable_warnings;
        link.reports.fatal_warnings |=
            options.fatal_warnings.iter().any(|kind| kind == "all-warnings");
        link.reports.verbose |= options.resource_usage;
        link.options.cuda.arch = Some(arch);
        link.options.cuda.debug |= options.device_debug;
        link.codegen.toolkit = link.codegen.toolkit.or(options.cuda_path.clone());
        link.output = Some(saved_name(options, &format!("{arch}.cubin")));
        link
    };
    let (first, last) =
        (options.nvlink_words(), Vec::from_iter(words_for(target, &options.device_linker)));
    if options.dry_run {
        let link = configure(Request::default());
        environment.show(&link, &waiting.inputs(&link.inputs), &[&first[..], &last].concat());
    }
    let mut link = first_request(options);
    link.apply(first, environment.files)?;
    link = configure(link);
    link.apply(last, environment.files)?;
    Ok((target, link))
}

fn reuse<'a>(input: Input<'a>, opened: &HashMap<&Path, &'a [u8]>) -> Input<'a> {
    let Source::Path(path) = &input.source else { return input };
    let Some(&bytes) = opened.get(&**path) else { return input };
    Input { source: Source::Bytes { name: path.display().to_string(), bytes }, ..input }
}

/// Packs the cubins, and delivers the object that registers them.
fn finish(
    options: &Options,
    cubins: &[(Arch, Linked)],
    files: &[InputFile],
    waiting: &Waiting,
    threads: Option<NonZeroUsize>,
    Environment { deliver, toolchain, .. }: Environment,
    warnings: &mut Vec<Diagnostic>,
) -> Result<()> {
    if options.cubin {
        let [(_, cubin)] = cubins else {
            let message = format!("-cubin needs one architecture, not {}", cubins.len());
            let error = Diagnostic::error(Code::Usage, message);
            return Err(error.help("choose one with -arch, or write a -fatbin").into());
        };
        return deliver(&options.output(), &[cubin.bytes()]);
    }
    let Packing { is_compressed, mode, is_concatenated } = options.packing(warnings);
    if is_compressed {
        toolchain.release_memory();
    }
    let (method, is_debug) = (mode.method(), options.device_debug);
    let style = FatbinStyle { is_compressed, method, is_concatenated, is_debug, threads };
    let fatbin = dlink::fatbin(cubins.iter().map(|(arch, cubin)| (*arch, cubin.bytes())), style)?;
    if options.save_temps {
        for (arch, cubin) in cubins {
            deliver(&saved_name(options, &format!("{arch}.cubin")), &[cubin.bytes()])?;
        }
        deliver(&saved_name(options, "fatbin"), &fatbin.slices())?;
    }
    if options.fatbin {
        return deliver(&options.output(), &fatbin.slices());
    }
    let modules: IndexSet<_> = cubins.iter().flat_map(|(_, cubin)| cubin.modules.clone()).collect();
    let pinned = pin::sections(&options.pin, dlink::PIN_ALIGN, files, warnings)?;
    let registered =
        Registered { modules: &Vec::from_iter(modules), libraries: &waiting.registration };
    let object = registered.object(fatbin, &pinned, options.pin_on_call, host(options, files)?)?;
    deliver(&options.output(), &object.contents.slices())
}

fn host(options: &Options, files: &[InputFile]) -> Result<Host> {
    let triple = options.host_triple.as_deref().unwrap_or(std::env::consts::ARCH);
    let host = files.iter().find_map(|file| Host::of(file.bytes)).or(Host::from_triple(triple));
    let message = format!("the host {triple} is neither x86-64 nor AArch64");
    Ok(host.ok_or(Diagnostic::error(Code::Unsupported, message))?)
}

fn saved_name(options: &Options, ending: &str) -> PathBuf {
    let name = joined(options.output().file_stem().unwrap_or_default(), format!(".{ending}"));
    options.keep_dir.clone().unwrap_or_default().join(name)
}
