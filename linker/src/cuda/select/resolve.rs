//! Symbol resolution, and the architecture that the chosen cubins are linked for.

use crate::base::workers::Workers;
use crate::cuda::attributes::records;
use crate::cuda::symbol_kinds::WeakCopy;
use crate::cuda::unknown;
use crate::input::InputFile;
use crate::input::object::Object;
use crate::resolve;
use crate::resolve::bitcode::Compilation;
use crate::resolve::{Resolution, Rules};
use crate::script::Script;
use crate::{Code, Diagnostic, Errors, Result};
use gpuld_formats::cuda::{self, Arch, note, nvinfo};
use gpuld_formats::elf::{Place, Symbol};
use object::elf;
use std::cell::{OnceCell, RefCell};

/// Those of CUDA 12.0 to 13.5. Another's limits and tables would be a guess.
const KNOWN_ARCHITECTURES: [u16; 22] =
    [50, 52, 53, 60, 61, 62, 70, 72, 75, 80, 86, 87, 88, 89, 90, 100, 101, 103, 107, 110, 120, 121];

/// `None` if the link ends after code generation.
pub fn resolve<'a>(
    cubins: Vec<InputFile<'a>>,
    requested: Option<Arch>,
    script: &'a Script,
    options: &'a crate::Options,
    compilation: &Compilation<'a, '_>,
    workers: &Workers,
    report: &mut crate::Report,
) -> Result<Option<(Resolution<'a>, Arch)>> {
    let mut rules = Rules { required: &options.undefined, ..Rules::default() };
    script.require(&mut rules);
    let Some(cubins) = compilation.run(cubins, &mut rules, workers, report)? else {
        return Ok(None);
    };
    let objects = resolve::parse(cubins, workers)?;
    let arch = choose_arch(&objects, requested)?;
    let facts = vec![OnceCell::new(); objects.len()];
    let is_cuda_13 = objects.iter().any(is_from_cuda_13);
    let describe = |(object, symbol): (&Object, Symbol)| {
        let (registers, virtual_sm) = facts[object.id.index()]
            .get_or_init(|| (count_registers(object, is_cuda_13), note::virtual_sm(&object.elf)));
        WeakCopy { registers: registers[symbol.index() as usize], virtual_sm: *virtual_sm }
    };
    // Only of the names whose first copy has been replaced.
    let first_copies = RefCell::new(foldhash::HashMap::default());
    let replaces = |copies @ [(object, symbol), _]: [(&Object, Symbol); 2]| {
        let ([best, new], name) = (copies.map(describe), object.global(symbol.index()));
        let first = first_copies.borrow().get(&name).copied().unwrap_or(best);
        let replaces = symbol.kind() == elf::STT_FUNC && new.replaces(best, first);
        first_copies.borrow_mut().extend(replaces.then_some((name, first)));
        replaces
    };
    let rules = Rules { replaces_weak: Some(&replaces), ..rules };
    Ok(Some((resolve::resolve(objects, &rules, workers)?, arch)))
}

pub fn linked_modules(modules: &[(&[u8], Option<&[u8]>)], resolution: &Resolution) -> Vec<String> {
    if modules.is_empty() {
        return Vec::new();
    }
    let cubins: foldhash::HashSet<_> =
        resolution.objects.iter().map(|object| object.file.bytes.as_ptr()).collect();
    let linked = modules
        .iter()
        .filter(|(_, cubin)| cubin.is_none_or(|bytes| cubins.contains(&bytes.as_ptr())));
    linked.map(|(id, _)| String::from_utf8_lossy(id).into_owned()).collect()
}

/// Checks that the objects can be linked for `requested`, or else picks an architecture that suits all.
pub fn choose_arch(objects: &[Object], requested: Option<Arch>) -> Result<Arch> {
    let archs =
        Errors::gather(objects.iter().map(|object| unknown::blame(object, Arch::of(&object.elf))))?;
    let no_input = || {
        Diagnostic::error(Code::Usage, "there is no device code to tell the architecture from")
            .help("name it, as in -arch=sm_80")
    };
    let target = requested.or(archs.iter().copied().max()).ok_or_else(no_input)?;
    if !KNOWN_ARCHITECTURES.contains(&target.sm) {
        let error = Diagnostic::error(Code::Unsupported, format!("{target} is not supported"));
        return Err(error
            .help("gpuld links for sm_50 and later, up to the architectures of CUDA 13.5")
            .unknown()
            .into());
    }
    let misfits = objects.iter().zip(archs).filter(|(object, arch)| {
        !object.file.on_demand && !arch.links_for_under(target, || note::toolkit(&object.elf))
    });
    Errors(misfits.map(|(object, arch)| mismatch(object, arch, target)).collect())
        .check()
        .map(|()| target)
}

pub fn is_from_cuda_13(object: &Object) -> bool {
    object.elf.header().abi_version >= 8
        && object
            .elf
            .sections()
            .any(|section| section.has(note::SHF_TARGET) && section.name() == b".note.nv.cuinfo")
}

pub fn mismatch(object: &Object, arch: Arch, target: Arch) -> Diagnostic {
    let message = format!("{} is for {arch}, which cannot be linked for {target}", object.file);
    Diagnostic::error(Code::TargetMismatch, message)
        .file(&object.file)
        .help(format!("compile it for {target}, or link with -arch={arch}"))
}

/// The register count of each function by symbol index, which decides between weak copies.
/// nvlink 12 looks only at the section headers, which lack it from sm_90.
pub fn count_registers(object: &Object, is_cuda_13: bool) -> Vec<u32> {
    if !is_cuda_13 {
        let in_header = |symbol: Symbol| match symbol.place() {
            Place::Section(code) => object.elf.section(code).info() >> 24,
            _ => 0,
        };
        return object.symbols.iter().map(in_header).collect();
    }
    let mut counts = vec![0; object.symbols.len() as usize];
    let info = object
        .elf
        .sections()
        .find(|section| section.kind() == cuda::SHT_INFO && section.info() == 0);
    for record in records(info.map_or(&[], |section| section.data())) {
        let count = record.words().next().and_then(|symbol| counts.get_mut(symbol as usize));
        if let (nvinfo::REGCOUNT, Some(count)) = (record.attribute, count) {
            *count = record.number();
        }
    }
    counts
}
