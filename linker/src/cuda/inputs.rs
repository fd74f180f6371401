//! From files of any kind to the cubins for one architecture.
//!
//! A fatbin or a host object offers a module in several forms; we take the nearest cubin or else
//! have its PTX compiled. As under nvlink, an archive of host objects is linked whole, since any
//! member may hold a kernel that the host launches. Archives of bare cubins follow ld's rules.
//!
//! The order of the cubins decides which weak copy wins and where data lies. nvlink reads the files
//! that are named by their paths first, and then the `-l` libraries.

use super::dynamic_arrays::{self, Declaration};
use super::host::Launches;
use super::{Options, runtime};
use crate::base::workers::Workers;
use crate::input::InputFile;
use crate::input::codegen::{Codegen, Ptx};
use crate::{Code, Diagnostic, Errors, Report, Result};
use gpuld_formats::cuda::Arch;
use gpuld_formats::elf::Elf;
use gpuld_formats::embedded::{Holds, nvcc};
use gpuld_formats::fatbin::{self, Entry, Kind};
use gpuld_formats::{FileKind, offload_binary, ptx};
use object::elf;
use std::borrow::Cow;
use std::collections::BTreeSet;

/// One module, in all the forms that a file has of it.
struct Offer<'a> {
    file: InputFile<'a>,
    id: Option<&'a [u8]>,
    /// Empty for a bare cubin.
    entries: Vec<Entry<'a>>,
    /// Its host object lists the kernels that it launches.
    lists_launches: bool,
}

/// What the input files hold.
#[derive(Default)]
struct Contents<'a> {
    offers: Vec<Offer<'a>>,
    /// The modules that an earlier device link has already registered.
    linked_ids: Vec<&'a [u8]>,
    /// The patterns of the kernels that the program's host code names, and that the runtime's does.
    launched: Vec<&'a [u8]>,
    launched_by_runtime: Vec<&'a [u8]>,
    /// Some object, such as one of plain C++, may use kernels without listing them.
    has_unlisted_launches: bool,
}

pub struct Selection<'a> {
    pub cubins: Vec<InputFile<'a>>,
    /// The architecture that was asked for, or that the fatbins agree on.
    pub arch: Option<Arch>,
    /// Each module's id, and the cubin without which it is not part of the link.
    pub modules: Vec<(&'a [u8], Option<&'a [u8]>)>,
    pub hints: Hints,
}

/// What the files around the cubins tell about the program.
pub struct Hints {
    /// `None` if every kernel may be launched.
    pub launches: Option<Launches>,
    pub dynamic_arrays: Vec<Declaration>,
}

/// `made` keeps the cubins that are decompressed or compiled.
pub fn select<'a>(
    files: Vec<InputFile<'a>>,
    all_options: &crate::Options,
    codegen: &dyn Codegen,
    made: &'a elsa::FrozenVec<Vec<u8>>,
    workers: &Workers,
    report: &mut Report,
) -> Result<Selection<'a>> {
    let (_span, options) = (workers.span("select"), &all_options.cuda);
    let mut contents = gather(files, options, workers, report)?;
    let offers = &mut contents.offers;
    let arch = options.arch.map_or_else(|| only_arch(offers), |arch| Ok(Some(arch)))?;
    let images = match arch.filter(|_| offers.iter().any(|offer| !offer.entries.is_empty())) {
        Some(arch) => {
            let mut images = take_images(offers, arch, options, codegen, workers, report)?;
            add_runtime(offers, &mut images, arch, codegen, workers)?;
            images
        }
        None => offers.iter().map(|offer| Some(offer.file.bytes.into())).collect(),
    };
    contents.has_unlisted_launches |=
        offers.iter().zip(&images).any(|(offer, image)| !offer.lists_launches && image.is_some());
    let launches = launches(&contents, options, all_options.no_repair);
    let offers = contents.offers;
    let dynamic_arrays = match arch.filter(|_| !all_options.no_repair) {
        Some(arch) => {
            let pairs = Vec::from_iter(offers.iter().zip(&images));
            let found = workers
                .map(&pairs, |(offer, image)| declared_arrays(offer, image.as_deref(), arch));
            Errors::gather(found)?.concat()
        }
        None => Vec::new(),
    };
    let mut selection = Selection {
        cubins: Vec::with_capacity(offers.len()),
        arch,
        modules: Vec::new(),
        hints: Hints { launches, dynamic_arrays },
    };
    for (offer, image) in offers.into_iter().zip(images) {
        let bytes = image.map(|image| match image {
            Cow::Borrowed(bytes) => bytes,
            Cow::Owned(bytes) => made.push_get(bytes),
        });
        if bytes.is_some() || !offer.file.on_demand {
            selection
                .modules
                .extend(offer.id.map(|id| (id, bytes.filter(|_| offer.file.on_demand))));
        }
        selection.cubins.extend(bytes.map(|bytes| InputFile {
            bytes,
            kind: FileKind::of(bytes),
            ..offer.file
        }));
    }
    Ok(selection)
}

