//! `gpuld dlink`: nvcc's device link in one step, with the host object written directly.

mod options;

use super::targets::{self, Image, Schedule, words_for};
use super::{Invocation, console};
use crate::driver::{self, side_files};
use crate::flags::link::Request;
use crate::offload::dlink::{self, FatbinStyle, Registration};
use crate::offload::{Host, Object, Target};
use crate::sys::process::Tool;
use crate::sys::{Disk, write_file};
use crate::toolchain::Installed;
use foldhash::HashMap;
use gpuld_formats::cuda::Arch;
use gpuld_linker::base::path::joined;
use gpuld_linker::base::workers::Workers;
use gpuld_linker::input::{InputFile, Vendor};
use gpuld_linker::{Code, Diagnostic, Input, Result, Source};
use indexmap::IndexSet;
pub use options::Options;
use std::ffi::OsString;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

/// Where toolkits keep `libcudadevrt.a`.
const TOOLKIT_LIBRARIES: [&str; 4] =
    ["lib64", "lib", "targets/x86_64-linux/lib", "targets/sbsa-linux/lib"];

struct Cubin {
    arch: Arch,
    image: Image,
    modules: Vec<String>,
}

pub fn run(invocation: Invocation) -> Result<()> {
    let disk = Disk::default();
    let Some(options) = Options::parse(invocation.args, &disk)? else { return Ok(()) };
    let common = request(common_words(&options), &disk)?;
    let files =
        gpuld_linker::load(&common.inputs, &common.options, &disk, &Workers::new(None))?.files;
    let mut archs = options.architectures()?;
    if archs.is_empty() {
        archs = dlink::architectures(&files)?;
    }
    let lines: Vec<_> = archs.into_iter().map(|arch| (arch, link_words(&options, arch))).collect();
    if options.dry_run {
        for (_, words) in lines {
            Tool::new("the device linker", "gpuld").arg("link").args(words).show();
        }
        return Ok(());
    }

    let cubins = link_all(lines, &files, &disk)?;
    let object = object(&options, &cubins, &files)?;
    if let Some(path) = &options.dependency_file {
        write_file(path, &[&side_files::dependency_rule(&options.output, &disk.paths())])?;
    }
    write_file(&options.output, &object.contents.slices())
}

fn object<'c>(options: &Options, cubins: &'c [Cubin], files: &[InputFile]) -> Result<Object<'c>> {
    let style = FatbinStyle { is_compressed: options.compress, is_debug: options.device_debug };
    let fatbin = dlink::fatbin(cubins.iter().map(|cubin| (cubin.arch, &*cubin.image)), style);
    let fatbin = fatbin.map_err(|error| Diagnostic::bad_input("the linked image", error))?;
    if options.save_temps {
        let save =
            |ending: String, parts: &[&[u8]]| write_file(&saved_name(options, &ending), parts);
        cubins.iter().try_for_each(|it| save(format!("{}.cubin", it.arch), &[&it.image]))?;
        save("fatbin".into(), &fatbin.slices())?;
    }
    let modules: IndexSet<_> = cubins.iter().flat_map(|cubin| cubin.modules.clone()).collect();
    let (host, modules) = (host(options, files)?, &Vec::from_iter(modules));
    let mut warnings = Vec::new();
    let object =
        Registration { host, modules, pin: &options.pin, files }.object(fatbin, &mut warnings)?;
    console::report(&warnings);
    Ok(object)
}

fn request(args: Vec<OsString>, disk: &Disk) -> Result<Request> {
    let mut request = Request::for_vendor(Vendor::Cuda);
    request.apply(args, disk).map(|()| request)
}

/// The words that every architecture's link has.
fn common_words(options: &Options) -> Vec<OsString> {
    let toolkit =
        options.cuda_path.iter().flat_map(|root| TOOLKIT_LIBRARIES.map(|it| root.join(it)));
    let folders = options.library_path.iter().cloned().chain(toolkit);
    let mut words: Vec<_> = folders.map(|folder| joined("--library-path=", folder)).collect();
    words.extend(options.cuda_path.iter().map(|root| joined("--cuda-path=", root)));
    words.extend(options.device_debug.then(|| "-g".into()));
    words.extend(options.inputs.iter().cloned());
    words
}

fn link_words(options: &Options, arch: Arch) -> Vec<OsString> {
    let target = Target::Nvptx(Some(arch));
    let mut words = vec![format!("-arch={arch}").into()];
    words.extend(common_words(options));
    // As under nvcc, it is linked only if it is found and something refers to it.
    words.extend((options.cudadevrt.as_deref() != Some("none")).then(|| "-lcudadevrt".into()));
    words.extend(words_for(target, &options.script).map(|file| joined("--script=", file)));
    words.extend(words_for(target, &options.map).map(|file| joined("--Map=", file)));
    words.extend(options.nvlink_words());
    words.extend(words_for(target, &options.device_linker));
    words
}

fn link_all(
    lines: Vec<(Arch, Vec<OsString>)>,
    files: &[InputFile],
    disk: &Disk,
) -> Result<Vec<Cubin>> {
    let parse = |(arch, words)| Ok((arch, request(words, disk)?));
    let mut links: Vec<_> = lines.into_iter().map(parse).collect::<Result<_>>()?;
    let target = |arch| Target::Nvptx(Some(arch));
    targets::separate_reports(&mut Vec::from_iter(
        links.iter_mut().map(|(arch, it)| (target(*arch), it)),
    ));

    let mut threads = None;
    let _tokens = crate::sys::jobs::claim(&mut threads);
    let bytes = files.iter().map(|file| file.bytes.len()).sum();
    let whole = files.iter().filter(|file| file.member.is_none());
    let opened: HashMap<_, _> = whole.map(|file| (&*file.path, file.bytes)).collect();
    let link = |(arch, mut request): (Arch, Request), threads: NonZeroUsize| {
        request.options.threads.get_or_insert(threads);
        let mut image = Image::default();
        let inputs: Vec<_> = request.inputs.iter().map(|it| reuse(it, &opened)).collect();
        let driver::link::Linked { mut report, side_files } =
            driver::link::link(&request, &inputs, disk, &Installed, &mut image);
        report.diagnostics.extend(console::deliver(&side_files).err().into_iter().flatten());
        let modules = std::mem::take(&mut report.cuda.modules);
        (target(arch), targets::outcome(Cubin { arch, image, modules }, report))
    };
    targets::conclude(Schedule { at_once: None, threads, bytes }.run(links, link))
}

/// All the links share one copy of each object.
fn reuse<'a>(input: &Input<'a>, opened: &HashMap<&Path, &'a [u8]>) -> Input<'a> {
    let Source::Path(path) = &input.source else { return input.clone() };
    let Some(&bytes) = opened.get(&**path) else { return input.clone() };
    Input { source: Source::Bytes { name: path.display().to_string(), bytes }, ..*input }
}

fn host(options: &Options, files: &[InputFile]) -> Result<Host> {
    let triple = options.host_triple.as_deref().unwrap_or(std::env::consts::ARCH);
    let host = files.iter().find_map(|file| Host::of(file.bytes)).or(Host::from_triple(triple));
    let unknown = || {
        Diagnostic::error(
            Code::Unsupported,
            format!("the host {triple} is neither x86-64 nor AArch64"),
        )
    };
    Ok(host.ok_or_else(unknown)?)
}

fn saved_name(options: &Options, ending: &str) -> PathBuf {
    joined(options.output.file_stem().unwrap_or_default(), format!(".{ending}")).into()
}
