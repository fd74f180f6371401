//! Finds what the inputs hold that gpuld does not know, before a later phase can drop or misread it.
//!
//! lld copies or ignores most of these, and so does `--no-repair`.

use crate::amdgpu::config::Config;
use crate::amdgpu::relocations::relocations;
use crate::base::workers::Workers;
use crate::input::object::Object;
use crate::resolve::Resolution;
use crate::script::shown;
use crate::{Code, Diagnostic, Errors, Report, Result, Severity};
use gpuld_formats::amdgpu::info::{self, Record};
use gpuld_formats::amdgpu::target_id::TargetId;
use gpuld_formats::amdgpu::{metadata, reloc};
use gpuld_formats::elf::{Place, Section, notes};
use object::elf;

/// The ELF ABI version of code object version 4, the first whose flags hold a target ID.
pub const FIRST_ABI_WITH_TARGET_ID: u8 = 2;

/// LLVM's own section types, from the ODR table to the call graph. All are safe to copy.
const LLVM_TYPES: std::ops::RangeInclusive<u32> = 0x6fff_4c00..=0x6fff_4c0f;
const VENDOR_PREFIX: &[u8] = b".amdgpu.";
const GENERIC_FLAGS: u64 = 0xef7;
/// `AMD`'s kinds are those of code object version 2 and of PAL.
const AMD_NOTES: [u32; 6] = [1, 2, 3, 10, 11, 12];

pub fn check(
    resolution: &Resolution,
    config: &Config,
    workers: &Workers,
    report: &mut Report,
) -> Result<()> {
    if !config.repair {
        return Ok(());
    }
    let found = workers.map(&resolution.objects, |object| of_object(object, config));
    let (errors, warnings): (Vec<_>, Vec<_>) =
        found.into_iter().flatten().partition(|problem| problem.severity == Severity::Error);
    report.diagnostics.extend(warnings);
    Errors(errors).check()
}

/// At most one problem of each kind, since a newer compiler repeats its news in every function.
fn of_object(object: &Object, config: &Config) -> Vec<Diagnostic> {
    let sections = || object.elf.sections();
    // One pass leaves the few sections that are worth a closer look.
    let special = Vec::from_iter(sections().filter(|&section| {
        !is_known_type(section)
            || unknown_flags(section) != 0
            || section.kind() == elf::SHT_NOTE
            || section.name_starts_with(VENDOR_PREFIX)
    }));
    let special = || special.iter().copied();
    let problems = [
        header_flags(object),
        special().find_map(|section| unknown_section(object, section, Severity::Error)),
        special().find_map(|section| unknown_section(object, section, Severity::Warning)),
        special().find_map(|section| unknown_note(object, section)),
        special().find_map(|section| unknown_record(object, section)),
        unknown_symbol(object),
        // A final link meets every relocation that it keeps, and can then say where it is.
        sections().filter(|_| config.relocatable).find_map(|section| {
            let mut kinds = relocations(object, section).map(|reference| reference.kind);
            let kind = kinds.find(|&kind| kind != reloc::NONE && reloc::row(kind).is_none())?;
            let name = shown(section.name());
            Some(refuse(object, format!("relocation of {} in {name}", reloc::name(kind))))
        }),
    ];
    problems.into_iter().flatten().collect()
}

fn header_flags(object: &Object) -> Option<Diagnostic> {
    let header = object.elf.header();
    let unknown = header.e_flags.0 & !TargetId::from_flags(header.e_flags.0).flags();
    (header.abi_version >= FIRST_ABI_WITH_TARGET_ID && unknown != 0)
        .then(|| refuse(object, format!("flags {unknown:#x} in the ELF header")))
}

fn is_known_type(section: Section) -> bool {
    matches!(section.kind().0, 0..=4 | 7..=9 | 14..=18) || LLVM_TYPES.contains(&section.kind().0)
}

fn unknown_flags(section: Section) -> u64 {
    section.flags().0 & !(GENERIC_FLAGS | elf::SHF_EXCLUDE.0 | elf::SHF_GNU_RETAIN.0)
}