/// The modules of all the files, each once, in nvlink's order.
fn gather<'a>(
    mut files: Vec<InputFile<'a>>,
    options: &Options,
    workers: &Workers,
    report: &mut Report,
) -> Result<Contents<'a>> {
    files.sort_by_key(|file| file.from_library_search && file.kind != FileKind::Cubin);
    let mut all = Contents::default();
    for contents in Errors::gather(workers.map_owned(files, |file| open(file, options)))? {
        all.offers.extend(contents.offers);
        all.linked_ids.extend(contents.linked_ids);
        all.launched.extend(contents.launched);
        all.launched_by_runtime.extend(contents.launched_by_runtime);
        all.has_unlisted_launches |= contents.has_unlisted_launches;
    }
    let linked_ids: foldhash::HashSet<_> = all.linked_ids.iter().collect();
    let mut first_copies = foldhash::HashMap::default();
    all.offers.retain(|offer| {
        if offer.file.kind == FileKind::Cubin && is_linked(offer.file.bytes) {
            let warning = Diagnostic::warning(
                Code::Unsupported,
                format!("{} is already linked, and is left out", offer.file),
            );
            report.warn(warning.file(&offer.file).help("compile it with -rdc=true"));
            return false;
        }
        let Some(id) = offer.id else { return true };
        // The host linker too passes over a member whose module it already has. Two objects that
        // differ are both linked, so that neither's code is lost without a message.
        let is_repeat = |first: &[u8]| offer.file.member.is_some() || first == offer.file.bytes;
        let first = first_copies.get(id).copied();
        first_copies.entry(id).or_insert(offer.file.bytes);
        !linked_ids.contains(&id) && !first.is_some_and(is_repeat)
    });
    Ok(all)
}

fn is_linked(cubin: &[u8]) -> bool {
    cubin.get(16..18) == Some(&elf::ET_EXEC.0.to_le_bytes())
}

fn open<'a>(file: InputFile<'a>, options: &Options) -> Result<Contents<'a>> {
    let offer = |entries| Offer { file: file.clone(), id: None, entries, lists_launches: false };
    let offers = match (file.kind, ptx::Header::read(file.bytes)) {
        (FileKind::Cubin, _) => vec![offer(Vec::new())],
        _ if file.is_nvptx_bitcode() => vec![offer(Vec::new())],
        (FileKind::Fatbin, _) => file
            .blame(fatbin::parse(file.bytes))?
            .into_iter()
            .map(|it| it.entries)
            .filter(|it| !it.is_empty())
            .map(offer)
            .collect(),
        (FileKind::HostElf, _) => return open_host_object(file, options),
        (_, Some(ptx)) => vec![offer(vec![entry(Kind::PTX, file.blame(ptx.arch())?, file.bytes)])],
        // Host libraries hold all sorts of things.
        (FileKind::Other | FileKind::Bitcode | FileKind::AmdgpuElf, _) if file.member.is_some() => {
            Vec::new()
        }
        (kind, _) => {
            let error = Diagnostic::error(
                Code::BadInput,
                format!("{file} is {}, which cannot go into a cubin", kind.describe()),
            );
            return Err(error
                .file(&file)
                .help("the inputs are cubins, PTX, fatbins, host objects and archives of them")
                .into());
        }
    };
    // nvlink takes any ELF file in an archive for a host object.
    let has_unlisted_launches = file.member.is_some() && file.bytes.starts_with(&elf::ELFMAG);
    Ok(Contents { offers, has_unlisted_launches, ..Contents::default() })
}

