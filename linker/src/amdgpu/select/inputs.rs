//! Which objects are linked, and whether they are for one target.

use super::unknown::{FIRST_ABI_WITH_TARGET_ID, made_by};
use crate::amdgpu::config::Config;
use crate::amdgpu::options::ExportOptions;
use crate::base::glob::Glob;
use crate::base::workers::Workers;
use crate::input::codegen::{Arena, Codegen};
use crate::input::object::Object;
use crate::input::{InputFile, Vendor};
use crate::resolve::bitcode::{Compilation, Openness};
use crate::resolve::{self, Resolution, Rules};
use crate::script::{Grammar, NoHost, Script};
use crate::{Code, Diagnostic, Errors, Report, Result};
use gpuld_formats::FileKind;
use gpuld_formats::amdgpu::target_id::{Feature, TargetId};
use object::elf;
use object::write::elf::FileHeader;
use std::ffi::OsString;

const LAST_ABI: u8 = 4;
const OS_ABI_HSA: elf::OsAbi = elf::OsAbi(64);

pub fn read_export_lists(script: &mut Script, options: &ExportOptions) -> Result<()> {
    let versions = options.version_scripts.iter().map(|text| (Grammar::VersionScript, text));
    let lists = options.dynamic_lists.iter().map(|text| (Grammar::DynamicList, text));
    versions
        .chain(lists)
        .try_for_each(|(grammar, text)| script.read(grammar, &text.name, &text.bytes, &mut NoHost))
}

/// The files that are AMDGPU objects or bitcode.
pub fn accept<'a>(
    mut files: Vec<InputFile<'a>>,
    missing_libraries: &[OsString],
    report: &mut Report,
) -> Result<Vec<InputFile<'a>>> {
    let mut errors = Errors::default();
    for name in missing_libraries {
        let error = Diagnostic::error(
            Code::Io,
            format!("unable to find library -l{}", name.to_string_lossy()),
        );
        errors.push(error.help("add its folder with -L"));
    }
    files.retain(|file| {
        if matches!(file.kind, FileKind::AmdgpuElf | FileKind::Bitcode) {
            return true;
        }
        let problem = foreign(file);
        // Archives may hold a README or another target's objects, which can never be needed.
        if file.on_demand && file.member.is_some() && problem.code != Code::BadInput {
            report.warn(Diagnostic {
                help: None,
                message: format!("{}; it is skipped", problem.message),
                ..problem
            });
        } else {
            errors.push(problem);
        }
        false
    });
    errors.check().map(|()| files)
}

fn foreign(file: &InputFile) -> Diagnostic {
    if let (FileKind::HostElf, Err(error)) = (file.kind, gpuld_formats::elf::Elf::parse(file.bytes))
    {
        return Diagnostic::bad_input(file, error);
    }
    let message =
        format!("{file} is {}, which is incompatible with AMDGPU objects", file.kind.describe());
    Diagnostic::error(Code::TargetMismatch, message).file(file).help(match file.kind {
        FileKind::HostElf | FileKind::OffloadBinary => {
            "to link the device code inside host objects, use gpuld wrap"
        }
        FileKind::Bundle | FileKind::CompressedBundle => {
            "take the object out with gpuld bundle --unbundle"
        }
        _ => "link each vendor's code on its own",
    })
}

/// `None` if the link ends after code generation.
pub fn resolve<'a>(
    files: Vec<InputFile<'a>>,
    config: &Config<'a>,
    codegen: &dyn Codegen,
    arena: &'a Arena,
    workers: &Workers,
    report: &mut Report,
) -> Result<Option<Resolution<'a>>> {
    let patterns = config.symbols.undefined_patterns.iter();
    let mut rules = Rules {
        required: config.undefined,
        also_required: config.entry().into_iter().collect(),
        required_patterns: patterns.map(|pattern| Glob::new(pattern.as_bytes())).collect(),
        wraps: &config.symbols.wraps,
        allow_multiple_definition: config.symbols.allow_multiple_definition,
        merge_special: config.repair,
        ..Rules::default()
    };
    config.script.require(&mut rules);
    let had_candidates = !files.is_empty();
    let compilation = Compilation {
        vendor: Vendor::Amdgpu,
        openness: openness(config),
        codegen,
        arena,
        explain: config.explain,
    };
    let Some(files) = compilation.run(files, &mut rules, workers, report)? else { return Ok(None) };
    let resolution = resolve::resolve(resolve::parse(files, workers)?, &rules, workers)?;
    if had_candidates && resolution.objects.is_empty() {
        let warning =
            Diagnostic::warning(Code::Usage, "no object is linked, so the output is empty");
        report.warn(
            warning.help("archive members are linked only on demand; use -u or --whole-archive"),
        );
    }
    Ok(Some(resolution))
}

