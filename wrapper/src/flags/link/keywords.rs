//! `-z KEYWORD`

use super::request::Request;
use super::row::Value;
use gpuld_linker::amdgpu::{Options, Separation, Stack};
use gpuld_linker::{Code, Diagnostic, Result};
use object::elf;

pub(super) fn apply(request: &mut Request, value: Value) -> Result<()> {
    let Options { symbols, exports, sections, segments, dynamic, .. } = &mut request.options.amdgpu;
    let text = value.text()?;
    let (keyword, argument) = text.split_once('=').unwrap_or((&text, ""));
    let argument = Value { raw: argument.into(), ..value };
    match keyword {
        "defs" | "undefs" => symbols.report_undefined = Some(keyword == "defs"),
        "muldefs" => symbols.allow_multiple_definition = true,
        "dynamic-undefined-weak" => exports.dynamic_undefined = Some(true),
        "nodynamic-undefined-weak" => exports.dynamic_undefined = Some(false),
        "start-stop-gc" => sections.start_stop_keeps = false,
        "nostart-stop-gc" => sections.start_stop_keeps = true,
        "start-stop-visibility" => {
            symbols.start_stop_visibility = Some(argument.choice(&[
                ("default", elf::STV_DEFAULT),
                ("internal", elf::STV_INTERNAL),
                ("hidden", elf::STV_HIDDEN),
                ("protected", elf::STV_PROTECTED),
            ])?);
        }
        "keep-text-section-prefix" => sections.keep_text_prefixes = true,
        "nokeep-text-section-prefix" => sections.keep_text_prefixes = false,
        "dead-reloc-in-nonalloc" => {
            let text = argument.text()?;
            let Some((pattern, number)) = text.split_once('=') else {
                return argument.invalid("PATTERN=VALUE");
            };
            sections
                .tombstones
                .push((pattern.to_owned(), Value { raw: number.into(), ..argument }.number()?));
        }

        "max-page-size" => segments.max_page_size = Some(page_size(&argument)?),
        "common-page-size" => segments.common_page_size = Some(page_size(&argument)?),
        "separate-code" => segments.separation = Separation::Code,
        "separate-loadable-segments" => segments.separation = Separation::All,
        "noseparate-code" => segments.separation = Separation::None,
        "relro" | "norelro" => segments.no_relro = keyword == "norelro",
        "execstack" => segments.stack = Stack::Executable,
        "noexecstack" => segments.stack = Stack::Plain,
        "nognustack" => segments.stack = Stack::Absent,
        "stack-size" => segments.stack_size = argument.number()?,

        "now" => {
            (dynamic.flags, dynamic.flags_1) =
                (dynamic.flags | elf::DF_BIND_NOW, dynamic.flags_1 | elf::DF_1_NOW)
        }
        "lazy" => {
            (dynamic.flags.0, dynamic.flags_1.0) =
                (dynamic.flags.0 & !elf::DF_BIND_NOW.0, dynamic.flags_1.0 & !elf::DF_1_NOW.0)
        }
        "origin" => {
            (dynamic.flags, dynamic.flags_1) =
                (dynamic.flags | elf::DF_ORIGIN, dynamic.flags_1 | elf::DF_1_ORIGIN)
        }
        "global" => dynamic.flags_1 |= elf::DF_1_GLOBAL,
        "initfirst" => dynamic.flags_1 |= elf::DF_1_INITFIRST,
        "interpose" => dynamic.flags_1 |= elf::DF_1_INTERPOSE,
        "nodefaultlib" => dynamic.flags_1 |= elf::DF_1_NODEFLIB,
        "nodelete" => dynamic.flags_1 |= elf::DF_1_NODELETE,
        "nodlopen" => dynamic.flags_1 |= elf::DF_1_NOOPEN,
        "text" => dynamic.text_relocations = false,
        "notext" | "textoff" => dynamic.text_relocations = true,
        "combreloc" | "nocombreloc" => dynamic.unsorted = keyword == "nocombreloc",
        "rodynamic" => dynamic.read_only = true,

        "rel" | "pack-relative-relocs" => {
            return unreadable_relocations(&format!("-z {keyword}"));
        }
        "rela" | "nopack-relative-relocs" | "copyreloc" | "nocopyreloc" => {}
        _ => {
            let error = Diagnostic::error(Code::Usage, format!("unknown -z keyword '{text}'"));
            return Err(error.help("docs/link.md lists the keywords").unknown().into());
        }
    }
    Ok(())
}

fn page_size(value: &Value) -> Result<u64> {
    let size = value.number()?;
    if size.is_power_of_two() { Ok(size) } else { value.invalid("a power of 2") }
}

pub(super) fn unreadable_relocations(option: &str) -> Result<()> {
    let message =
        format!("{option} is not supported: AMD's loader silently skips all relocations but RELA");
    Err(Diagnostic::error(Code::Unsupported, message).help("drop the option").into())
}