/// The section's problem, if it has one of this severity. Copying is harmless if nothing loads the
/// section and nothing marks it as meant for the linker.
fn unknown_section(object: &Object, section: Section, severity: Severity) -> Option<Diagnostic> {
    let flags = unknown_flags(section);
    let is_loaded = section.has(elf::SHF_ALLOC);
    let what = match () {
        () if !is_known_type(section) => format!("type {:#x} of section", section.kind().0),
        () if flags != 0 => format!("flags {flags:#x} of section"),
        () if is_unknown_vendor_section(section) => "section".into(),
        () => return None,
    };
    let what = format!("{what} {}", shown(section.name()));
    let is_for_linker = section.has(elf::SHF_EXCLUDE | elf::SHF_OS_NONCONFORMING)
        || section.name().starts_with(info::SECTION);
    let problem =
        if is_loaded || is_for_linker { refuse(object, what) } else { copy(object, what) };
    Some(problem).filter(|problem| problem.severity == severity)
}

/// The compiler names what it has to tell the linker `.amdgpu.*`. Loaded ones are ordinary data.
fn is_unknown_vendor_section(section: Section) -> bool {
    section.name_starts_with(VENDOR_PREFIX)
        && match section.name() {
            info::SECTION => section.kind() != elf::SHT_PROGBITS || section.has(elf::SHF_ALLOC),
            info::STRINGS_SECTION => false,
            _ => !section.has(elf::SHF_ALLOC),
        }
}

/// Notes of other owners mean nothing to AMD's loader. A damaged one is reported when it is read.
fn unknown_note(object: &Object, section: Section) -> Option<Diagnostic> {
    let all = (section.kind() == elf::SHT_NOTE).then(|| notes(section.data(), section.align()))?;
    let note = all.ok()?.into_iter().find(|note| match note.owner {
        metadata::NOTE_OWNER => !metadata::is_metadata(note),
        b"AMD" => !AMD_NOTES.contains(&note.kind),
        _ => false,
    })?;
    Some(copy(object, format!("{} note of type {}", shown(note.owner), note.kind)))
}

/// A record may state a need that the function's kernels have to be given.
fn unknown_record(object: &Object, section: Section) -> Option<Diagnostic> {
    if !section.name_starts_with(b".amdgpu.info\0") {
        return None;
    }
    let what = info::records(section.data()).find_map(|record| match record.ok()? {
        Record::Unknown(info::BLANK_KIND) => None,
        Record::Unknown(kind) => Some(format!("record of kind {kind}")),
        Record::Flags { unknown: bits @ 1.., .. } => Some(format!("function flags {bits:#x}")),
        _ => None,
    });
    let odd_relocation = || {
        let mut kinds = relocations(object, section).map(|reference| reference.kind);
        let kind = kinds.find(|kind| ![reloc::NONE, reloc::ABS64].contains(kind))?;
        Some(format!("use of relocation {}", reloc::name(kind)))
    };
    Some(refuse(object, format!("{} in .amdgpu.info", what.or_else(odd_relocation)?)))
}

fn unknown_symbol(object: &Object) -> Option<Diagnostic> {
    // Code object version 2 marks its kernels with the number that elsewhere means an indirect function.
    let has_kernel_type = object.elf.header().abi_version == 0;
    object.symbols.iter().find_map(|symbol| {
        let what = match (symbol.place(), symbol.kind()) {
            (Place::Special(index), _) if index != info::SHN_LDS => {
                format!("section index {index:#x}")
            }
            (_, elf::STT_GNU_IFUNC) if has_kernel_type => return None,
            (_, kind) if kind.0 > elf::STT_TLS.0 => format!("type {}", kind.0),
            _ => return None,
        };
        Some(
            refuse(object, format!("{what} of symbol {}", shown(symbol.name())))
                .symbol(symbol.name()),
        )
    })
}

/// The error for something that may change how the object has to be linked.
pub fn refuse(object: &Object, what: String) -> Diagnostic {
    Diagnostic::error(Code::Unsupported, format!("{}: unknown {what}", object.file))
        .file(&object.file)
        .note(made_by(object))
        .help("use a newer gpuld or an older compiler; --no-repair links it as lld would")
        .unknown()
}

fn copy(object: &Object, what: String) -> Diagnostic {
    let message = format!("{}: unknown {what}; it is copied as it is", object.file);
    Diagnostic::warning(Code::Unsupported, message).file(&object.file).note(made_by(object))
}

/// A sentence that names the compiler, from the object's `.comment`.
pub fn made_by(object: &Object) -> String {
    let comment = object.elf.section_by_name(b".comment").map_or(&[][..], |section| section.data());
    match comment.split(|&byte| byte == 0).find(|line| !line.is_empty()) {
        Some(compiler) => format!("the file was made by {}", shown(compiler)),
        None => "the file does not say which compiler made it".into(),
    }
}