fn openness(config: &Config) -> Openness {
    let ExportOptions { export_dynamic, patterns, dynamic_lists, .. } = config.exports;
    if config.relocatable {
        Openness::Relocatable
    } else if config.is_shared() {
        Openness::Shared
    } else if *export_dynamic || !patterns.is_empty() || !dynamic_lists.is_empty() {
        Openness::Exporting
    } else {
        Openness::Closed
    }
}

/// The header that suits all the linked objects.
pub fn merge_headers(resolution: &Resolution, config: &Config) -> Result<FileHeader> {
    let Some(first) = resolution.objects.first() else {
        return Ok(FileHeader {
            os_abi: OS_ABI_HSA,
            e_machine: elf::EM_AMDGPU,
            ..FileHeader::default()
        });
    };
    let mut header = first.elf.header();
    if header.abi_version > LAST_ABI {
        let error = gpuld_formats::Error::unsupported("code object version", version(first));
        return Err(Diagnostic::bad_input(&first.file, error).note(made_by(first)).into());
    }
    let mut target = TargetId::from_flags(header.e_flags.0);
    // The objects that settled xnack and sramecc, to be named if another disagrees.
    let mut settled_by = [first; 2];
    for object in &resolution.objects[1..] {
        let (other, theirs) =
            (object.elf.header(), TargetId::from_flags(object.elf.header().e_flags.0));
        if other.abi_version != header.abi_version {
            return Err(mismatch("ABI version", [first, object], version, "-mcode-object-version"));
        }
        // An assembler that is given no operating system leaves the field 0.
        if config.repair
            && other.os_abi != header.os_abi
            && other.os_abi.0.min(header.os_abi.0) != 0
        {
            let system = |object: &Object| object.elf.header().os_abi.0.to_string();
            return Err(mismatch("OS ABI", [first, object], system, "--target"));
        }
        if header.abi_version < FIRST_ABI_WITH_TARGET_ID && other.e_flags != header.e_flags {
            return Err(mismatch(
                "e_flags",
                [first, object],
                |object| format!("{:#x}", object.elf.header().e_flags),
                "-mcpu",
            ));
        }
        if theirs.processor != target.processor {
            return Err(mismatch("mach", [first, object], target_id, "-mcpu"));
        }
        if theirs.generic_version != target.generic_version {
            let generic = |object: &Object| {
                format!(
                    "version {}",
                    TargetId::from_flags(object.elf.header().e_flags.0).generic_version
                )
            };
            return Err(mismatch("generic version", [first, object], generic, "compiler"));
        }
        let features = [
            ("xnack", &mut target.xnack, theirs.xnack),
            ("sramecc", &mut target.sramecc, theirs.sramecc),
        ];
        for ((name, ours, theirs), settled_by) in features.into_iter().zip(&mut settled_by) {
            let merged: Option<Feature> = ours.merge(theirs);
            let merged = merged
                .ok_or_else(|| mismatch(name, [*settled_by, object], target_id, "target ID"))?;
            if merged != std::mem::replace(ours, merged) {
                *settled_by = object;
            }
        }
    }
    if header.abi_version >= FIRST_ABI_WITH_TARGET_ID {
        header.e_flags.0 = target.flags();
    }
    Ok(header)
}

fn target_id(object: &Object) -> String {
    TargetId::from_flags(object.elf.header().e_flags.0).to_string()
}

fn version(object: &Object) -> String {
    format!("code object version {}", u32::from(object.elf.header().abi_version) + 2)
}

fn mismatch(
    what: &str,
    objects: [&Object; 2],
    setting: fn(&Object) -> String,
    remedy: &str,
) -> Errors {
    let [(a, of_a), (b, of_b)] = objects.map(|object| (&object.file, setting(object)));
    Diagnostic::error(
        Code::TargetMismatch,
        format!("incompatible {what}: {a} has {of_a}, but {b} has {of_b}"),
    )
    .file(b)
    .help(format!("build both with the same {remedy}"))
    .into()
}
