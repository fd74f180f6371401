//! From files of any kind to the cubins for one architecture, with their symbols resolved.

pub mod forms;
pub mod hints;
mod lto;
pub mod modules;
pub mod names;
pub mod resolve;
pub mod runtime;

use crate::base::workers::Workers;
use crate::input::InputFile;
use crate::input::codegen::Codegen;
use crate::{Errors, Report, Result};
use forms::{only_arch, take_images};
use gpuld_formats::FileKind;
use gpuld_formats::cuda::Arch;
use hints::{Hints, declared_arrays};
use modules::gather;
use runtime::add_runtime;
use std::borrow::Cow;

pub struct Selection<'a> {
    pub cubins: Vec<InputFile<'a>>,
    /// The architecture that was asked for, or that the fatbins agree on.
    pub arch: Option<Arch>,
    /// Each module's id, and the cubin without which it is not part of the link.
    pub modules: Vec<(&'a [u8], Option<&'a [u8]>)>,
    pub hints: Hints,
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
    let mut contents = gather(files, all_options, workers, report)?;
    let arch = options.arch.map_or_else(|| only_arch(&contents.modules), |arch| Ok(Some(arch)))?;
    let optimized_ids = match arch.filter(|_| options.lto) {
        Some(arch) => lto::optimize(&mut contents, arch, all_options, codegen, made)?,
        None => Vec::new(),
    };
    let modules = &mut contents.modules;
    let images = match arch.filter(|_| modules.iter().any(|module| !module.entries.is_empty())) {
        Some(arch) => {
            let mut images = take_images(modules, arch, options, codegen, workers, report)?;
            add_runtime(modules, &mut images, arch, codegen, workers)?;
            images
        }
        None => modules.iter().map(|module| Some(module.file.bytes.into())).collect(),
    };
    let launches = hints::launches(&contents, options, all_options.no_repair);
    let used_variables = hints::used_variables(&contents, options, report);
    let modules = contents.modules;
    let dynamic_arrays = match arch.filter(|_| !all_options.no_repair) {
        Some(arch) => {
            let pairs = Vec::from_iter(modules.iter().zip(&images));
            let found = workers
                .map(&pairs, |(module, image)| declared_arrays(module, image.as_deref(), arch));
            Errors::gather(found)?.concat()
        }
        None => Vec::new(),
    };
    let mut selection = Selection {
        cubins: Vec::with_capacity(modules.len()),
        arch,
        modules: optimized_ids.into_iter().map(|id| (id, None)).collect(),
        hints: Hints { launches, used_variables, dynamic_arrays },
    };
    for (module, image) in modules.into_iter().zip(images) {
        let bytes = image.map(|image| match image {
            Cow::Borrowed(bytes) => bytes,
            Cow::Owned(bytes) => made.push_get(bytes),
        });
        if bytes.is_some() || !module.file.on_demand {
            selection
                .modules
                .extend(module.id.map(|id| (id, bytes.filter(|_| module.file.on_demand))));
        }
        selection.cubins.extend(bytes.map(|bytes| InputFile {
            bytes,
            kind: FileKind::of(bytes),
            ..module.file
        }));
    }
    Ok(selection)
}