fn entry(kind: Kind, arch: Arch, stored: &[u8]) -> Entry<'_> {
    Entry {
        kind,
        arch,
        version: (0, 0),
        flags: 0,
        identifier: &[],
        options: &[],
        stored,
        size: stored.len() as u64,
    }
}

fn open_host_object<'a>(file: InputFile<'a>, options: &Options) -> Result<Contents<'a>> {
    let object = file.blame(Elf::parse(file.bytes))?;
    let nvcc::Object { modules, linked_ids, kernels } = file.blame(nvcc::Object::read(&object))?;
    let (is_runtime, is_object) =
        (runtime::is_runtime(&file), object.header().e_type == elf::ET_REL);
    let file = InputFile { on_demand: is_runtime && !options.keep_system_libraries, ..file };
    let mut offers = Vec::new();
    for nvcc::Module { id, entries } in
        modules.into_iter().filter(|module| !module.entries.is_empty())
    {
        offers.push(Offer { file: file.clone(), id, entries, lists_launches: kernels.is_some() });
    }
    let from_clang = |image: offload_binary::Entry<'a>| {
        let kind = match FileKind::of(image.image) {
            FileKind::Cubin => Kind::CUBIN,
            FileKind::Bitcode => Kind::LTO_IR,
            _ => Kind::PTX,
        };
        Some(entry(kind, image.arch().parse().ok()?, image.image))
    };
    let images: gpuld_formats::Result<Vec<_>> =
        Holds::UnlinkedImages.in_file(&object).map(offload_binary::parse).collect();
    let mut entries = file.blame(images)?.into_iter().flatten().filter_map(from_clang).peekable();
    // An object merged by `ld -r` holds several modules, so an architecture that recurs starts another.
    while entries.peek().is_some() {
        let mut archs = BTreeSet::new();
        let module =
            std::iter::from_fn(|| entries.next_if(|entry| archs.insert(entry.arch))).collect();
        offers.push(Offer { file: file.clone(), id: None, entries: module, lists_launches: false });
    }
    // A shared library can launch only the kernels of its own device link.
    let has_unlisted_launches = kernels.is_none() && (is_object || file.member.is_some());
    let contents = Contents { offers, linked_ids, has_unlisted_launches, ..Contents::default() };
    Ok(match kernels.filter(|_| is_object).unwrap_or_default() {
        kernels if is_runtime => Contents { launched_by_runtime: kernels, ..contents },
        kernels => Contents { launched: kernels, ..contents },
    })
}

/// The architecture to link for when none is named: the bare cubins', or the only one on offer.
fn only_arch(offers: &[Offer]) -> Result<Option<Arch>> {
    let wanted = || offers.iter().filter(|offer| !offer.file.on_demand || offer.entries.is_empty());
    if offers.iter().all(|offer| offer.entries.is_empty()) {
        return Ok(None);
    }
    let of_cubin = |offer: &Offer| {
        Arch::of(&Elf::parse(offer.file.bytes).ok().filter(|_| offer.entries.is_empty())?).ok()
    };
    let of_kind = |kind| {
        wanted()
            .flat_map(|offer| &offer.entries)
            .filter(|it| it.kind == kind)
            .map(|it| it.arch)
            .collect::<BTreeSet<_>>()
    };
    let candidates = [
        wanted().filter_map(of_cubin).max().into_iter().collect(),
        of_kind(Kind::CUBIN),
        of_kind(Kind::PTX),
        of_kind(Kind::LTO_IR),
    ];
    match candidates.into_iter().find(|archs| !archs.is_empty()) {
        Some(archs) if archs.len() == 1 => Ok(archs.first().copied()),
        archs => {
            let error = Diagnostic::error(
                Code::Usage,
                "the inputs do not tell which architecture to link for",
            );
            Err(error
                .note(format!(
                    "they hold code for: {}",
                    list(archs.into_iter().flatten().map(|it| it.to_string()))
                ))
                .help("choose one, as in -arch=sm_80")
                .into())
        }
    }
}

