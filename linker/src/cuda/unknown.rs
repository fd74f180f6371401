//! What an object may hold that gpuld does not know, such as a newer toolkit's additions.
//!
//! Linking such a thing by a guess could give an image that is wrong without a sign of it. So it is
//! an error or, where copying it cannot harm, a warning. Either names the toolkit that made it.

use super::symbol_kinds::reserved;
use crate::input::InputFile;
use crate::input::object::Object;
use crate::{Code, Diagnostic, Errors};
use gpuld_formats::cuda::nvinfo::{self, Record, compat};
use gpuld_formats::cuda::{self, note};
use gpuld_formats::elf::{Elf, Place, Section, Symbol};
use object::elf;

/// Adds to `diagnostic` which toolkit made `file`, as told by `cubin`, which is the file or lies in it.
pub fn explain(diagnostic: Diagnostic, file: &InputFile, cubin: &[u8]) -> Diagnostic {
    let toolkit = Elf::parse(cubin).ok().and_then(|cubin| note::toolkit(&cubin));
    let maker =
        toolkit.map_or_else(|| "an unknown toolkit".into(), |release| format!("CUDA {release}"));
    let help = format!(
        "gpuld knows the objects of CUDA 12.0 to {}; link newer ones with their toolkit's nvlink",
        note::Toolkit::NEWEST
    );
    diagnostic.file(file).note(format!("{file} was made by {maker}")).help(help).unknown()
}

/// Like [`InputFile::blame`], and names the toolkit if the object is unsupported.
pub fn blame<T>(object: &Object, result: gpuld_formats::Result<T>) -> Result<T, Errors> {
    result.map_err(|error| match Diagnostic::bad_input(&object.file, error) {
        error if error.code == Code::Unsupported => {
            explain(error, &object.file, object.file.bytes).into()
        }
        error => error.into(),
    })
}

/// The unknown attributes, symbols and unloaded sections of an object, one of each kind. Sections
/// and relocations of unknown types are found where they are sorted.
pub fn find(object: &Object) -> Vec<Diagnostic> {
    let file = &object.file;
    let mut found = Vec::new();
    let mut is_reported = [[false; 256]; 2];
    for section in object.elf.sections() {
        let name = || String::from_utf8_lossy(section.name());
        for record in unknown_attributes(section) {
            let is_harmless = is_harmless(object, section, record);
            let reported =
                &mut is_reported[usize::from(is_harmless)][usize::from(record.attribute)];
            if !std::mem::replace(reported, true) {
                let thing =
                    format!("{file}: unknown attribute {:#x} in {}", record.attribute, name());
                found.push(match is_harmless {
                    true => Diagnostic::warning(Code::Unsupported, thing + "; it is copied"),
                    false => Diagnostic::error(Code::Unsupported, thing),
                });
            }
        }
        if is_unknown_remark(section) {
            let message = format!("{file}: unknown section {}; it is copied", name());
            found.push(Diagnostic::warning(Code::Unsupported, message));
        }
    }
    found.extend(object.symbols.iter().skip(1).find_map(|symbol| {
        let message = format!("{file}: {} {}", unknown_in(symbol)?, symbol.name().escape_ascii());
        Some(Diagnostic::error(Code::Unsupported, message).symbol(symbol.name()))
    }));
    found.into_iter().map(|diagnostic| explain(diagnostic, file, file.bytes)).collect()
}

fn unknown_attributes(section: Section<'_>) -> impl Iterator<Item = Record<'_>> {
    let (bytes, is_known): (_, fn(u8) -> bool) = match section.kind() {
        cuda::SHT_INFO | cuda::SHT_MERCURY_INFO => (section.data(), nvinfo::is_known),
        cuda::SHT_COMPAT => (section.data(), compat::is_known),
        _ => (&[][..], |_| true),
    };
    nvinfo::records(bytes).flatten().filter(move |record| !is_known(record.attribute))
}

/// A payload may hold symbol indices, which a link renumbers, and a function's attribute may have
/// to reach the kernels that call it. Neither can be so for a plain value of a kernel.
fn is_harmless(object: &Object, section: Section, record: Record) -> bool {
    let code = object.elf.try_section(section.info()).ok().filter(|code| code.index() != 0);
    let function = code.and_then(|code| object.symbols.try_get(code.info() & 0xff_ffff).ok());
    record.format != nvinfo::FORMAT_SIZED
        && function.is_some_and(|function| function.other().0 & cuda::STO_KERNEL != 0)
}

/// A section that the driver does not load is joined with those of its name, like debug information.
fn is_unknown_remark(section: Section) -> bool {
    section.kind() == elf::SHT_PROGBITS
        && !section.has(elf::SHF_ALLOC)
        && !section.has(cuda::SHF_MERCURY)
        && !section.name_starts_with(b".debug_")
        && !section.name_starts_with(b".nv_debug")
}

fn unknown_in(symbol: Symbol) -> Option<String> {
    let is_known_type = matches!(
        symbol.kind(),
        elf::STT_NOTYPE | elf::STT_OBJECT | elf::STT_FUNC | elf::STT_SECTION | elf::STT_FILE
    ) || (cuda::STT_TEXTURE.0..=cuda::STT_VARIABLE.0)
        .contains(&symbol.kind().0);
    if !is_known_type {
        return Some(format!("unknown type {} of symbol", symbol.kind().0));
    }
    // No program can spell a name with a dot, so the compiler means the linker to define it.
    let is_for_linker = symbol.place() == Place::Undefined
        && [&b".nv."[..], b"__UFT", b"__UDT"].iter().any(|start| symbol.name().starts_with(start));
    (is_for_linker && reserved(symbol).is_none()).then(|| "unknown reserved symbol".into())
}
