//! What kind of treatment each input section gets.

use crate::amdgpu::Merging;
use crate::amdgpu::config::Config;
use crate::base::workers::Workers;
use crate::input::object::Object;
use crate::resolve::Resolution;
use crate::script::shown;
use crate::{Code, Diagnostic, Errors, Result};
use gpuld_formats::Error;
use gpuld_formats::elf::Section;
use object::elf;

pub const SHT_LLVM_ADDRSIG: elf::SectionType = elf::SectionType(0x6fff_4c03);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    /// It is for the linker to read, is stripped, or is a COMDAT duplicate.
    Dropped,
    Plain,
    /// Strings or constants, of which equal ones are stored once.
    Mergeable,
    EhFrame,
}

/// By `SectionId`.
pub fn classify(resolution: &Resolution, config: &Config, workers: &Workers) -> Result<Vec<Kind>> {
    let _span = workers.span("classify");
    let of_object = |object: &Object| -> Result<Vec<Kind>> {
        let kind = |(id, section)| match resolution.is_duplicate(id) || !is_content(section, config)
        {
            true => Ok(Kind::Dropped),
            false => kind_of(object, section, config),
        };
        let mut kinds = Vec::with_capacity(object.elf.section_count() as usize);
        object.sections().try_for_each(|section| kind(section).map(|kind| kinds.push(kind)))?;
        Ok(kinds)
    };
    Ok(Errors::gather(workers.map(&resolution.objects, of_object))?.concat())
}

/// Whether a section's bytes are meant for the output.
#[inline]
pub fn is_content(section: Section, config: &Config) -> bool {
    match section.kind() {
        elf::SHT_NULL | elf::SHT_SYMTAB | elf::SHT_SYMTAB_SHNDX | elf::SHT_REL | elf::SHT_RELA => {
            false
        }
        elf::SHT_GROUP => config.keeps_groups(),
        elf::SHT_LLVM_DEPENDENT_LIBRARIES => config.relocatable,
        elf::SHT_STRTAB => {
            config.relocatable && config.repair && section.name() == b".amdgpu.strtab"
        }
        _ if section.has(elf::SHF_EXCLUDE) => config.relocatable,
        elf::SHT_NOTE => !matches!(
            section.name(),
            b".note.gnu.build-id" | b".note.gnu.property" | b".note.GNU-stack"
        ),
        _ if section.has(elf::SHF_ALLOC) => true,
        _ => {
            section.name() != b".note.GNU-stack"
                && !(config.sections.strip_debug && !config.relocatable && is_debug(section.name()))
        }
    }
}

pub fn is_debug(name: &[u8]) -> bool {
    name.starts_with(b".debug")
}

#[inline]
fn kind_of(object: &Object, section: Section, config: &Config) -> Result<Kind> {
    let malformed = |problem: &str| {
        object
            .file
            .blame(Err(Error::malformed("section", format!("{} {problem}", shown(section.name())))))
    };
    if section.has(elf::SHF_TLS) {
        let message = format!(
            "{}: {} is thread-local, which no GPU loader supports",
            object.file,
            shown(section.name())
        );
        return Err(Diagnostic::error(Code::Unsupported, message).file(&object.file).into());
    }
    if section.has(elf::SHF_LINK_ORDER) && section.link() >= object.elf.section_count() {
        return malformed("is linked to a section that does not exist");
    }
    if section.has(elf::SHF_COMPRESSED) && (section.has(elf::SHF_ALLOC) || !section.has_bytes()) {
        return malformed("is compressed, and either loaded or empty");
    }
    if object.relocation_sections(section.index()).nth(1).is_some() {
        return malformed("has more than one relocation table");
    }
    if !section.has(elf::SHF_MERGE) {
        let is_eh_frame = !config.relocatable
            && !section.has(elf::SHF_EXECINSTR)
            && section.name_starts_with(b".eh_frame\0");
        return Ok(if is_eh_frame { Kind::EhFrame } else { Kind::Plain });
    }
    let merges = config.sections.merging != Merging::None || config.relocatable;
    let has_relocations = object.relocation_sections(section.index()).next().is_some();
    if !merges || section.data().is_empty() || section.entry_size() == 0 || has_relocations {
        return Ok(Kind::Plain);
    }
    if section.has(elf::SHF_WRITE) {
        malformed("is both writable and mergeable")
    } else {
        Ok(Kind::Mergeable)
    }
}