fn list(names: impl IntoIterator<Item = String>) -> String {
    let names: indexmap::IndexSet<_> = names.into_iter().collect();
    if names.is_empty() { "nothing".into() } else { Vec::from_iter(names).join(", ") }
}

fn forms<'o>(entries: impl Iterator<Item = &'o Entry<'o>>) -> String {
    let form = |entry: &Entry| match entry.kind {
        Kind::CUBIN => entry.arch.to_string(),
        Kind::PTX => format!("PTX for {}", entry.arch),
        _ => format!("LTO IR for {}", entry.arch),
    };
    list(entries.map(form))
}

/// The form of a module that suits `target` best.
fn best<'o, 'a>(offer: &'o Offer<'a>, target: Arch) -> Option<&'o Entry<'a>> {
    let merit = |entry: &Entry| match entry.kind {
        Kind::CUBIN => entry.arch.links_for(target).then_some(2),
        Kind::PTX => entry.arch.compiles_for(target).then_some(1),
        _ => entry.arch.compiles_for(target).then_some(0),
    };
    let suitable = offer.entries.iter().rev().filter_map(|entry| Some((merit(entry)?, entry)));
    suitable
        .max_by_key(|&(merit, entry)| (merit, entry.arch.sm, entry.arch.variant == target.variant))
        .map(|(_, entry)| entry)
}

/// By offer: its cubin, if it has one for `target`. The runtime's waits for [`add_runtime`].
fn take_images<'a>(
    offers: &[Offer<'a>],
    target: Arch,
    options: &Options,
    codegen: &dyn Codegen,
    workers: &Workers,
    report: &mut Report,
) -> Result<Vec<Option<Cow<'a, [u8]>>>> {
    let (misfits, fits): (Vec<_>, Vec<_>) = offers
        .iter()
        .filter(|it| !it.file.on_demand || it.entries.is_empty())
        .partition(|it| !it.entries.is_empty() && best(it, target).is_none());
    if fits.is_empty() && !misfits.is_empty() {
        let error =
            Diagnostic::error(Code::TargetMismatch, format!("no input has code for {target}"));
        let error = error
            .note(format!("they hold: {}", forms(misfits.iter().flat_map(|offer| &offer.entries))));
        return Err(error
            .help(format!("link for one of those, or compile with -arch={target}"))
            .into());
    }
    for offer in misfits.iter().filter(|_| !options.suppress_arch_warning) {
        let warning = Diagnostic::warning(
            Code::TargetMismatch,
            format!("{} has no code for {target}, and is left out", offer.file),
        );
        report.warn(
            warning.file(&offer.file).note(format!("it holds: {}", forms(offer.entries.iter()))),
        );
    }
    // Compiling PTX takes far longer than its size suggests.
    let cost = |entry: &Entry| {
        (entry.size as usize).saturating_mul(if entry.kind == Kind::CUBIN { 1 } else { 1 << 10 })
    };
    workers.expect(
        fits.iter()
            .filter_map(|offer| best(offer, target))
            .map(cost)
            .fold(0, usize::saturating_add),
    );
    Errors::gather(workers.map(offers, |offer| match offer.is_optional_runtime() {
        true => Ok(None),
        false => image(offer, target, codegen),
    }))
}

