//! Which form of each module is linked: the nearest cubin for the target, or else its PTX.

use super::modules::{Module, already_linked, is_linked};
use crate::base::workers::Workers;
use crate::cuda::options::Options;
use crate::cuda::unknown;
use crate::input::codegen::{Codegen, Ptx};
use crate::{Code, Diagnostic, Errors, Report, Result};
use gpuld_formats::cuda::{Arch, note};
use gpuld_formats::elf::Elf;
use gpuld_formats::fatbin::{Entry, Kind};
use std::borrow::Cow;
use std::collections::BTreeSet;

/// The architecture to link for when none is named: the bare cubins', or the only one that the modules have.
pub fn only_arch(modules: &[Module]) -> Result<Option<Arch>> {
    let wanted =
        || modules.iter().filter(|module| !module.file.on_demand || module.entries.is_empty());
    if modules.iter().all(|module| module.entries.is_empty()) {
        return Ok(None);
    }
    let of_cubin = |module: &Module| {
        Arch::of(&Elf::parse(module.file.bytes).ok().filter(|_| module.entries.is_empty())?).ok()
    };
    let of_kind = |kind| {
        wanted()
            .flat_map(|module| &module.entries)
            .filter(|entry| entry.kind == kind)
            .map(|entry| entry.arch)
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
                    list(archs.into_iter().flatten().map(|arch| arch.to_string()))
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
        Kind::LTO_IR => format!("LTO IR for {}", entry.arch),
        Kind(number) => format!("an entry of kind {number} for {}", entry.arch),
    };
    list(entries.map(form))
}

/// The form of a module that suits `target` best.
pub fn best<'o, 'a>(module: &'o Module<'a>, target: Arch) -> Option<&'o Entry<'a>> {
    let merit = |entry: &Entry| match entry.kind {
        Kind::CUBIN => entry.arch.links_for_under(target, || toolkit(entry)).then_some(2),
        Kind::PTX => entry.arch.compiles_for(target).then_some(1),
        Kind::LTO_IR => entry.arch.compiles_for(target).then_some(0),
        _ => None,
    };
    let suitable = module.entries.iter().rev().filter_map(|entry| Some((merit(entry)?, entry)));
    suitable
        .max_by_key(|&(merit, entry)| (merit, entry.arch.sm, entry.arch.variant == target.variant))
        .map(|(_, entry)| entry)
}

/// By module: its cubin, if it has one for `target`. The runtime's is taken later, if at all.
pub fn take_images<'a>(
    modules: &[Module<'a>],
    target: Arch,
    options: &Options,
    codegen: &dyn Codegen,
    workers: &Workers,
    report: &mut Report,
) -> Result<Vec<Option<Cow<'a, [u8]>>>> {
    Errors(modules.iter().filter_map(|module| unknown_form(module, target)).collect()).check()?;
    let (misfits, fits): (Vec<_>, Vec<_>) = modules
        .iter()
        .filter(|module| !module.file.on_demand || module.entries.is_empty())
        .partition(|module| !module.entries.is_empty() && best(module, target).is_none());
    if fits.is_empty() && !misfits.is_empty() {
        let error =
            Diagnostic::error(Code::TargetMismatch, format!("no input has code for {target}"));
        let error = error.note(format!(
            "they hold: {}",
            forms(misfits.iter().flat_map(|module| &module.entries))
        ));
        return Err(error
            .help(format!("link for one of those, or compile with -arch={target}"))
            .into());
    }
    for module in misfits.iter().filter(|_| !options.suppress_arch_warning) {
        let warning = Diagnostic::warning(
            Code::TargetMismatch,
            format!("{} has no code for {target}, and is left out", module.file),
        );
        report.warn(
            warning.file(&module.file).note(format!("it holds: {}", forms(module.entries.iter()))),
        );
    }
    // Compiling PTX takes far longer than its size suggests.
    let cost = |entry: &Entry| {
        (entry.size as usize).saturating_mul(if entry.kind == Kind::CUBIN { 1 } else { 1 << 10 })
    };
    workers.expect(
        fits.iter()
            .filter_map(|module| best(module, target))
            .map(cost)
            .fold(0, usize::saturating_add),
    );
    let mut images =
        Errors::gather(workers.map(modules, |module| match module.is_optional_runtime() {
            true => Ok(None),
            false => image(module, target, codegen),
        }))?;
    for (module, image) in modules.iter().zip(&mut images) {
        if image.take_if(|cubin| is_linked(cubin)).is_some() {
            report.warn(already_linked(&module.file));
        }
    }
    Ok(images)
}

/// An entry of an unknown kind may hold code that the module's cubin lacks.
fn unknown_form(module: &Module, target: Arch) -> Option<Diagnostic> {
    const KNOWN: [Kind; 4] = [Kind::CUBIN, Kind::PTX, Kind::LTO_IR, Kind::RELOCATABLE_PTX];
    let mut unknown = module.entries.iter().filter(|entry| !KNOWN.contains(&entry.kind));
    let Entry { kind, arch, .. } = unknown.find(|entry| entry.arch.compiles_for(target))?;
    let message = format!("{}: unknown fatbin entry of kind {} for {arch}", module.file, kind.0);
    let cubin = module.entries.iter().find(|entry| entry.kind == Kind::CUBIN);
    let cubin = cubin.and_then(|entry| entry.contents().ok()).unwrap_or_default();
    Some(unknown::explain(Diagnostic::error(Code::Unsupported, message), &module.file, &cubin))
}

pub fn image<'a>(
    module: &Module<'a>,
    target: Arch,
    codegen: &dyn Codegen,
) -> Result<Option<Cow<'a, [u8]>>> {
    let file = &module.file;
    let Some(entry) = best(module, target) else {
        return Ok(module.entries.is_empty().then_some(file.bytes.into()));
    };
    match entry.kind {
        Kind::CUBIN => Ok(Some(file.blame(entry.contents())?)),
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
                format!("{file} has only LTO IR for {target}, and the link does not optimize it"),
            );
            Err(error
                .file(file)
                .help("link with -dlto; or, if clang compiled it, use gpuld wrap")
                .into())
        }
    }
}

fn toolkit(cubin: &Entry) -> Option<note::Toolkit> {
    note::toolkit(&Elf::parse(&cubin.contents().ok()?).ok()?)
}
