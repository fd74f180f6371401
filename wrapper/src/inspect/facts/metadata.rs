//! The facts in notes and descriptors.
//!
//! Metadata notes are united as the runtime unites them, so it does not count how
//! the kernels are spread over notes, nor how often a fact is repeated.

use super::{Bytes, Rank, Subject};
use crate::inspect::code_object;
use gpuld_formats::amdgpu::metadata::{self, Value};
use gpuld_formats::amdgpu::{descriptor::Descriptor, hardware::Hardware, target_id::TargetId};
use gpuld_formats::elf::{Elf, Symbol};
use gpuld_formats::{Error, Result};
use gpuld_linker::base::text::Escaped;
use object::elf;
use object::write::elf::ProgramHeader;
use std::collections::{BTreeMap, BTreeSet};

/// The lines under each title, with their positions.
type United = BTreeMap<String, BTreeSet<(u64, String)>>;

pub fn read<'a>(file: &Elf<'a>, segments: &[ProgramHeader]) -> Result<Vec<Subject<'a>>> {
    let mut subjects = descriptors(file)?;
    let mut united = United::new();
    for (note, is_in_segment) in code_object::all_notes(file)? {
        let place = if is_in_segment || segments.is_empty() { "" } else { " (outside PT_NOTE)" };
        if metadata::is_metadata(&note) {
            unite(&mut united, &metadata::tree(note.description)?, place)?;
            continue;
        }
        let title = format!("note {} {}{place}", Escaped::word(note.owner), note.kind);
        let mut summary = format!("size={:#x}", note.description.len());
        if (note.owner, note.kind) != (elf::ELF_NOTE_GNU, elf::NT_GNU_BUILD_ID.0) {
            summary += &format!(" {}", Bytes(note.description));
        }
        subjects.push(Subject::new(Rank::Note, title, summary));
    }
    subjects.extend(united.into_iter().map(|(title, lines)| Subject {
        lines: lines.into_iter().collect(),
        ..Subject::new(Rank::Note, title, "")
    }));
    Ok(subjects)
}

/// The hardware reads the descriptors. Their bytes count already; this says what they mean.
fn descriptors<'a>(file: &Elf) -> Result<Vec<Subject<'a>>> {
    let hardware = Hardware::of(TargetId::from_flags(file.header().e_flags.0));
    let describe = |(symbol, descriptor): (Symbol, Descriptor)| {
        let mut summary =
            format!("lds={} stack={}", descriptor.lds_size(), descriptor.stack_size());
        summary += if descriptor.dynamic_stack() { "+dynamic" } else { "" };
        summary.extend(hardware.map(|hardware| format!(" vgprs={}", descriptor.vgprs(hardware))));
        Subject::new(Rank::Note, format!("descriptor {}", Escaped::word(symbol.name())), summary)
    };
    Ok(code_object::descriptors(file)?.into_iter().map(describe).collect())
}

fn unite(united: &mut United, document: &Value, place: &str) -> Result<()> {
    let entries = document.as_map().ok_or(Error::malformed("metadata note", "it is not a map"))?;
    for (key, value) in entries {
        match (key.as_str(), value) {
            (Some(metadata::KERNELS), Value::Array(kernels)) => {
                for kernel in kernels {
                    let title = format!("kernel {}{place}", spell(&kernel[".name"]));
                    add_kernel(united.entry(title).or_default(), kernel);
                }
            }
            (name, _) => {
                let values = match value {
                    Value::Array(formats) if name == Some(metadata::PRINTF) => formats,
                    _ => std::slice::from_ref(value),
                };
                let lines =
                    values.iter().map(|value| (0, format!("{} {}", spell_key(key), spell(value))));
                united.entry(format!("metadata{place}")).or_default().extend(lines);
            }
        }
    }
    Ok(())
}

fn add_kernel(lines: &mut BTreeSet<(u64, String)>, kernel: &Value) {
    for (key, value) in kernel.as_map().into_iter().flatten() {
        match (key.as_str(), value) {
            (Some(".name"), _) => {}
            (Some(".args"), Value::Array(arguments)) if !arguments.is_empty() => {
                let line =
                    |(at, argument): (u64, _)| (at + 1, format!(".args[{at}] {}", spell(argument)));
                lines.extend((0u64..).zip(arguments).map(line));
            }
            _ => lines.extend([(0, format!("{} {}", spell_key(key), spell(value)))]),
        }
    }
}

fn spell_key(key: &Value) -> String {
    key.as_str().map_or_else(|| spell(key), |key| Escaped::word(key.as_bytes()).to_string())
}

/// One line, with the keys of maps sorted. The reader has limited the depth.
fn spell(value: &Value) -> String {
    match value {
        Value::String(text) => format!("\"{}\"", Escaped::quoted(text.as_bytes())),
        Value::Array(items) => {
            format!("[{}]", items.iter().map(spell).collect::<Vec<_>>().join(" "))
        }
        Value::Map(entries) => {
            let entry =
                |(key, value): &(Value, Value)| format!("{}={}", spell_key(key), spell(value));
            let mut entries: Vec<_> = entries.iter().map(entry).collect();
            entries.sort();
            format!("{{{}}}", entries.join(" "))
        }
        number_or_bytes => number_or_bytes.to_string(),
    }
}