/// Takes the runtime where nvlink does. Where a later input needs it, which is an error for
/// nvlink, it is offered to resolution like a member of an archive.
fn add_runtime<'a>(
    offers: &mut [Offer<'a>],
    images: &mut [Option<Cow<'a, [u8]>>],
    target: Arch,
    codegen: &dyn Codegen,
    workers: &Workers,
) -> Result<()> {
    let Some(turn) = offers.iter().position(Offer::is_optional_runtime) else { return Ok(()) };
    let cubins = |is_wanted: &dyn Fn(usize) -> bool| -> Vec<&[u8]> {
        let wanted = images.iter().enumerate().filter(|&(index, _)| is_wanted(index));
        wanted.filter_map(|(_, image)| image.as_deref()).collect()
    };
    let earlier = cubins(&|index| index < turn && !offers[index].file.on_demand);
    let available = cubins(&|index| index < turn || offers[index].file.on_demand);
    let all = cubins(&|_| true);
    let is_taken = runtime::lacks_a_function(&earlier, &available, workers);
    let has_bitcode = offers.iter().any(|offer| offer.file.kind == FileKind::Bitcode);
    if is_taken
        || has_bitcode
        || (all.len() > earlier.len() && runtime::lacks_a_function(&all, &all, workers))
    {
        for (offer, slot) in offers.iter_mut().zip(images) {
            if offer.is_optional_runtime() {
                *slot = image(offer, target, codegen)?;
                offer.file.on_demand = !is_taken || slot.is_none();
            }
        }
    }
    Ok(())
}

impl Offer<'_> {
    fn is_optional_runtime(&self) -> bool {
        self.file.on_demand && runtime::is_runtime(&self.file) && !self.entries.is_empty()
    }
}

fn image<'a>(
    offer: &Offer<'a>,
    target: Arch,
    codegen: &dyn Codegen,
) -> Result<Option<Cow<'a, [u8]>>> {
    let file = &offer.file;
    let Some(entry) = best(offer, target) else {
        return Ok(offer.entries.is_empty().then_some(file.bytes.into()));
    };
    match entry.kind {
        Kind::CUBIN => Ok(Some(file.blame(entry.contents())?).filter(|cubin| !is_linked(cubin))),
        Kind::PTX => {
            let (text, options) =
                (&file.blame(entry.contents())?, &String::from_utf8_lossy(entry.options));
            Ok(Some(
                codegen
                    .assemble_ptx(Ptx { file: &file.to_string(), text, options, target })?
                    .into(),
            ))
        }
        _ => {
            let error = Diagnostic::error(
                Code::Unsupported,
                format!("{file} has only LTO IR for {target}, which only its compiler can link"),
            );
            Err(error
                .file(file)
                .help("drop -dlto and code=lto_NN (for clang, -foffload-lto) when compiling it")
                .into())
        }
    }
}

/// The dynamic shared arrays in a module's PTX for `target`, if its cubin lacks their alignments.
fn declared_arrays(offer: &Offer, cubin: Option<&[u8]>, target: Arch) -> Result<Vec<Declaration>> {
    let texts = offer.entries.iter().filter(|entry| entry.kind == Kind::PTX);
    let nearest = texts.filter(|text| text.arch.compiles_for(target)).max_by_key(|text| text.arch);
    let Some(entry) = nearest.filter(|_| cubin.is_some_and(dynamic_arrays::lacks_an_alignment))
    else {
        return Ok(Vec::new());
    };
    let text = offer.file.blame(entry.contents())?;
    Ok(ptx::dynamic_shared_arrays(&text).map(|(name, align)| (name.to_vec(), align)).collect())
}

/// As under nvlink, kernels are removed only if every input lists its launches, and some list has one.
fn launches(contents: &Contents, options: &Options, no_repair: bool) -> Option<Launches> {
    if !options.kernels_used.is_empty() || (no_repair && !options.variables_used.is_empty()) {
        return Some(Launches::containing(&options.kernels_used));
    }
    let keeps_all =
        options.ignore_host_info || contents.has_unlisted_launches || contents.launched.is_empty();
    (!keeps_all)
        .then(|| Launches::new(contents.launched.iter().chain(&contents.launched_by_runtime)))
}
