//! NVIDIA's link-time optimization: the modules that have LTO IR become one module of PTX.
//!
//! Only the user's toolkit can read that IR. What it makes is then compiled and linked like any other
//! PTX, so scripts, maps and budgets apply to it.

use super::modules::{Contents, Module, entry};
use crate::input::InputFile;
use crate::input::codegen::{Arena, Codegen, LtoProgram, generated_name};
use crate::{Code, Diagnostic, Options, Result};
use gpuld_formats::FileKind;
use gpuld_formats::cuda::Arch;
use gpuld_formats::fatbin::{Entry, Kind};
use std::path::PathBuf;

/// Returns the ids of the modules that it has replaced, which the host still has to register.
pub fn optimize<'a>(
    contents: &mut Contents<'a>,
    target: Arch,
    options: &Options,
    codegen: &dyn Codegen,
    made: &'a Arena,
) -> Result<Vec<&'a [u8]>> {
    let has_ir = |module: &Module| lto_ir(module, target).is_some();
    let Some(last) = contents.modules.iter().rposition(has_ir) else { return Ok(Vec::new()) };
    let (optimized, mut others): (Vec<_>, Vec<_>) =
        std::mem::take(&mut contents.modules).into_iter().partition(has_ir);
    // nvlink would read the first module of such a file, and lose the others in silence.
    let all = || optimized.iter().chain(&others);
    let shares_file = |module: &&Module| {
        all().filter(|other| std::ptr::eq(other.file.bytes, module.file.bytes)).count() > 1
    };
    if let Some(Module { file, .. }) = optimized.iter().find(shares_file) {
        let message =
            format!("{file} holds several modules, and nvlink optimizes only a file's first");
        let error = Diagnostic::error(Code::Unsupported, message).file(file);
        return Err(error.help("link the objects that ld -r made it of, or drop -dlto").into());
    }

    let (runtime, plain): (Vec<_>, Vec<_>) =
        others.iter().partition(|module| module.is_optional_runtime());
    let mut plain: Vec<_> = plain.iter().map(|module| &module.file).collect();
    plain.dedup_by_key(|file| file.bytes.as_ptr());
    let ptx = codegen.optimize_lto_ir(LtoProgram {
        files: optimized.iter().map(|module| &module.file).collect(),
        plain,
        runtime: runtime.iter().map(|module| &module.file).collect(),
        target,
        is_partial: options.relocatable || !options.undefined.is_empty(),
        has_other_users: contents.has_unlisted_launches || options.cuda.ignore_host_info,
    })?;
    let recorded = optimized.iter().filter_map(|module| Some(lto_ir(module, target)?.options));
    let ptxas_options = made.push_get(ptxas_options(recorded).into_bytes());
    let (bytes, name) =
        (made.push_get(ptx), generated_name(optimized.iter().map(|module| &module.file)));
    let (path, kind) = (PathBuf::from(name).into(), FileKind::Other);
    let module = Module {
        file: InputFile { path, member: None, bytes, kind, on_demand: false, ..optimized[0].file },
        id: None,
        entries: vec![Entry { options: ptxas_options, ..entry(Kind::PTX, target, bytes) }],
    };
    // As under nvlink, it takes the place of the last of its sources.
    others.insert(last + 1 - optimized.len(), module);
    contents.modules = others;
    Ok(optimized.iter().filter_map(|module| module.id).collect())
}

/// A module's IR for `target`. clang's bitcode counts as LTO IR elsewhere, but nvlink cannot read it.
fn lto_ir<'m, 'a>(module: &'m Module<'a>, target: Arch) -> Option<&'m Entry<'a>> {
    let suits = |entry: &&Entry| entry.kind == Kind::LTO_IR && entry.arch.compiles_for(target);
    module
        .entries
        .iter()
        .filter(suits)
        .find(|entry| FileKind::of(entry.stored) != FileKind::Bitcode)
}

/// Of the compiler's options, nvlink gives these to ptxas if any module has them.
fn ptxas_options<'a>(recorded: impl Iterator<Item = &'a [u8]>) -> String {
    let words: Vec<_> = recorded.flat_map(|options| options.split(|&byte| byte == b' ')).collect();
    let limit = words
        .windows(2)
        .find(|pair| pair[0] == b"-maxreg")
        .map(|pair| String::from_utf8_lossy(pair[1]));
    let lines =
        if words.contains(&&b"-generate-line-info"[..]) { "--generate-line-info " } else { "" };
    lines.to_owned() + &limit.map(|count| format!("-maxrregcount={count}")).unwrap_or_default()
}
